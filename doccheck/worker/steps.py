"""Runs the statements of one example, and reports after each so that a crash names its line."""

from __future__ import annotations
import __future__

import ast
import builtins
import contextvars
import functools
import inspect
import linecache
import operator
import os
import re
import sys
import threading
import types
from contextlib import nullcontext
from time import perf_counter
from typing import Any

from ..frameworks import unemulated
from . import warning_filters
from .awaiting import EventLoop
from .channel import Capture, Channel, Message
from .debugger import Debugger
from .definitions import Definitions
from .errors import describe
from .imports import loaded_since
from .opt_outs import opted_out
from .printing import PrintsByLine

_FUTURE_FLAGS = functools.reduce(
    operator.or_, (getattr(__future__, name).compiler_flag for name in __future__.all_feature_names)
)
_FRAME = re.compile(r'File "(<example \d+>)", line (\d+)')
_CALLS_UNDERSCORE = re.compile(r"(?<![\w.])_\(")
_MOST_ECHOES = 100_000
_THREAD_GRACE_SECONDS = 0.1


def run_example(
    request: Message,
    module: types.ModuleType | None,
    channel: Channel,
    capture: Capture,
    debugger: Debugger | None = None,
) -> Message:
    """Sends a message for each step. Returns what ended the example before or after its steps, if anything did."""
    if request.get("owner") and (unmet := opted_out(request["owner"], module)) is not None:
        return {"opted_out": unmet}
    with warning_filters.filtered(request["filterwarnings"]):
        return _run_steps(request, module, channel, capture, debugger)


def _run_steps(
    request: Message,
    module: types.ModuleType | None,
    channel: Channel,
    capture: Capture,
    debugger: Debugger | None,
) -> Message:
    # Without a module the steps run in the real __main__, where pickle can find what they define.
    namespace = dict(vars(module)) if module else vars(sys.modules["__main__"])
    namespace.update(request.get("names", ()))
    session = _Session(request, namespace, Definitions(namespace, module), capture)
    try:
        compiled = [session.compile(step) for step in request["steps"]]
    except _InvalidStepError as invalid:
        return {"invalid": invalid.args[0]}
    session.set_up(request["setup"])
    if request["memory_limit"]:
        _limit_memory(request["memory_limit"])
    capture.end_step()
    channel.send({"begin": True})
    remaining = zip(request["steps"], compiled)
    for step, code in remaining:
        modules, started = len(sys.modules), perf_counter()
        result = session.run(step, code, debugger)
        if new := loaded_since(modules):
            result["import"] = new[-1], perf_counter() - started
        capture.end_step()
        channel.send(result)
        if debugger:
            debugger.after_step(namespace, code)
        if (
            result.get("unemulated")
            or result.get("bad_condition")
            or ("error" in result and not step["may_raise"])
        ):
            # Cleanup code still runs, but what it makes of the example's ruins is not reported.
            for later, later_code in remaining:
                if later.get("is_cleanup"):
                    session.run(later, later_code)
            return {}
    return session.wait_for_threads()


class _InvalidStepError(Exception):
    pass


