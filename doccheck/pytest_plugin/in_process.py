"""Runs examples in pytest's own process, where they can reach its fixtures."""

import io
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from types import ModuleType

import pytest

from doccheck.commands import Project
from doccheck.errors import UsageError
from doccheck.model import Example, Module, Outcome, Status
from doccheck.run.folders import copy_data_files, data_files
from doccheck.run.judge import Transcript, judge, judge_start
from doccheck.run.machine import unmet_versions
from doccheck.run.plan import Job
from doccheck.run.process import Capture, WorkerError
from doccheck.run.recipes import imports_module, preloaded
from doccheck.worker import Message, channel, definitions, errors, imports, steps

_NEED_ANOTHER_PROCESS = ("python", "use-venv", "emulate-gpu", "memory-limit")


class _TimeUpError(BaseException):
    """No `except Exception` in the checked code stops it."""


class InProcess:
    """Runs jobs in the calling process, and imports each module only once."""

    def __init__(self, project: Project) -> None:
        self._settings, self._compare = project.settings, project.registry.compare
        for name in _NEED_ANOTHER_PROCESS:
            if getattr(self._settings, name.replace("-", "_")):
                raise UsageError(
                    f"`{name}` needs a process for each example, so no fixture can reach it"
                )
        self._start_folder, self._data_files = os.getcwd(), data_files(self._settings)
        self._loaders: dict[tuple[str, ...], imports.Loader] = {}
        self._import = cache(self._import_anew)

    def load(self, example: Example) -> ModuleType | WorkerError:
        """The module whose names the example sees, or why an import failed."""
        with self._environment():
            module = self._import(example.module, os.path.abspath(example.path))
        return module or ModuleType("__main__")

    def run(self, job: Job, names: Mapping[str, object]) -> Outcome:
        """Runs a job with further names."""
        if isinstance(module := self.load(job.example), WorkerError):
            return judge_start(job, module)
        settings, transcript, started = self._settings, _Listener(), time.monotonic()
        seconds = job.example.timeout or settings.timeout
        request = {**job.request(settings), "names": names}
        with tempfile.TemporaryDirectory(prefix="doccheck-", ignore_cleanup_errors=True) as folder:
            capture = Capture(os.path.join(folder, "example"), is_pipe=False)
            try:
                with (
                    self._environment(work=os.path.join(folder, "work")),
                    definitions.hooks_restored(module),
                    _captured(capture) as marks,
                    _time_limit(seconds),
                ):
                    transcript.ending = steps.run_example(request, module, transcript, marks)  # type: ignore[arg-type]
            except _TimeUpError:
                transcript.ended = WorkerError(Status.TIMEOUT, f"still running after {seconds:g} s")
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # The setup has raised it.
                transcript.ending = {"error": errors.describe(error)}
            finally:
                transcript.add_output(capture)
                capture.close()
        transcript.seconds = time.monotonic() - started
        return judge(job, transcript, self._compare, strict=settings.strict)

    def _import_anew(self, module: Module, file: str) -> ModuleType | WorkerError | None:
        stage: Message = {"do": "setup", "roots": module.roots, "code": ""}
        try:
            if module.roots not in self._loaders:
                self._loaders[module.roots] = imports.Loader()
                self._loaders[module.roots].prepare(stage)
            imports.preload(preloaded(self._settings))
            if not imports_module(module, self._settings):
                return None
            stage = {"do": "import", "name": module.name, "file": file}
            self._loaders[module.roots].load(stage)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            described = errors.describe(error)
            return WorkerError(Status.ERROR, described["message"], described, stage)
        return self._loaders[module.roots].module if self._settings.namespace == "module" else None

    @contextmanager
    def _environment(self, work: str = "") -> Iterator[None]:
        """Sets `env`. With `data-files` it moves to a folder `work`, unless a fixture has moved."""
        with pytest.MonkeyPatch.context() as patch:
            for name, value in self._settings.env.items():
                patch.setenv(name, value)
            if work and self._data_files and os.getcwd() == self._start_folder:
                copy_data_files(self._data_files, self._settings.root, work)
                patch.chdir(work)
            yield


class _Listener(Transcript):
    """A transcript that stands in for the worker's connection to the controller."""

    def send(self, message: Message) -> None:
        # A step catches whatever its statement raises, but these two are meant for the run.
        for ending in (_TimeUpError, KeyboardInterrupt):
            if message.get("error", {}).get("class") == ending.__name__:
                raise ending
        self.began = True
        if "step" in message:
            self.reports.append(message)

    def ask(self, message: Message) -> Message:
        return {"unmet": unmet_versions(message["versions"])}


@contextmanager
def _captured(capture: Capture) -> Iterator[channel.MarkedOutput]:
    with ExitStack() as stack:
        for descriptor in (1, 2):
            saved = os.dup(descriptor)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, descriptor)
        marks = channel.MarkedOutput(capture.stdout, capture.stderr, capture.mark)
        stack.callback(marks.close)
        for descriptor, redirect in ((1, redirect_stdout), (2, redirect_stderr)):
            file = io.FileIO(descriptor, "w", closefd=False)
            stream = io.TextIOWrapper(file, "utf-8", "backslashreplace", "\n", write_through=True)
            stack.enter_context(redirect(stream))
        yield marks


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Interrupts the code after that time, if the system has alarms and none is set already."""
    is_main = threading.current_thread() is threading.main_thread()
    if sys.platform == "win32" or not is_main or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
    else:

        def time_up(*_: object) -> None:
            raise _TimeUpError

        usual = signal.signal(signal.SIGALRM, time_up)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, usual)
