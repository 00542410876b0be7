"""The functions of the Python interface."""

import os
from collections.abc import Generator, Iterable
from contextlib import closing

from doccheck.commands import Finished, Judged, Request, Result
from doccheck.commands.project import Project, find_projects
from doccheck.commands.running import run
from doccheck.config import Settings
from doccheck.model import Example, Outcome
from doccheck.plugins import NearestSettings

Paths = Iterable["str | os.PathLike[str]"]


def find_examples(paths: Paths, settings: Settings | None = None) -> list[Example]:
    """The examples in files, folders, modules or example ids.

    Without `settings`, each file takes its nearest ones. Nothing is imported unless `import_docs`
    is set.

    Raises:
        UsageError: A path names nothing.

    Example:
        >>> [example.id for example in find_examples(["doccheck.errors"])]
        ['doccheck.errors.nearest:0']
    """
    return [example for project in _projects(paths, settings) for example in project.examples()]


def run_examples(paths: Paths, settings: Settings | None = None) -> Generator[Outcome]:
    """Runs the examples that `find_examples` finds, and yields each verdict as it is reached.

    Closing the generator ends the run and its processes.

    Raises:
        UsageError: A path names nothing, the interpreter does not work, or a GPU is missing under
            `device="gpu"`.
    """
    for project in _projects(paths, settings):
        with closing(run(project, Request())) as events:
            for event in events:
                if isinstance(event, Judged):
                    yield event.outcome
                elif isinstance(event, Finished) and event.result is Result.INTERRUPTED:
                    raise KeyboardInterrupt


def _projects(paths: Paths, settings: Settings | None) -> list[Project]:
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    return find_projects(given, (lambda path: settings) if settings else NearestSettings(None, {}))
