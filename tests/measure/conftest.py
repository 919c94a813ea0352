import pytest

from driftgate.documents.requests import Selection


@pytest.fixture
def show(service):
    return lambda: service.figures(Selection(project="shop"))
