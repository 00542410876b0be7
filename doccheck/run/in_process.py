"""Runs examples in this very process, where they can reach pytest's fixtures."""

from __future__ import annotations

import io
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from types import ModuleType

from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.model import Example, Module, Status
from doccheck.run.folders import copy_data_files, data_files
from doccheck.run.plan import Job
from doccheck.run.process import Capture, Message, WorkerEndedError
from doccheck.run.stages import StageError, imports_module, preloaded
from doccheck.run.transcript import Transcript, request_for
from doccheck.worker import channel, errors, imports, steps
from doccheck.worker.cleanup import hooks_restored

_NEED_ANOTHER_PROCESS = ("python", "use-venv", "emulate-gpu", "memory-limit")


class _TimeUpError(BaseException):
    """No `except Exception` in the checked code stops it."""


class InProcess:
    """Runs jobs in the calling process, and imports each module only once."""

    def __init__(self, settings: Settings) -> None:
        for name in _NEED_ANOTHER_PROCESS:
            if getattr(settings, name.replace("-", "_")):
                raise UsageError(
                    f"`{name}` needs a process for each example, so no fixture can reach it"
                )
        self._settings = settings
        self._start_folder, self._data_files = os.getcwd(), data_files(settings)
        self._loaders: dict[tuple[str, ...], imports.Loader] = {}
        self._modules: dict[str, ModuleType | StageError | None] = {}

    def load(self, example: Example) -> ModuleType | StageError:
        """The module whose names the example sees, or why an import failed."""
        file = os.path.abspath(example.path)
        if file not in self._modules:
            with _environment_with(self._settings.env):
                self._modules[file] = self._import(example.module, file)
        return self._modules[file] or ModuleType("__main__")

    def _import(self, module: Module, file: str) -> ModuleType | StageError | None:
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
            return StageError(stage, Status.ERROR, described["message"], described, "")
        return self._loaders[module.roots].module if self._settings.namespace == "module" else None

    def execute(self, job: Job, names: Mapping[str, object]) -> Transcript:
        """Runs a job with further names. Raises StageError if its module cannot be imported."""
        if isinstance(module := self.load(job.example), StageError):
            raise module.with_traceback(None)
        settings, transcript, started = self._settings, Transcript(), time.monotonic()
        seconds, messages = job.example.timeout or settings.timeout, _Messages()
        request = {**request_for(job, settings), "names": names}
        with tempfile.TemporaryDirectory(prefix="doccheck-", ignore_cleanup_errors=True) as folder:
            capture = Capture(os.path.join(folder, "example"), is_pipe=False)
            try:
                with (
                    self._in_data_folder(os.path.join(folder, "work")),
                    _environment_with(settings.env),
                    hooks_restored(module),
                    _captured(capture) as marks,
                    _time_limit(seconds),
                ):
                    transcript.ending = steps.run_example(request, module, messages, marks)  # type: ignore[arg-type]
            except _TimeUpError:
                reason = f"still running after {seconds:g} s"
                transcript.ended = WorkerEndedError(Status.TIMEOUT, reason)
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # The setup has raised it.
                transcript.ending = {"error": errors.describe(error)}
            finally:
                capture.read()
                transcript.stderr = capture.stderr_tail()
                capture.close()
        transcript.began, transcript.seconds = messages.began, time.monotonic() - started
        return transcript.add_steps(capture, messages.reports)

    @contextmanager
    def _in_data_folder(self, folder: str) -> Iterator[None]:
        """Moves to a folder with the `data-files`, if there are any and no fixture has moved."""
        with ExitStack() as stack:
            if self._data_files and os.getcwd() == self._start_folder:
                copy_data_files(self._data_files, self._settings.root, folder)
                stack.callback(os.chdir, self._start_folder)
                os.chdir(folder)
            yield


class _Messages:
    """Stands in for the worker's connection to the controller."""

    def __init__(self) -> None:
        self.began = False
        self.reports: list[Message] = []

    def send(self, message: Message) -> None:
        # A step catches whatever its statement raises, but these two are meant for the run.
        for ending in (_TimeUpError, KeyboardInterrupt):
            if message.get("error", {}).get("class") == ending.__name__:
                raise ending
        self.began = True
        if "step" in message:
            self.reports.append(message)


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
def _environment_with(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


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
