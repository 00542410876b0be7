"""Runs the statements of one example, and reports after each so that a crash names its line."""

from __future__ import annotations
import __future__

import ast
import builtins
import contextvars
import inspect
import linecache
import os
import re
import sys
import threading
import types
from collections.abc import Generator
from contextlib import nullcontext, suppress
from time import perf_counter
from typing import Any

from ..frameworks import provide_group, unemulated, wait_for_gpu
from . import Message, warning_filters
from .channel import Channel, MarkedOutput
from .debugger import Debugger
from .definitions import Definitions
from .draws import random_states
from .errors import describe
from .introspection import opted_out

# The compiler's flags for `from __future__` imports. That of `nested_scopes` marks inner functions.
_FUTURE_FLAGS = sum(
    getattr(__future__, name).compiler_flag & ~inspect.CO_NESTED
    for name in __future__.all_feature_names
)
_FRAME = re.compile(r'File "(<example \d+>)", line (\d+)')
_CALLS_UNDERSCORE = re.compile(r"(?<![\w.])_\(")
_MOST_VALUES = 100_000
_THREAD_GRACE_SECONDS = 0.1


def run_example(
    request: Message,
    module: types.ModuleType | None,
    channel: Channel,
    capture: MarkedOutput,
    debugger: Debugger | None = None,
) -> Message:
    """Sends a message for each step. Returns what else ended the example, if anything did."""
    owner = request["owner"]
    if owner and (unmet := opted_out(owner, module, channel.ask)) is not None:
        return {"opted_out": unmet}
    with warning_filters.filtered(request["filterwarnings"]):
        session = _Session(request, module, capture)
        if invalid := session.first_invalid_step():
            return {"invalid": invalid}
        session.set_up(request["setup"])
        if (rank := request.get("rank")) and rank["store"]:
            text = "\n".join(step["source"] for step in request["steps"])
            provide_group(session.namespace, rank["store"], text, rank["gpu"] is not None)
        if request["memory_limit"]:
            _limit_memory(request["memory_limit"])
        capture.end_step()
        channel.send({"begin": True})
        states = random_states() if request["is_recorded"] else {}
        remaining = zip(request["steps"], session.codes)
        for step, code in remaining:
            modules, started = len(sys.modules), perf_counter()
            result = session.run(step, code, debugger)
            if len(sys.modules) > modules:  # The outermost import is the last one to end.
                result["import"] = next(reversed(sys.modules)), perf_counter() - started
            if request["is_recorded"]:
                before, states = states, random_states()
                moved = [name for name in before if before[name] != states.get(name, before[name])]
                result["generators"] = {name: states[name] for name in moved}
            capture.end_step()
            channel.send(result)
            if debugger:
                debugger.after_step(session.namespace, code)
            has_raised = "error" in result and not step["may_raise"]
            if has_raised or result.get("unemulated") or result.get("bad_condition"):
                # Cleanup code still runs, but how it fares after a failure is not reported.
                for later, later_code in remaining:
                    if later["is_cleanup"]:
                        session.run(later, later_code)
                return {}
        return session.wait_for_background_work()


