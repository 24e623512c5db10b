import pytest

from tests.helpers import SHARED, need
from tests.servers import serving


@pytest.fixture(scope="session")
def shared():
    need(SHARED.is_dir(), "the reference data in ../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def server():
    """A real `scoreline serve` with default settings."""
    with serving() as running:
        yield running
