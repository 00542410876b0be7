"""Measures which lines run, with coverage.py, which is imported only if the controller asks.

Each process saves what it has seen into a folder, a warm process before it forks. So the lines that
run on import count, although no example's own process runs them.

coverage.py finds its settings and its relative paths from the working folder, so it is always
started in the project's. `begin` and `combine` run in throwaway workers, which can stay there.
"""

import importlib
import io
import os
import re
from typing import Any

from . import Message

_running: Any = None


def begin(request: Message) -> None:
    """Records every source file as not run, so that those which nothing imports count too."""
    os.chdir(request["project"])
    folders = [*filter(os.path.isdir, request["sources"])]
    files = [path for path in request["sources"] if path not in folders]
    coverage = _start(request, **({"source": folders} if folders else {"include": files}))
    coverage.stop()
    data, is_relative = coverage.get_data(), coverage.get_option("run:relative_files")
    (data.add_arcs if coverage.get_option("run:branch") else data.add_lines)({})
    data.touch_files([os.path.relpath(file) if is_relative else file for file in files])
    coverage.save()


def start(request: Message) -> None:
    global _running
    # With `source`, every process would look for unused files and import a dotted name's parents.
    patterns = [
        re.sub(r"[][*]", "?", path) + ("/*" if os.path.isdir(path) else "")
        for path in request["sources"]
    ]
    work = os.getcwd()
    os.chdir(request["project"])
    _running = _start(request, include=patterns)
    os.chdir(work)


def save() -> None:
    """Writes what this process has seen since it last did, and goes on measuring."""
    if _running:
        _running.save()


def combine(request: Message) -> Message:
    """Joins what all processes have saved into the project's data file."""
    os.chdir(request["project"])
    library = importlib.import_module("coverage")
    coverage = library.Coverage(data_suffix=False)
    coverage.set_option("run:parallel", False)
    coverage.erase()
    coverage.combine([entry.path for entry in os.scandir(request["folder"])])
    coverage.save()
    try:
        percent = coverage.report(file=io.StringIO(), ignore_errors=True)
    except library.CoverageException:  # The project's settings omit every file.
        percent = None
    return {"file": coverage.get_data().data_filename(), "percent": percent}


def _start(request: Message, **chosen: list[str]) -> Any:
    """The project's own settings for coverage.py hold, but for which files to measure."""
    data_file = os.path.join(request["folder"], "part")
    coverage = importlib.import_module("coverage").Coverage(data_file=data_file, data_suffix=True)
    for name in ("source", "source_pkgs", "source_dirs", "include"):
        if name != "source_dirs" or hasattr(coverage.config, name):
            coverage.set_option(f"run:{name}", chosen.get(name, []))
    coverage.set_option("run:disable_warnings", ["no-data-collected", "already-imported"])
    coverage.start()
    return coverage