class _Session:
    """An example's namespace, and its steps in compiled form.

    Attributes:
        codes: For each step its code, or why it does not compile.
    """

    def __init__(
        self, request: Message, module: types.ModuleType | None, capture: MarkedOutput
    ) -> None:
        # Without a module the steps run in the real __main__, where pickle finds what they define.
        self.namespace = dict(vars(module)) if module else vars(sys.modules["__main__"])
        self.namespace.update(request.get("names", ()))
        self._path, self._steps = request["path"], request["steps"]
        self._definitions = Definitions(self.namespace, module)
        self._flags = int(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if self.namespace.get("annotations") is __future__.annotations:
            self._flags |= __future__.annotations.compiler_flag
        self._file_lines: dict[str, list[int]] = {}
        self._loop: _EventLoop | None = None
        self.codes = [self._compile(step) for step in self._steps]
        self._given: dict[str, Any] = {}  # The names that the setup has left.
        self._raised: set[str] = set()  # The first line of each error that a step has raised.
        self._conditions: dict[str, bool] = {}
        self._thread_errors: list[BaseException] = []
        self._threads = set(threading.enumerate())
        self._context = contextvars.copy_context()
        # A hook that an import has set would change how values look. The example may set its own.
        sys.displayhook = self._display = _Display(request, self.namespace, capture)
        threading.excepthook = self._thread_failed

    def first_invalid_step(self) -> Message | None:
        """A SyntaxError waits for its step's turn if that may raise, or may be ruled out."""
        for step, code in zip(self._steps, self.codes):
            can_wait = (step["may_raise"] or step["skip_if"]) and isinstance(code, SyntaxError)
            if isinstance(code, Exception) and not can_wait:
                message = getattr(code, "msg", None) or str(code) or "nested too deeply"
                return {"step": step["index"], "class": type(code).__name__, "message": message}
        return None

    def set_up(self, source: str) -> None:
        code = compile(source, "<setup>", "exec", dont_inherit=True)
        self._context.run(exec, code, self.namespace)
        if any(step["skip_if"] or step["want_unless"] for step in self._steps):
            self._given = dict(self.namespace)
        if watched := [step["printed_at"] for step in self._steps if step["printed_at"]]:
            sys.stdout = self._prints = _PrintsByLine(watched, self._file_lines)

    def _compile(self, step: Message) -> types.CodeType | Exception:
        """Each step is a file of its own, so its lines count from 1 as at a prompt."""
        file, source = f"<example {step['index']}>", step["source"] + "\n"
        self._file_lines[file] = step["lines"]
        # An entry without a time stamp stays, so inspect.getsource and JIT compilers find the code.
        lines = [f"{line}\n" for line in step["source"].split("\n")]
        linecache.cache[file] = 0, None, lines, file
        try:
            code = _compiled(source, file, "exec" if step["is_script"] else "single", self._flags)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            return error
        if code.co_flags & inspect.CO_COROUTINE:
            self._loop = self._loop or _EventLoop()
        self._flags |= code.co_flags & _FUTURE_FLAGS
        return code

    def run(
        self, step: Message, code: types.CodeType | Exception, debugger: Debugger | None = None
    ) -> Message:
        self._display.start(step)
        result: Message = {"step": step["index"]}
        try:
            result.update(self._by_conditions(step))
        except Exception as error:
            result["error"] = self._described(error, "in :skipif: ")
            return {**result, "bad_condition": True}
        if result.get("ruled_out"):
            return result
        try:
            self._execute(step, code)
        except BaseException as error:
            described = self._described(error)
            self._raised.add(described["message"].partition("\n")[0])
            if step["ends_quietly"] and isinstance(error, Exception):
                return result
            result.update(error=described, uncompiled=isinstance(code, Exception))
            unemulated.note_failure(error, step["source"])
            if debugger:
                debugger.error = error
        else:
            if self._thread_errors:
                result["error"] = self._described(self._thread_errors.pop(0), "in a thread: ")
        return {**result, **unemulated.report()}

    def _execute(self, step: Message, code: types.CodeType | Exception) -> None:
        if isinstance(code, Exception):
            raise code
        if step["printed_at"]:
            self._prints.release(step["printed_at"])
        self._definitions.before_step(code)
        manner = step["warnings"]
        with warning_filters.caught(show=manner == "show") if manner else nullcontext():
            if self._loop:
                self._loop.run(code, self.namespace, self._context)
            else:
                self._context.run(eval, code, self.namespace)
        self._definitions.after_step(code)

    def _by_conditions(self, step: Message) -> Message:
        """Whether the step is ruled out, or else which of its expected outputs holds."""
        if step["skip_if"] and self._holds(step["skip_if"]):
            return {"ruled_out": True}
        for number, condition in enumerate(step["want_unless"]):
            if not self._holds(condition):
                return {"want": number}
        return {}

    def _holds(self, condition: str) -> bool:
        """A condition is about the machine. So it is asked once, and the setup's names win."""
        if condition not in self._conditions:
            code = compile(condition, "<skipif>", "eval", dont_inherit=True)
            self._conditions[condition] = bool(eval(code, {**self.namespace, **self._given}))
        return self._conditions[condition]

    def wait_for_background_work(self) -> Message:
        """Reports an error of a thread or a GPU kernel that comes after the last step."""
        # This reads no clock, because the example may have patched it.
        new = set(threading.enumerate()) - self._threads
        started = [thread for thread in new if not thread.daemon]
        for thread in started:
            thread.join(_THREAD_GRACE_SECONDS / len(started))
        if self._thread_errors:
            return {"late": self._described(self._thread_errors[0], "in a thread: ")}
        try:
            wait_for_gpu()  # After each step, this would break the capture of a graph.
        except Exception as error:
            late = self._described(error, "GPU work that this example started has failed: ")
            # CUDA raises an error again at each later call, even one that a step has expected.
            was_expected = late["message"].partition("\n")[0] in self._raised
            return {"reusable": False} if was_expected else {"reusable": False, "late": late}
        return {}

    def _thread_failed(self, arguments: threading.ExceptHookArgs) -> None:
        if arguments.exc_value and not isinstance(arguments.exc_value, SystemExit):
            self._thread_errors.append(arguments.exc_value)

    def _described(self, error: BaseException, where: str = "") -> Message:
        """An exception, with the example's frames placed at their lines of the file."""

        def in_file(frame: re.Match[str]) -> str:
            if not (lines := self._file_lines.get(frame[1])):
                return frame[0]
            return f'File "{self._path}", line {lines[min(int(frame[2]), len(lines)) - 1]}'

        found = describe(error)
        return {**found, "traceback": _FRAME.sub(in_file, found["traceback"]), "where": where}


def _compiled(source: str, file: str, mode: str, flags: int) -> types.CodeType:
    try:
        code: types.CodeType = compile(source, file, mode, flags, True)
    except SyntaxError:
        # The mode "single" takes several statements only as a tree, which is slower to compile.
        tree: Any = compile(source, file, "exec", flags | ast.PyCF_ONLY_AST, True)
        code = compile(ast.Interactive(tree.body), file, "single", flags, True)
    return code


class _PrintsByLine:
    """Stands in for `sys.stdout`, and holds back what is written while a watched line runs.

    Args:
        watched: The file lines of each call whose output is held back.
        file_lines: For the name of each compiled step, the file line of each of its lines.
    """

    def __init__(self, watched: list[list[int]], file_lines: dict[str, list[int]]) -> None:
        self._stream, self._file_lines = sys.stdout, file_lines
        self._held: dict[int, list[str]] = {}
        for lines in watched:
            self._held.update(dict.fromkeys(lines, []))  # noqa: RUF024 - its lines share one list

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        frame: types.FrameType | None = sys._getframe(1)
        while frame:
            lines = self._file_lines.get(frame.f_code.co_filename, ())
            line = lines[frame.f_lineno - 1] if 0 < frame.f_lineno <= len(lines) else 0
            if line in self._held:
                self._held[line].append(text)
                return len(text)
            frame = frame.f_back
        return self._stream.write(text)

    def release(self, lines: list[int]) -> None:
        """Prints what the call in these lines has written."""
        self._stream.write("".join(self._held[lines[0]]))


class _Display:
    """The display hook. It shows the values of a step only if they are wanted."""

    def __init__(self, request: Message, namespace: dict[str, Any], capture: MarkedOutput) -> None:
        self._request, self._namespace, self._capture = request, namespace, capture
        self._room, self._must_show = 0, False
        self._last_value: object = None
        sources = (step["source"] for step in request["steps"])
        self._calls_underscore = any(map(_CALLS_UNDERSCORE.search, sources))

    def start(self, step: Message) -> None:
        self._room = _MOST_VALUES if step["echo"] else 0
        self._must_show = step["checked"] or self._request["strict"]

    def __call__(self, value: object) -> None:
        if value is None:
            return
        self._set_underscore(value)
        # A repr can be slow or broken, which matters only where its text is compared.
        with nullcontext() if self._must_show else suppress(Exception):
            if self._room:
                self._room -= 1
                self._capture.write_value(f"{value!r}\n")

    def _set_underscore(self, value: object) -> None:
        """`_` is the last value. An example that calls `_` keeps the one that gettext installs."""
        last, self._last_value = self._last_value, value
        if vars(builtins).get("_", last) is last:
            vars(builtins)["_"] = value
        elif self._namespace.get("_", last) is last and not self._calls_underscore:
            self._namespace["_"] = value


def _limit_memory(mebibytes: int) -> None:
    """Allows that much on top of what the imports took."""
    import resource

    with open("/proc/self/statm") as sizes:
        used = int(sizes.read().split()[5]) * os.sysconf("SC_PAGE_SIZE")
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    limit = used + (mebibytes << 20)
    resource.setrlimit(
        resource.RLIMIT_DATA, (limit if hard == resource.RLIM_INFINITY else min(limit, hard), hard)
    )


class _EventLoop:
    """The loop of an example that awaits. A future that is made between awaits belongs to it."""

    def __init__(self) -> None:
        import asyncio  # Most examples never need it, and it is slow to import.

        self._asyncio: Any = asyncio
        self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)

    def run(
        self, code: types.CodeType, namespace: dict[str, Any], context: contextvars.Context
    ) -> None:
        async def main() -> None:
            await _in_context(context.run(eval, code, namespace), context)

        try:
            self._asyncio.get_event_loop()
        except RuntimeError:  # `asyncio.run` leaves no current loop behind.
            self._asyncio.set_event_loop(self._loop)
        if code.co_flags & inspect.CO_COROUTINE:
            self._loop.run_until_complete(main())
            return
        # Whoever asks for the running loop gets this one, as in a coroutine. It does not really
        # run, so `asyncio.run` still works, and a new task starts at the next await.
        asyncio, usual = self._asyncio, self._asyncio.get_running_loop
        thread = threading.get_ident()

        def get_running_loop() -> Any:
            is_between_awaits = threading.get_ident() == thread and not asyncio._get_running_loop()
            return self._loop if is_between_awaits else usual()

        asyncio.get_running_loop = asyncio.events.get_running_loop = get_running_loop
        try:
            context.run(eval, code, namespace)
        finally:
            asyncio.get_running_loop = asyncio.events.get_running_loop = usual


@types.coroutine
def _in_context(coroutine: Any, context: contextvars.Context) -> Generator[Any, Any, None]:
    """Awaits in the example's own context. A task would set its variables in a copy."""
    resume, value = coroutine.send, None
    while True:
        try:
            waiting_for = context.run(resume, value)
        except StopIteration:
            return
        try:
            resume, value = coroutine.send, (yield waiting_for)
        except BaseException as error:
            resume, value = coroutine.throw, error
