from tests.support.traffic import release  # noqa: F401
