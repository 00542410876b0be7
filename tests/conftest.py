import pytest

from support import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name in ("FORCE_COLOR", "GIT_INDEX_FILE", "NO_COLOR", "PRE_COMMIT", "TRITON_INTERPRET"):
        monkeypatch.delenv(name, raising=False)
    return Project(folder)
