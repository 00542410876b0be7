"""Runs examples in this very process, for a caller whose objects they need: pytest with its fixtures."""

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
from doccheck.model import Example, Status
from doccheck.run.capture import Capture
from doccheck.run.plan import Job
from doccheck.run.process import Message, WorkerEndedError
from doccheck.run.stages import StageError
from doccheck.run.transcript import Transcript, request_for, step_records
from doccheck.worker import channel, errors, imports, steps
from doccheck.worker.tidying import hooks_restored

_NEED_ANOTHER_PROCESS = ("python", "use_venv", "emulate_gpu", "memory_limit")


class _TimeUpError(BaseException):
    """No `except Exception` in the checked code stops it."""


class InProcess:
    def __init__(self, settings: Settings) -> None:
        if name := next((name for name in _NEED_ANOTHER_PROCESS if getattr(settings, name)), None):
            raise UsageError(
                f"`{name.replace('_', '-')}` needs a process for each example, so no fixture can reach it"
            )
        self._settings = settings
        self._loaders: dict[tuple[str, ...], imports.Loader] = {}
        self._modules: dict[str, ModuleType | StageError] = {}

    def load(self, example: Example) -> ModuleType | StageError:
        """The module whose names the example sees, or why that cannot be imported."""
        module, file = example.module, os.path.abspath(example.path)
        if module.roots not in self._loaders:
            self._loaders[module.roots] = imports.Loader()
            self._loaders[module.roots].prepare({"roots": module.roots, "code": ""})
        if self._settings.namespace != "module" or not module.is_importable:
            return ModuleType("__main__")
        if file not in self._modules:
            loader, stage = (
                self._loaders[module.roots],
                {"do": "import", "name": module.name, "file": file},
            )
            try:
                with _variables(self._settings.env):
                    loader.load(stage)
                assert loader.module
                self._modules[file] = loader.module
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                described = errors.describe(error)
                self._modules[file] = StageError(
                    stage, Status.ERROR, described["message"], described, ""
                )
        return self._modules[file]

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
                    _variables(settings.env),
                    hooks_restored(module),
                    _captured(capture) as marks,
                    _limit(seconds),
                ):
                    transcript.ending = steps.run_example(request, module, messages, marks)  # type: ignore[arg-type]
            except _TimeUpError:
                transcript.ended = WorkerEndedError(
                    Status.TIMEOUT, f"still running after {seconds:g} s"
                )
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # The setup has raised it.
                transcript.ending = {"error": errors.describe(error)}
            finally:
                capture.read()
                transcript.stderr = capture.stderr_tail()
                capture.close()
        transcript.began, transcript.seconds = messages.began, time.monotonic() - started
        transcript.take(step_records(capture, messages.reports), len(messages.reports))
        return transcript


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
        self.reports += [message] if "step" in message else []


@contextmanager
def _captured(capture: Capture) -> Iterator[channel.Capture]:
    with ExitStack() as stack:
        for descriptor in (1, 2):
            saved = os.dup(descriptor)
            stack.callback(os.close, saved)
            stack.callback(os.dup2, saved, descriptor)
        marks = channel.Capture(capture.stdout, capture.stderr, capture.mark)
        stack.callback(marks.close)
        for descriptor, redirect in ((1, redirect_stdout), (2, redirect_stderr)):
            file = io.FileIO(descriptor, "w", closefd=False)
            stack.enter_context(
                redirect(
                    io.TextIOWrapper(file, "utf-8", "backslashreplace", "\n", write_through=True)
                )
            )
        yield marks


@contextmanager
def _variables(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def _limit(seconds: float) -> Iterator[None]:
    """Interrupts the code after that time, where the system has alarms and nobody else has set one."""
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
