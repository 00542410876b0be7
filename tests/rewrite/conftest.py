import pytest

from doccheck.api.formatting import format_files
from doccheck.settings import load_settings


@pytest.fixture
def formatted(project):
    """Formats a source on disk, checks that a second pass has nothing to do, and gives the new text."""

    def call(source, name="sample.py", **options):
        path = project.write(name, source)
        settings = load_settings([path], **options)
        assert [rewrite.error for rewrite in format_files([path], settings) if rewrite.error] == []
        assert not any(rewrite.changed for rewrite in format_files([path], settings))
        return path.read_bytes() if isinstance(source, bytes) else path.read_bytes().decode()

    return call
