"""doccheck as people get it: from a wheel or a git URL, through pre-commit and the action."""

import os
import re
import shutil
import subprocess
import sys
import venv

import pytest
import yaml
from pre_commit.clientlib import load_manifest

from doccheck.formats import FORMATS
from support import FAILING, PASSING, REPOSITORY, Project, documented, linux_only

pytestmark = linux_only
SHIPPED = (
    "doccheck",
    "ops",
    "pyproject.toml",
    "README.md",
    ".pre-commit-hooks.yaml",
    ".gitignore",
    "action.yml",
)
STEPS = yaml.safe_load((REPOSITORY / "action.yml").read_text())["runs"]["steps"]


def call(*words, **options):
    return subprocess.run(
        [*map(str, words)], capture_output=True, text=True, check=False, **options
    )


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit, whether or not it has been committed here."""
    copy = Project(tmp_path_factory.mktemp("repository"))
    for name in SHIPPED:
        (shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy)(
            REPOSITORY / name, copy.folder / name
        )
    copy.commit()
    return copy


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_it_runs_when_installed(project, repository, tmp_path, origin):
    source = f"git+{repository.folder.as_uri()}"
    if origin == "wheel":
        assert (
            call(
                sys.executable, "-m", "build", "-o", tmp_path / "dist", repository.folder
            ).returncode
            == 0
        )
        [source] = (tmp_path / "dist").glob("*.whl")
    venv.create(tmp_path / "env", symlinks=True)
    installed = call(
        sys.executable, "-m", "pip", "--python", tmp_path / "env", "install", "--no-compile", source
    )
    assert installed.returncode == 0, installed.stderr
    project.write("sample.py", documented(PASSING) + documented(FAILING, "g"))
    assert "1 passed, 1 failed" in call(tmp_path / "env/bin/doccheck", "sample.py").stdout
    assert call(tmp_path / "env/bin/python", "-c", "import torch").returncode == 1


def test_the_hooks_match_every_kind_of_file_that_is_read():
    hooks = load_manifest(str(REPOSITORY / ".pre-commit-hooks.yaml"))
    kinds = (kind for kind in FORMATS if kind.has_text)
    groups = ((*kind.suffixes, *kind.named_suffixes, *kind.listed_suffixes) for kind in kinds)
    names = {f"file{suffix}" for group in groups for suffix in group if suffix}
    names -= {"file.in"}
    assert {"file.ipynb", "file.mdx", "file.pyx"} < names
    for hook in (hook for hook in hooks if hook["pass_filenames"]):
        matched = filter(re.compile(hook["files"]).search, [*names, "file.so", "file.in"])
        assert set(matched) == names
        assert re.search(hook["exclude"], "requirements-dev.txt")


def test_the_hooks(project, repository, tmp_path, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path / "hooks"))
    commit = repository.git("rev-parse", "HEAD").stdout.strip()
    hooks = (
        "[{id: doccheck-format}, {id: doccheck-lint}, {id: doccheck-run}, {id: doccheck-changed}]"
    )
    project.write(
        ".pre-commit-config.yaml",
        f"repos:\n- {{repo: {repository.folder}, rev: '{commit}', hooks: {hooks}}}\n",
    )
    project.configure('exclude = ["old.py"]')
    project.write(".gitignore", ".venv\n")
    project.commit()
    venv.create(project.folder / ".venv", symlinks=True)
    [packages] = project.folder.glob(".venv/lib/*/site-packages")
    (packages / "only_here.py").write_text("")
    stages = "-t", "pre-commit", "-t", "commit-msg", "-t", "post-checkout"
    assert call(sys.executable, "-m", "pre_commit", "install", *stages).returncode == 0

    def refusal():
        try:
            project.commit()
        except subprocess.CalledProcessError as error:
            return error.stdout + error.stderr
        return None

    project.write("old.py", documented(FAILING))
    for number in range(30):
        project.write(f"plain{number}.py", "x = 1\n")
    others = {"requirements.txt": "numpy\n", "a.h": "int a;\n", "a.ipynb": '{"cells": []}'}
    for name, text in others.items():
        project.write(name, text)
    project.git("add", "-A")
    assert project.git("commit", "-m", "Add").stderr.count("doccheck run --changed.") == 1
    assert "doccheck" not in project.git("checkout", "-b", "other").stderr
    legacy = project.write(
        "legacy.py", documented(".. code-block:: python\n\n    import only_here")
    )
    assert "files were modified by this hook" in refusal()
    assert ">>> import only_here" in legacy.read_text()
    assert refusal() is None
    project.write("user.py", documented(">>> import plain0; plain0.x\n1"))
    assert refusal() is None
    project.write("wrong.py", documented(FAILING))
    project.write("plain0.py", "x = 22\n")
    of_staged_files, _, of_project = refusal().partition("doccheck run --changed.")
    assert "wrong.py:5: failed" in of_staged_files and "user.py:5: failed" in of_project
    assert "Of " not in of_project and "1 passed (1 cached), 2 failed in " in of_project


def test_the_actions_script(project, tmp_path):
    (tmp_path / "doccheck").symlink_to(sys.prefix)
    project.write("sample.py", documented(">>> n\n1") + documented(FAILING, "g"))
    inputs = {"COMMAND": "check", "PATHS": "*.py", "ARGS": "--setup 'n = 1'", "REPORT": "r.json"}
    runner = {
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_STEP_SUMMARY": "summary.md",
        "PROJECT_PYTHON": sys.executable,
    }
    done = call(
        "bash", "-eo", "pipefail", "-c", STEPS[1]["run"], env={**os.environ, **inputs, **runner}
    )
    assert done.returncode == 1
    assert "::error file=sample.py,line=12" in done.stdout
    assert "| passed | 1 |" in (project.folder / "summary.md").read_text()
    assert project.call("merge", "r.json").statuses == ["passed", "failed"]
    unclosed = {**os.environ, **inputs, **runner, "ARGS": "--setup 'n = 1 --device gpu"}
    done = call("bash", "-eo", "pipefail", "-c", STEPS[1]["run"], env=unclosed)
    assert (done.returncode, "never closed" in done.stdout, "passed" in done.stdout) == (
        2,
        True,
        False,
    )


def test_the_action_does_not_install_into_a_python_that_is_too_old(project, tmp_path):
    # The stand-ins answer the question about their version, and note what else they are asked.
    for name, too_old in (
        ("bin/old", 1),
        ("tools/Python/3.12.1/x64/bin/python", 0),
        ("temp/doccheck/bin/python", 0),
    ):
        script = f'#!/bin/sh\n[ "$1" = -c ] && exit {too_old}\necho "{name} $2" >> log\n'
        project.write(name, script).chmod(0o755)
    runner = {"PROJECT_PYTHON": "bin/old", "RUNNER_TEMP": "temp", "PATH": "bin"}
    bash = [shutil.which("bash"), "-eo", "pipefail", "-c", STEPS[0]["run"]]
    assert "needs Python 3.10" in call(*bash, env=runner).stdout
    assert call(*bash, env={**runner, "RUNNER_TOOL_CACHE": "tools"}).returncode == 0
    assert (
        project.folder / "log"
    ).read_text() == "tools/Python/3.12.1/x64/bin/python venv\ntemp/doccheck/bin/python pip\n"
