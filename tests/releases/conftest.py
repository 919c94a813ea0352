from tests.cli.conftest import cli, gate  # noqa: F401
