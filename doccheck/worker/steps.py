"""Runs the statements of one example, and reports after each so that a crash names its line."""

from __future__ import annotations
import __future__

import ast
import builtins
import functools
import inspect
import linecache
import operator
import os
import re
import sys
import threading
import time
from types import CodeType, ModuleType
from typing import Any

from . import unemulated
from .channel import Capture, Channel, Message
from .errors import describe

_FILE = "<example>"
_FUTURE_FLAGS = functools.reduce(
    operator.or_, (getattr(__future__, name).compiler_flag for name in __future__.all_feature_names)
)
_MOST_ECHOES = 100_000
_THREAD_GRACE_SECONDS = 0.1


def run_example(request: Message, module: ModuleType | None, channel: Channel, capture: Capture) -> Message:
    """Sends a message for each step. Returns what ended the example before or after its steps, if anything did."""
    # Without a module the steps run in the real __main__, where pickle can find what they define.
    namespace = dict(vars(module)) if module else vars(sys.modules["__main__"])
    session = _Session(request, namespace, capture)
    try:
        compiled = [session.compile(step) for step in request["steps"]]
    except _InvalidStepError as invalid:
        return {"invalid": invalid.args[0]}
    if module and any(step["source"].startswith(("def ", "class ", "async def ", "@")) for step in request["steps"]):
        _expose(namespace, module)
    exec(compile(request["setup"], "<setup>", "exec", dont_inherit=True), namespace)
    if request["memory_limit"]:
        _limit_memory(request["memory_limit"])
    channel.send({"begin": capture.position()})
    for step, code in zip(request["steps"], compiled):  # noqa: B905
        result = session.run(step, code)
        channel.send(result)
        if result.get("unemulated") or ("error" in result and not step["may_raise"]):
            return {}
    return session.wait_for_threads()


def _expose(namespace: dict[str, Any], module: ModuleType) -> None:
    """Lets pickle find the example's definitions, which claim to be the module's, without changing its globals."""
    usual = vars(module).get("__getattr__")

    def look_up(name: str) -> object:
        if getattr(namespace.get(name), "__module__", None) == module.__name__:
            return namespace[name]
        if usual:
            return usual(name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = look_up


class _InvalidStepError(Exception):
    pass


class _Session:
    def __init__(self, request: Message, namespace: dict[str, Any], capture: Capture) -> None:
        self._namespace, self._capture, self._path = namespace, capture, request["path"]
        self._flags = int(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if namespace.get("annotations") is __future__.annotations:
            self._flags |= __future__.annotations.compiler_flag
        self._file_lines: list[int] = []
        self._source: list[str] = []
        # With no time stamp the entry is never thrown out, so inspect.getsource and JIT compilers find the code.
        linecache.cache[_FILE] = (0, None, self._source, _FILE)
        self._step: Message = {}
        self._echoes: list[tuple[int, int]] = []
        self._thread_errors: list[BaseException] = []
        self._threads = set(threading.enumerate())
        self._loop: Any = None
        if sys.displayhook is sys.__displayhook__:
            sys.displayhook = self._display
        threading.excepthook = self._thread_failed

    def compile(self, step: Message) -> CodeType | Exception:
        above = len(self._source)
        self._source += [f"{line}\n" for line in step["source"].split("\n")]
        self._file_lines += step["lines"]
        try:
            code = self._compiled("\n" * above + step["source"] + "\n")
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            if step["may_raise"] and isinstance(error, SyntaxError):
                return error
            message = getattr(error, "msg", None) or str(error) or "nested too deeply"
            raise _InvalidStepError(
                {"step": step["index"], "class": type(error).__name__, "message": message}
            ) from None
        self._flags |= code.co_flags & _FUTURE_FLAGS & ~inspect.CO_NESTED
        return code

    def _compiled(self, source: str) -> CodeType:
        try:
            code: CodeType = compile(source, _FILE, "single", self._flags, True)
        except SyntaxError:
            # As text, this mode takes only one statement. Going through a tree is slower, so it comes second.
            tree: Any = compile(source, "<step>", "exec", self._flags | ast.PyCF_ONLY_AST, True)
            code = compile(ast.Interactive(tree.body), _FILE, "single", self._flags, True)
        return code

    def run(self, step: Message, code: CodeType | Exception) -> Message:
        self._step, self._echoes = step, []
        result: Message = {"step": step["index"]}
        try:
            if isinstance(code, Exception):
                raise code
            pending = eval(code, self._namespace)
            if code.co_flags & inspect.CO_COROUTINE:
                self._await(pending)
        except BaseException as error:
            result["error"] = self._described(error)
            result["uncompiled"] = isinstance(code, Exception)
            unemulated.note_failure(error, step["source"])
        else:
            if self._thread_errors:
                result["error"] = self._described(self._thread_errors.pop(0), "in a thread: ")
        return {**result, "end": self._capture.position(), "echoes": self._echoes, **unemulated.report()}

    def wait_for_threads(self) -> Message:
        deadline = time.monotonic() + _THREAD_GRACE_SECONDS
        for thread in set(threading.enumerate()) - self._threads:
            if not thread.daemon:
                thread.join(max(deadline - time.monotonic(), 0))
        return {"late": self._described(self._thread_errors[0], "in a thread: ")} if self._thread_errors else {}

    def _await(self, coroutine: Any) -> None:
        import asyncio

        if self._loop is None:
            self._loop = asyncio.new_event_loop()
        self._loop.run_until_complete(coroutine)

    def _display(self, value: object) -> None:
        if value is None:
            return
        builtins._ = value  # type: ignore[attr-defined]
        # A repr can be slow or broken, which matters only where the example shows it.
        if not self._step["echo"] or len(self._echoes) >= _MOST_ECHOES:
            return
        try:
            text = repr(value)
        except Exception:
            if self._step["checked"]:
                raise
            return
        start = self._capture.position()
        self._capture.write(text + "\n")
        self._echoes.append((start, self._capture.position()))

    def _thread_failed(self, arguments: threading.ExceptHookArgs) -> None:
        if arguments.exc_value and not isinstance(arguments.exc_value, SystemExit):
            self._thread_errors.append(arguments.exc_value)

    def _described(self, error: BaseException, where: str = "") -> Message:
        def in_file(match: re.Match[str]) -> str:
            return f'File "{self._path}", line {self._file_lines[min(int(match[1]), len(self._file_lines)) - 1]}'

        described = describe(error)
        described["traceback"] = re.sub(rf'File "{_FILE}", line (\d+)', in_file, described["traceback"])
        return {**described, "where": where}


def _limit_memory(mebibytes: int) -> None:
    """Allows that much on top of what the imports took."""
    import resource

    with open("/proc/self/statm") as sizes:
        used = int(sizes.read().split()[5]) * os.sysconf("SC_PAGE_SIZE")
    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    limit = used + (mebibytes << 20)
    resource.setrlimit(resource.RLIMIT_DATA, (limit if hard == resource.RLIM_INFINITY else min(limit, hard), hard))
