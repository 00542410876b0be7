"""Builds sample sources, and calls the command line on them."""

import contextlib
import io
import json
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from doccheck.cli import main

REPOSITORY = Path(__file__).resolve().parent.parent
COMMAND = [sys.executable, "-m", "doccheck"]
PASSING = ">>> 2 * 3\n6"
FAILING = ">>> 2 * 4\n9"
NEEDS_GPU = ">>> # doctest: +REQUIRES(env:GPU)\n"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="looks at processes through /proc")


def documented(example, name="f", header="Example:"):
    """A function with `example` in its docstring, starting on the function's fifth line."""
    body = textwrap.indent(example, " " * 8)
    return f'def {name}():\n    r"""Summary.\n\n    {header}\n{body}\n    """\n'


def module_with(*examples):
    """A function for each example, named f0, f1 and so on."""
    return "".join(documented(example, f"f{number}") for number, example in enumerate(examples))


@dataclass
class Result:
    code: int
    out: str
    err: str
    report: dict

    @property
    def examples(self):
        return self.report["examples"]

    @property
    def statuses(self):
        return [example["status"] for example in self.examples]

    @property
    def verdicts(self):
        return {example["id"]: example["status"] for example in self.examples}


class Project:
    """A scratch folder that is the working folder."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def configure(self, settings):
        self.write("pyproject.toml", f"[tool.doccheck]\n{settings}\n")

    def call(self, *words, report="report.json"):
        """Runs the command in this process, with `--json` unless `report` is None."""
        out, err, file = io.StringIO(), io.StringIO(), self.folder / (report or "report.json")
        file.unlink(missing_ok=True)
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = main([*map(str, words), *(["--json", str(file)] if report else [])])
        return Result(
            code,
            out.getvalue(),
            err.getvalue(),
            json.loads(file.read_text()) if file.exists() else {},
        )

    def run(self, source, *flags):
        self.write("sample.py", source)
        return self.call("run", "sample.py", *flags)

    def start(self, *words, **options):
        """Starts the command as a process of its own."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        if sys.platform != "win32":
            # A shell starts its background jobs with Ctrl-C ignored, which children inherit.
            pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen([*COMMAND, *map(str, words)], cwd=self.folder, **pipes | options)

    def git(self, *words):
        if not shutil.which("git"):
            pytest.skip("needs git")
        identity = [
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "-c",
            "commit.gpgsign=false",
        ]
        return subprocess.run(
            ["git", *identity, *words], cwd=self.folder, capture_output=True, text=True, check=True
        )

    def commit(self):
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "Save")


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def is_alive(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False
