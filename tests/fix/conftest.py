import pytest

from doccheck import load_settings
from doccheck.commands import Request, Rewritten, rewriting
from doccheck.commands.project import Project, find_targets


def format_files(paths, settings):
    return [
        event.rewrite
        for event in rewriting.format_files(
            Project(settings, find_targets(paths, settings)), Request()
        )
        if isinstance(event, Rewritten)
    ]


@pytest.fixture
def formatted(project):
    """Formats a source, checks that a second pass has nothing to do, and gives the new text."""

    def call(source, name="sample.py", **options):
        path = project.write(name, source)
        settings = load_settings([path], **options)
        assert [rewrite.error for rewrite in format_files([path], settings) if rewrite.error] == []
        assert not any(rewrite.changed for rewrite in format_files([path], settings))
        return path.read_bytes() if isinstance(source, bytes) else path.read_bytes().decode()

    return call