class _Session:
    def __init__(
        self,
        request: Message,
        namespace: dict[str, Any],
        definitions: Definitions,
        capture: Capture,
    ) -> None:
        self._namespace, self._definitions, self._capture = namespace, definitions, capture
        self._path, self._steps = request["path"], request["steps"]
        self._flags = int(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if namespace.get("annotations") is __future__.annotations:
            self._flags |= __future__.annotations.compiler_flag
        self._file_lines: dict[str, list[int]] = {}
        self._step: Message = {"echo": False}
        self._echoes = 0
        self._given: dict[str, Any] = {}
        self._conditions: dict[str, bool] = {}
        self._last_value: object = None
        self._thread_errors: list[BaseException] = []
        self._threads = set(threading.enumerate())
        self._loop: EventLoop | None = None
        self._is_strict = request["strict"]
        self._context = contextvars.copy_context()
        # A hook that an import has set would change how values look. The setup and the example may set their own.
        sys.displayhook = self._display
        threading.excepthook = self._thread_failed

    def set_up(self, code: str) -> None:
        self._context.run(
            exec, compile(code, "<setup>", "exec", dont_inherit=True), self._namespace
        )
        if any(step.get("skip_if") or step.get("want_unless") for step in self._steps):
            self._given = dict(self._namespace)
        if watched := [step["printed_at"] for step in self._steps if "printed_at" in step]:
            sys.stdout = self._prints = PrintsByLine(watched, self._file_lines)

    def compile(self, step: Message) -> types.CodeType | Exception:
        """Each step is a file of its own, so its lines count from 1 as in an interactive session."""
        file = f"<example {step['index']}>"
        self._file_lines[file] = step["lines"]
        # An entry without a time stamp is never thrown out, so inspect.getsource and JIT compilers find the code.
        linecache.cache[file] = (
            0,
            None,
            [f"{line}\n" for line in step["source"].split("\n")],
            file,
        )
        try:
            code = self._compiled(step["source"] + "\n", file, step.get("is_script", False))
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            if (step["may_raise"] or step.get("skip_if")) and isinstance(error, SyntaxError):
                return error
            message = getattr(error, "msg", None) or str(error) or "nested too deeply"
            raise _InvalidStepError(
                {"step": step["index"], "class": type(error).__name__, "message": message}
            ) from None
        if code.co_flags & inspect.CO_COROUTINE:
            self._loop = self._loop or EventLoop()
        self._flags |= code.co_flags & _FUTURE_FLAGS & ~inspect.CO_NESTED
        return code

    def _compiled(self, source: str, file: str, is_script: bool) -> types.CodeType:
        try:
            code: types.CodeType = compile(
                source, file, "exec" if is_script else "single", self._flags, True
            )
        except SyntaxError:
            # This mode takes only one statement as text, but several as a tree. The tree is slower, so it comes second.
            tree: Any = compile(source, file, "exec", self._flags | ast.PyCF_ONLY_AST, True)
            code = compile(ast.Interactive(tree.body), file, "single", self._flags, True)
        return code

    def run(
        self, step: Message, code: types.CodeType | Exception, debugger: Debugger | None = None
    ) -> Message:
        self._step, self._echoes = step, 0
        result: Message = {"step": step["index"]}
        try:
            result.update(self._by_conditions(step))
        except Exception as error:
            return {
                **result,
                "error": self._described(error, "in :skipif: "),
                "bad_condition": True,
            }
        if result.get("ruled_out"):
            return result
        try:
            if isinstance(code, Exception):
                raise code
            if "printed_at" in step:
                self._prints.release(step["printed_at"])
            self._definitions.before_step(code)
            manner = step.get("warnings")
            with warning_filters.caught(show=manner == "show") if manner else nullcontext():
                if self._loop:
                    self._loop.run(code, self._namespace, self._context)
                else:
                    self._context.run(eval, code, self._namespace)
            self._definitions.after_step(code)
        except BaseException as error:
            if step.get("ends_quietly") and isinstance(error, Exception):
                return result
            result["error"] = self._described(error)
            result["uncompiled"] = isinstance(code, Exception)
            unemulated.note_failure(error, step["source"])
            if debugger:
                debugger.error = error
        else:
            if self._thread_errors:
                result["error"] = self._described(self._thread_errors.pop(0), "in a thread: ")
        return {**result, **unemulated.report()}

    def _by_conditions(self, step: Message) -> Message:
        """Whether the step is ruled out, or else which of its expected outputs holds."""
        if "skip_if" in step and self._holds(step["skip_if"]):
            return {"ruled_out": True}
        left = (
            number
            for number, condition in enumerate(step.get("want_unless", ()))
            if not self._holds(condition)
        )
        return next(({"want": number} for number in left), {})

    def _holds(self, condition: str) -> bool:
        """A condition is about the machine, so it is asked once, and the setup's names win over the example's."""
        if condition not in self._conditions:
            code = compile(condition, "<skipif>", "eval", dont_inherit=True)
            self._conditions[condition] = bool(eval(code, {**self._namespace, **self._given}))
        return self._conditions[condition]

    def wait_for_threads(self) -> Message:
        # This reads no clock, because the example may have patched it.
        started = [
            thread for thread in set(threading.enumerate()) - self._threads if not thread.daemon
        ]
        for thread in started:
            thread.join(_THREAD_GRACE_SECONDS / len(started))
        return (
            {"late": self._described(self._thread_errors[0], "in a thread: ")}
            if self._thread_errors
            else {}
        )

    def _display(self, value: object) -> None:
        if value is None:
            return
        self._set_underscore(value)
        # A repr can be slow or broken, which matters only where the example shows it.
        if not self._step["echo"] or self._echoes >= _MOST_ECHOES:
            return
        try:
            text = repr(value)
        except Exception:
            if self._step["checked"] or self._is_strict:
                raise
            return
        self._echoes += 1
        self._capture.write_value(text + "\n")

    def _set_underscore(self, value: object) -> None:
        """`_` is the last value. If gettext has installed its own, only an example that never calls it sees ours."""
        last, self._last_value = self._last_value, value
        if vars(builtins).get("_", last) is last:
            vars(builtins)["_"] = value
        elif self._namespace.get("_", last) is last and not self._calls_underscore:
            self._namespace["_"] = value

    @functools.cached_property
    def _calls_underscore(self) -> bool:
        return any(_CALLS_UNDERSCORE.search(step["source"]) for step in self._steps)

    def _thread_failed(self, arguments: threading.ExceptHookArgs) -> None:
        if arguments.exc_value and not isinstance(arguments.exc_value, SystemExit):
            self._thread_errors.append(arguments.exc_value)

    def _described(self, error: BaseException, where: str = "") -> Message:
        def in_file(match: re.Match[str]) -> str:
            lines = self._file_lines.get(match[1])
            return (
                f'File "{self._path}", line {lines[min(int(match[2]), len(lines)) - 1]}'
                if lines
                else match[0]
            )

        described = describe(error)
        return {
            **described,
            "traceback": _FRAME.sub(in_file, described["traceback"]),
            "where": where,
        }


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
