import pytest


@pytest.fixture(autouse=True)
def _away_from_the_repository(project):
    """Keeps the repository's own settings out of these tests."""
