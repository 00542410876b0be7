"""`doccheck init`: reads how a project runs its examples today, and drafts settings for that.

Nothing of the project is imported or run.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from doccheck.atomic import replace_file
from doccheck.collect.discover import walk
from doccheck.collect.files import UnreadableError, decode
from doccheck.collect.modules import forget_folders
from doccheck.config import SETTINGS_FILE, Settings, check_preset, parse_toml
from doccheck.errors import UsageError
from doccheck.git import GitError, listed_by
from doccheck.init import conftest, runners
from doccheck.init.draft import SettingsDraft, content_of
from doccheck.init.pytest import read_options, read_plugins, read_shared_options
from doccheck.init.python_file import PythonFile
from doccheck.model import Rewrite, SourceFile
from doccheck.syntax.parsing import parse_python

_MARKS_A_PROJECT = (SETTINGS_FILE, "setup.py", "setup.cfg", "pytest.ini", "tox.ini", ".git")
_HIDDEN_SCRIPTS = (".*.y*ml", ".github/**/*", ".ci/**/*", ".circleci/**/*")
_FOREIGN_FOLDERS = {"site-packages", "node_modules", "third_party", "vendor", "_vendor"}
# A Python file without any of these has nothing to do with how examples are run.
_IN_A_CONFTEST = re.compile(rb"octest|DocTest|collect_ignore|autouse|environ|sybil")
_EXECUTES = re.compile(rb"\bexec\(|runpy")
_IN_ANOTHER_FILE = re.compile(
    rb"--doctest|--xdoc|sphinx\.ext\.doctest|testnodetype"
    rb"|(?:import|from) (?:[\w, ]*doctest|sybil|pytest_examples|mktestdocs|phmutest)"
)


def project_folder(start: Path) -> Path:
    """Where the settings go: to `start`, unless it is inside a project with a `pyproject.toml`."""
    for folder in (start, *start.parents):
        if any((folder / name).exists() for name in _MARKS_A_PROJECT):
            return folder if (folder / SETTINGS_FILE).exists() else start
    return start


def draft_for(folder: Path) -> SettingsDraft:
    """Raises UsageError if the settings of the project's runner cannot be read."""
    forget_folders()
    draft = SettingsDraft(folder, _files_in(folder))
    files = list(_python_files(draft))
    conftests = [file for file in files if file.path.name == "conftest.py"]
    options = read_options(files, draft)
    for file in conftests:
        conftest.read_scipy_doctest(file, draft)
        conftest.read_doctest_hooks(file, draft)
    # Flags for doctest in pytest's settings do not show that anything calls it.
    is_called = bool(options.runs_examples or draft.presets or draft.uses_doctest)
    collects_modules = read_plugins(options, draft)
    has_fence_runner = runners.read_fence_runners(files, draft)
    for file in conftests:
        conftest.read_surroundings(file, draft, collects_modules=collects_modules)
        if collects_modules:
            conftest.read_ignored_files(file, draft)
    has_own_runner = runners.read_own_runners(
        files, draft, has_runner=is_called or has_fence_runner
    )
    if (collects_modules or has_fence_runner) and not has_own_runner:
        read_shared_options(options, draft)
    for file in files:
        runners.read_marked_filters(file, draft)
        if file.path.name == "conf.py":
            runners.read_sphinx_conf(file, draft)
        runners.read_sphinx_directives(file, draft)
    draft.settle_flags()
    return draft


def _files_in(folder: Path) -> list[Path]:
    """The project's files, the least deep first. A part with settings of its own is left out."""
    files = set(walk(folder, Settings(root=folder, include=("*",))))
    files.update(file for pattern in _HIDDEN_SCRIPTS for file in folder.glob(pattern))
    with suppress(GitError):
        files.update(folder / name for name in listed_by(folder, "ls-files"))
    inner = [file for file in files if file.name == SETTINGS_FILE and file.parent != folder]
    apart = {file.parent for file in inner if b"[tool.doccheck" in content_of(file)}
    kept = [
        file
        for file in files
        if apart.isdisjoint(file.parents)
        and _FOREIGN_FOLDERS.isdisjoint(file.relative_to(folder).parts)
    ]
    return sorted(kept, key=lambda file: (len(file.parts), file))


def _python_files(draft: SettingsDraft) -> Iterator[PythonFile]:
    for path in draft.files:
        words = _IN_A_CONFTEST if path.name == "conftest.py" else _IN_ANOTHER_FILE
        data = content_of(path) if path.suffix == ".py" else b""
        if not (words.search(data) or _EXECUTES.search(data)):
            continue
        name = draft.name_of(path)
        try:
            yield PythonFile(path, name, parse_python(decode(path, data).text))
        except UnreadableError as error:
            draft.leave(name, str(error))
        except SyntaxError as error:
            draft.leave(f"{name}:{error.lineno or 1}", f"not valid Python: {error.msg}")
        except RecursionError:
            draft.leave(name, "the code is nested too deeply to be read")


def appended(file: Path, settings: str) -> Rewrite:
    """The file with the settings at its end. Raises UsageError if it would then not be valid."""
    try:
        source = SourceFile(file, file.read_bytes().decode() if file.exists() else "")
    except UnicodeDecodeError:
        raise UsageError(f"{file}:1: not valid UTF-8; save the file in that encoding") from None
    old = source.text.replace("\r\n", "\n")
    gap = "" if not old or old.endswith("\n\n") else "\n" if old.endswith("\n") else "\n\n"
    parse_toml(file, old.removeprefix("\ufeff"))  # A fault that is there already has its own line.
    try:
        table = parse_toml(file, (old + gap + settings).removeprefix("\ufeff"))["tool"]["doccheck"]
        check_preset("init", {name: value for name, value in table.items() if name != "preset"})
        settings.encode()
    except (UsageError, UnicodeEncodeError, KeyError, TypeError) as error:
        message = f"{file}: left as it is, because the settings would not be valid in it: {error}"
        raise UsageError(message) from None
    return Rewrite(source, source.text + (gap + settings).replace("\n", source.line_end(0)))


def save(rewrite: Rewrite) -> None:
    file = rewrite.source.path

    def check_unchanged() -> None:
        if content_of(file) != rewrite.source.text.encode():
            raise UsageError(f"{file}: it has changed in the meantime; run the command again")

    replace_file(file, rewrite.text.encode(), check_unchanged)
