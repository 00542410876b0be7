"""Runs git, and keeps the repository of a git hook away from other processes."""

import os
from collections.abc import Mapping
from pathlib import Path

from doccheck.errors import UsageError

# What `git rev-parse --local-env-vars` lists. A hook sets these, and git then acts on that
# repository from any folder.
_REPOSITORY_VARIABLES = frozenset(
    f"GIT_{name}"
    for name in (
        *("ALTERNATE_OBJECT_DIRECTORIES", "COMMON_DIR", "CONFIG", "CONFIG_COUNT", "DIR"),
        *("CONFIG_PARAMETERS", "GRAFT_FILE", "IMPLICIT_WORK_TREE", "INDEX_FILE", "NAMESPACE"),
        *("INTERNAL_SUPER_PREFIX", "NO_REPLACE_OBJECTS", "OBJECT_DIRECTORY", "PREFIX"),
        *("QUARANTINE_PATH", "REPLACE_REF_BASE", "SHALLOW_FILE", "WORK_TREE"),
    )
)
_SETTING_VARIABLES = frozenset({"GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS"})


class GitError(UsageError):
    """git is missing, or it refused."""


def without_repository(variables: Mapping[str, str]) -> dict[str, str]:
    """An environment in which git finds its repository from the working folder."""
    return {name: value for name, value in variables.items() if name not in _REPOSITORY_VARIABLES}


def git(folder: Path, *words: str) -> str:
    """What git prints when it is called in `folder`."""
    import subprocess

    # Settings stay, because containers pass `safe.directory` this way.
    settings = {name: os.environ[name] for name in _SETTING_VARIABLES if name in os.environ}
    command = ["git", "-c", "core.fsmonitor=false", *words]
    try:
        done = subprocess.run(
            command, cwd=folder, env=without_repository(os.environ) | settings, capture_output=True
        )
    except OSError as error:
        raise GitError(f"git cannot be run: {error.strerror}") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip()
        cause = said.partition("\n")[0].removeprefix("fatal: ")
        raise GitError(f"git says: {cause or 'nothing matches'}")
    return os.fsdecode(done.stdout)


def listed_by(folder: Path, command: str, *words: str) -> set[str]:
    """The paths that a git command lists."""
    return set(filter(None, git(folder, command, "-z", *words).split("\0")))


def current_commit(folder: Path) -> str | None:
    try:
        return git(folder, "rev-parse", "HEAD").strip()
    except GitError:
        return None


def has_changed_since(folder: Path, commit: str) -> bool:
    """Whether that commit is checked out, and a tracked file differs from it."""
    is_current = current_commit(folder) == commit
    return is_current and bool(git(folder, "status", "--porcelain", "--untracked-files=no"))
