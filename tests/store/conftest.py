from tests.support.postgres import backend  # noqa: F401
