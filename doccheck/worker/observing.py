"""For `--changed`: notes what the checked code depends on. The controller looks up the state of each such input."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, update_wrapper
from types import CodeType, FrameType
from typing import Any

from . import children, memory, scratch, tracing
from .channel import Message
from .origins import INSTALLED, PROJECT, Origins

_CHILD, _NETWORK = "started a child process", "used the network"
# The audit events after which an example may depend on something that cannot be seen from here.
_DOUBTS = {
    **dict.fromkeys(
        ("os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.system"), _CHILD
    ),
    **dict.fromkeys(("os.startfile", "subprocess.Popen", "_winapi.CreateProcess"), _CHILD),
    **dict.fromkeys(
        ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"), _NETWORK
    ),
    **dict.fromkeys(("os.link", "os.symlink"), "linked to a file"),
}
_READING_DOCSTRINGS = frozenset({"__doc__", "getdoc", "help", "pydoc"})
_NOT_FILES = ("/dev/fd", "/proc", "/sys")
_getcwd, _stat = os.getcwd, os.stat


class Observer:
    """Starts at once and cannot be stopped. An input is a kind, a name and a detail; see `doccheck.state.inputs`."""

    def __init__(self, request: Message) -> None:
        self._origins = Origins(request["checked"], [*request["scratch"], *_NOT_FILES])
        self._inputs: set[tuple[str, str, object]] = set()
        self._codes: list[
            CodeType
        ] = []  # What was imported, or read by a compiler in place of being run.
        self._doubt = ""
        self._has_loaded_library = self._has_excused_child = False
        self._libraries, self._children_work = memory.libraries(), children.work_done()
        for module in list(
            sys.modules.values()
        ):  # `.pth` files and `sitecustomize` have run already.
            self._note_path("file", getattr(module, "__file__", None), None)
        self._watch_events()
        self._watch_environment()
        self._watch_entries()
        sys.meta_path.insert(0, self)
        self._tracer = tracing.start()

    def after_fork(self) -> None:
        self._children_work = children.work_done()

    def report(self, *, of_example: bool) -> Message:
        """What has been seen since the last report of this process, or of the one that it was forked from."""
        try:
            return self._report(of_example=of_example)
        except Exception:
            self._doubt = "replaced a part of the standard library"
            return {"inputs": [], "doubt": self._doubt, "whole_files": True}

    def _report(self, *, of_example: bool) -> Message:
        started, codes, self._codes = self._tracer.take(), self._codes, []
        for code in (*codes, *(started or ())):
            self._note_code(code)
        if self._has_loaded_library:
            known, self._libraries = self._libraries, memory.libraries()
            for path in self._libraries - known:
                self._note_path("file", path, None)
        work, self._children_work = self._children_work, children.work_done()
        # Compiled code and multiprocessing can start a process without an audit event.
        if (
            work != self._children_work or children.surely_has_any()
        ) and not self._has_excused_child:
            self._doubt = self._doubt or _CHILD
        whole_files = started is None or (of_example and any(map(self._reads_docstrings, started)))
        inputs, self._inputs = self._inputs, set()
        self._has_loaded_library = self._has_excused_child = False
        return {"inputs": list(inputs), "doubt": self._doubt, "whole_files": whole_files}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> None:
        """Notes where an import looks, because a new file there would be found in place of the present one."""
        for folder in sys.path if path is None else path:
            if isinstance(folder, str) and self._origins[_absolute(folder)] == PROJECT:
                self._inputs.add(("module", _absolute(folder), name.rpartition(".")[2]))

    def _note_code(self, code: CodeType) -> None:
        file, origin = code.co_filename, self._origins[code.co_filename]
        if code.co_name != "<module>":
            # Lambdas and class bodies belong to the function or module around them, which has run too.
            if (
                origin == PROJECT
                and code.co_flags & inspect.CO_OPTIMIZED
                and not code.co_name.startswith("<")
            ):
                self._inputs.add(("code", file, code.co_firstlineno))
        elif origin == INSTALLED:
            self._inputs.add(("file", file, ""))
        elif origin == PROJECT:
            self._inputs.add(("code", file, 0))
            self._doubt = self._doubt or (
                "may have run stale bytecode" if _has_stale_bytecode(file) else ""
            )

    def _reads_docstrings(self, code: CodeType) -> bool:
        """Whether it is the example's own code or a function of the project, and names a way to a docstring."""
        is_function = self._origins[code.co_filename] == PROJECT and bool(
            code.co_flags & inspect.CO_OPTIMIZED
        )
        is_ours = is_function or code.co_filename.startswith("<example")
        return is_ours and not _READING_DOCSTRINGS.isdisjoint(code.co_names)

    def _note_path(self, kind: str, path: Any, frame: FrameType | None) -> None:
        with suppress(
            TypeError, ValueError, OSError
        ):  # It is a descriptor, or the call is about to fail.
            path = _absolute(os.fsdecode(path))
            if self._origins[path] in (PROJECT, INSTALLED) and not self._origins.is_for_worker(
                frame
            ):
                self._inputs.add((kind, path, ""))

    def _watch_events(self) -> None:
        handlers: dict[str, Callable[..., None]] = {
            "open": self._opened,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "sqlite3.connect": self._connected,
            "exec": self._executed,
            "import": self._imported,
            "ctypes.dlopen": self._loaded,
            "object.__getattr__": self._inspected,
            **{event: partial(self._doubted, doubt) for event, doubt in _DOUBTS.items()},
        }

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                handlers[event](sys._getframe().f_back, *arguments)

        sys.addaudithook(hook)

    def _opened(self, frame: FrameType | None, path: object, mode: object, flags: int) -> None:
        is_import = frame and frame.f_back and frame.f_back.f_code.co_name == "get_code"
        if not (is_import or flags & os.O_WRONLY):
            self._note_path("file", path, frame)
        elif (
            is_import
            and isinstance(path, str)
            and path.endswith(".py")
            and self._origins[path] == PROJECT
        ):
            self._inputs.add(
                ("code", path, 0)
            )  # It may not compile, and then none of its code is seen to run.

    def _listed(self, frame: FrameType | None, path: object) -> None:
        module = str(frame.f_globals.get("__name__")) if frame else ""
        if module.startswith(("importlib.metadata", "importlib_metadata")):
            self._note_path("distributions", path, frame)
        elif not module.endswith(
            ("_bootstrap_external", "_frozen_importlib_external")
        ):  # `find_spec` has seen it.
            self._note_path("folder", "." if path is None else path, frame)

    def _connected(self, frame: FrameType | None, database: object) -> None:
        if isinstance(database, str) and database.startswith("file:"):
            self._doubted("opened a database by its URI", frame)
        self._note_path("file", database, frame)

    def _executed(self, frame: FrameType | None, code: object) -> None:
        if isinstance(code, CodeType):
            self._codes.append(code)

    def _imported(
        self, frame: FrameType | None, name: str, extension: str | None, *search: object
    ) -> None:
        if extension:
            self._loaded(frame, extension)

    def _loaded(self, frame: FrameType | None, library: object) -> None:
        self._has_loaded_library = True
        self._note_path("file", library, None)

    def _inspected(self, frame: FrameType | None, function: Any, attribute: str) -> None:
        """Numba and torch.compile read a function's code and never call it. `inspect` reads only the signature."""
        if (
            attribute == "__code__"
            and frame
            and frame.f_globals.get("__name__") not in ("inspect", __name__)
        ):
            self._codes.append(function.__code__)

    def _doubted(self, doubt: str, frame: FrameType | None, *arguments: object) -> None:
        # What a library does on import counts as part of its version: many ask a compiler or `ldconfig` something.
        if self._origins.is_library_import(frame):
            self._has_excused_child = self._has_excused_child or doubt == _CHILD
        elif not self._origins.is_for_worker(frame):
            self._doubt = self._doubt or doubt

    def _watch_environment(self) -> None:
        environment: Any = type(os.environ)
        look_up, iterate = environment.__getitem__, environment.__iter__

        def get_variable(mapping: object, name: Any) -> object:
            counts = isinstance(name, (str, bytes)) and os.fsdecode(name) not in scratch.variables
            caller = sys._getframe().f_back
            if (
                counts
                and not self._origins.is_for_worker(caller)
                and not self._origins.is_listing(caller)
            ):
                self._inputs.add(("variable", os.fsdecode(name), ""))
            return look_up(mapping, name)

        def list_variables(mapping: object) -> object:
            if not self._origins.is_for_worker(sys._getframe().f_back):
                self._inputs.add(("environment", "", ""))
            return iterate(mapping)

        environment.__getitem__, environment.__iter__ = get_variable, list_variables

    def _watch_entries(self) -> None:
        """No audit event tells of a question whether a file exists."""

        def ask(function: Callable[..., object], *arguments: object, **options: object) -> object:
            self._note_path(
                "entry", arguments[0] if arguments else options.get("path"), sys._getframe().f_back
            )
            return function(*arguments, **options)

        # On Windows the functions of `os.path` do not go through `os.stat`.
        direct = [
            (os.path, name) for name in ("exists", "isdir", "isfile") if sys.platform == "win32"
        ]
        for holder, name in [(os, "stat"), (os, "lstat"), (os, "access"), *direct]:
            function = getattr(holder, name)
            setattr(
                holder, name, watched := update_wrapper(_Unbound(partial(ask, function)), function)
            )
            for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                abilities.update([watched] if function in abilities else [])


class _Unbound(partial[object]):
    """Like a built-in function, it does not turn into a method where a class keeps it."""

    def __get__(self, *holder: object) -> _Unbound:
        return self


def _absolute(path: str) -> str:
    return os.path.normpath(path if os.path.isabs(path) else os.path.join(_getcwd(), path))


def _has_stale_bytecode(file: str) -> bool:
    """Python compares times in whole seconds, so it misses an edit made in the second in which it cached the file."""
    with suppress(OSError, ValueError, NotImplementedError):
        cached = _stat(sys.modules["_frozen_importlib_external"].cache_from_source(file)).st_mtime
        return int(edited := _stat(file).st_mtime) <= cached < edited
    return False
