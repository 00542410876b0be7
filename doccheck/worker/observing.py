"""For `--changed`: notes what the checked code uses. The controller looks up the state of each."""

from __future__ import annotations

import _lsprof
import dis
import inspect
import os
import re
import stat
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from types import CodeType, FrameType
from typing import Any, Optional

from . import Message, process
from .origins import (
    INSTALLED,
    NO_FILE,
    PROJECT,
    STANDARD,
    is_for_worker,
    is_library_import,
    origin_of,
    watch,
)

_Frame = Optional[FrameType]
_CHILD = "started a child process"
# The audit events after which an example may depend on something that cannot be seen from here.
_DOUBTS = {
    _CHILD: "os.exec os.fork os.forkpty os.posix_spawn os.spawn os.system os.startfile "
    "subprocess.Popen _winapi.CreateProcess",
    "used the network": "socket.connect socket.getaddrinfo socket.gethostbyname socket.sendto",
    "linked to a file": "os.link os.symlink",
}
_WRITING_EVENTS = "os.chmod os.chown os.remove os.rename os.rmdir os.truncate os.utime"
_DOCSTRING_NAMES = frozenset({"__doc__", "getdoc", "pydoc"})
# The standard library mostly copies docstrings about. These modules show them.
_SHOWING_DOCSTRINGS = tuple(os.sep + name for name in ("cmd.py", "doctest.py", "pydoc.py"))
# These facts about a file differ in each checkout, and so are not part of its state.
_UNRECORDED = re.compile(r"(st_|get)([amc]|birth)time(_ns)?|st_(blocks|dev|gid|ino|nlink|uid)")
_FILE_NAME = re.compile(r"[\w.-]*\.(?!py$)[A-Za-z]\w*$")
_LONGEST_PATH = 200
_NOT_FILES = ("/dev/fd", "/dev/null", "/dev/stderr", "/dev/stdout", "/dev/tty", "/proc", "/sys")
# These are taken before `Observer` or the checked code can replace them.
_getcwd, _stat = os.getcwd, os.stat


class Observer:
    """Starts at once and cannot be stopped.

    An input is a kind, a name and a detail, as `doccheck.changed.inputs` lists them, and the inode
    that was at its path: 0 if there was nothing, and None if that was not asked.
    """

    def __init__(self, request: Message) -> None:
        self._scratch = tuple(os.path.join(path, "") for path in (*request["scratch"], *_NOT_FILES))
        self._inputs: set[tuple[str, str, object, int | None]] = set()
        # Code that was imported, or that a compiler has read in place of running it.
        self._codes: list[CodeType] = []
        self._file_names: set[str] = set()
        self._doubt = ""
        self._reads_prose = self._whole_files = self._has_compiled_code = False
        self._has_loaded_library = self._has_excused_child = False
        self._libraries, self._children_work = _libraries(), _children_usage()
        # `.pth` files and `sitecustomize` have run already.
        for module in list(sys.modules.values()):
            self._note_path("file", None, getattr(module, "__file__", None))
        self._watch_events()
        self._watch_calls()
        sys.meta_path.insert(0, self)
        self._tracer = _Monitor() if hasattr(sys, "monitoring") else _Profiler()

    def after_fork(self) -> None:
        self._children_work = _children_usage()

    def report(self, *, of_example: bool) -> Message:
        """What was seen since the last report of this process, or of the one it was forked from."""
        try:
            self._note_codes(of_example)
            self._note_compiled_code()
        except Exception:
            self._doubt = "replaced a part of the standard library"
        inputs, self._inputs = self._inputs, set()
        return {
            "inputs": list(inputs),
            "doubt": self._doubt,
            "reads_prose": self._reads_prose,
            "whole_files": self._whole_files,
        }

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> None:
        """Notes where an import looks, because a new file there would be found first."""
        for folder in sys.path if path is None else path:
            if isinstance(folder, str) and self._origin_of(_absolute(folder)) == PROJECT:
                self._inputs.add(("module", _absolute(folder), name.rpartition(".")[2], None))

    def _origin_of(self, path: str) -> str:
        """What does not outlast the run counts as no file."""
        return NO_FILE if f"{path}{os.sep}".startswith(self._scratch) else origin_of(path)

    def _note_codes(self, of_example: bool) -> None:
        started, is_complete = self._tracer.take()
        codes, self._codes = self._codes, []
        self._whole_files |= not is_complete
        for code in (*codes, *started):
            file = code.co_filename
            origin, is_example = self._origin_of(file), file.startswith(("<example", "<setup"))
            is_function = bool(code.co_flags & inspect.CO_OPTIMIZED)
            if code.co_name == "<module>" and origin == INSTALLED:
                self._inputs.add(("file", file, "", None))
            elif code.co_name == "<module>" and origin == PROJECT:
                self._inputs.add(("code", file, 0, None))
                if _has_stale_bytecode(file):
                    self._doubt = self._doubt or "may have run stale bytecode"
            elif origin == PROJECT and is_function:
                self._inputs.add(("code", file, code.co_firstlineno, None))
            if origin == PROJECT or is_example:
                self._note_names(code, of_example and (is_example or is_function))
            elif is_function and (origin == INSTALLED or file.endswith(_SHOWING_DOCSTRINGS)):
                self._reads_prose = self._reads_prose or _reads_docstrings(code)

    def _note_names(self, code: CodeType, is_run_by_example: bool) -> None:
        """What the project's code does unseen shows in the names and the strings that it holds."""
        if _reads_docstrings(code) or (is_run_by_example and "help" in code.co_names):
            self._reads_prose = True
            self._whole_files |= is_run_by_example
        if any(map(_UNRECORDED.fullmatch, code.co_names)):
            self._doubt = self._doubt or "asked for a file's times, owner or links"
        for constant in code.co_consts:
            for text in constant if isinstance(constant, tuple) else [constant]:
                if isinstance(text, str) and len(text) < _LONGEST_PATH and _FILE_NAME.search(text):
                    self._file_names.add(text)

    def _note_compiled_code(self) -> None:
        """Compiled code loads libraries, starts processes and reads files without audit events."""
        if self._has_loaded_library:
            known, self._libraries = self._libraries, _libraries()
            for path in self._libraries - known:
                self._note_path("file", None, path)
        work, self._children_work = self._children_work, _children_usage()
        has_child = work != self._children_work or process.has_child()
        if has_child and not self._has_excused_child:
            self._doubt = self._doubt or _CHILD
        self._has_loaded_library = self._has_excused_child = False
        # Any file whose name the code spells out may have been handed to HDF5, Arrow or the like.
        while self._has_compiled_code and self._file_names:
            if os.path.isabs(text := self._file_names.pop()):
                self._note_path("file", None, text)
            self._inputs.add(("named", "", _FILE_NAME.findall(text)[0], None))

    def _note_path(self, kind: str, frame: _Frame, path: Any, detail: object = "") -> bool:
        """Returns whether the path counts: it outlasts the run, and the checked code asked."""
        # It may be a descriptor, or the call may be about to fail.
        with suppress(TypeError, ValueError, OSError):
            path = _absolute(os.fsdecode(path))
            origin = self._origin_of(os.path.normpath(path))
            if origin in (PROJECT, INSTALLED) and not is_for_worker(frame):
                self._inputs.add((kind, path, detail, _inode(path)))
                return True
        return False

    def _watch_events(self) -> None:
        handlers: dict[str, Callable[..., object]] = {
            "open": self._opened,
            "os.chdir": partial(self._note_path, "entry"),
            "os.listdir": partial(self._listed, False),
            "os.scandir": partial(self._listed, True),
            "os.mkdir": self._made_folder,
            "sqlite3.connect": self._connected,
            "exec": self._executed,
            "import": lambda frame, name, extension, *rest: self._loaded(frame, extension),
            "ctypes.dlopen": self._loaded,
            "object.__getattr__": self._inspected,
            **dict.fromkeys(_WRITING_EVENTS.split(), self._written),
        }
        for doubt, events in _DOUBTS.items():
            handlers.update(dict.fromkeys(events.split(), partial(self._doubted, doubt)))

        def hook(event: str, arguments: tuple[Any, ...]) -> None:
            if event in handlers:
                handlers[event](sys._getframe().f_back, *arguments)

        sys.addaudithook(hook)

    def _opened(self, frame: _Frame, path: object, mode: object, flags: int) -> None:
        caller = frame.f_back.f_code if frame and frame.f_back else None
        is_import = caller is not None and caller.co_name == "get_code"
        # A library that notes the stack while it is imported quotes the lines that import it.
        is_quote = caller is not None and caller.co_filename.endswith(
            ("linecache.py", "linecache>")
        )
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._written(frame, path)
        elif not (is_import or (is_quote and is_library_import(frame))):
            # What is done through a folder's descriptor shows only as a name, without the folder.
            if self._note_path("file", frame, path) and _is_folder(path):
                self._doubted("opened a folder by its descriptor", frame)
        elif isinstance(path, str) and path.endswith(".py") and self._origin_of(path) == PROJECT:
            # This also notes an import that does not compile, none of whose code is seen to run.
            self._inputs.add(("code", path, 0, None))

    def _written(self, frame: _Frame, path: object, target: object = None, *rest: object) -> None:
        """Reusing the pass would leave out the write, which may fail or be needed by others."""
        if not (_is_import_system(frame) or is_library_import(frame)):
            for changed in (path, target):
                if self._note_path("written", frame, changed):
                    self._doubt = self._doubt or "changed a file outside its working folder"

    def _made_folder(self, frame: _Frame, path: Any, *rest: object) -> None:
        if not _inode(path):
            self._written(frame, path)
        elif not _is_import_system(frame):
            self._note_path("entry", frame, path)

    def _listed(self, gives_entries: bool, frame: _Frame, path: object) -> None:
        module = str(frame.f_globals.get("__name__")) if frame else ""
        if module.startswith(("importlib.metadata", "importlib_metadata")):
            self._note_path("distributions", frame, path)
        elif not _is_import_system(frame):  # `find_spec` has noted where an import looks.
            self._note_path("folder", frame, "." if path is None else path, gives_entries)

    def _connected(self, frame: _Frame, database: object) -> None:
        if isinstance(database, str) and database.startswith("file:"):
            self._doubted("opened a database by its URI", frame)
        self._note_path("file", frame, database)

    def _executed(self, frame: _Frame, code: object) -> None:
        if isinstance(code, CodeType):
            self._codes.append(code)

    def _loaded(self, frame: _Frame, library: object) -> None:
        if library:
            self._has_loaded_library = True
            self._has_compiled_code |= self._origin_of(str(library)) != STANDARD
            self._note_path("file", None, library)

    def _inspected(self, frame: _Frame, function: Any, attribute: str) -> None:
        """A just-in-time compiler reads a function's code and never calls it."""
        reader = frame.f_globals.get("__name__") if frame else None
        # `inspect` reads only the signature.
        if attribute == "__code__" and reader not in ("inspect", __name__):
            self._codes.append(function.__code__)

    def _doubted(self, doubt: str, frame: _Frame, *arguments: object) -> None:
        # A child process that an installed package starts on import does not stop a pass from
        # being reused: many ask a compiler or `ldconfig` something.
        if is_library_import(frame):
            self._has_excused_child |= doubt == _CHILD
        elif not is_for_worker(frame):
            self._doubt = self._doubt or doubt

    def _watch_calls(self) -> None:
        """No audit event tells of a variable that is read, or of a question about a file."""
        watch(type(os.environ), "__getitem__", self._read_variable)
        watch(type(os.environ), "__iter__", self._listed_variables)
        for name in ("stat", "lstat", "access", "readlink"):
            wrapper = watch(os, name, self._asked_about)
            for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
                if wrapper.__wrapped__ in abilities:
                    abilities.add(wrapper)
        if sys.platform == "win32":  # There these do not go through `os.stat`.
            for name in ("exists", "isdir", "isfile"):
                watch(os.path, name, self._asked_about)

    def _asked_about(
        self, frame: _Frame, path: object = None, *rest: object, **more: object
    ) -> None:
        self._note_path("entry", frame, path)

    def _read_variable(self, frame: _Frame, environment: object, name: Any) -> None:
        counts = (
            isinstance(name, (str, bytes)) and os.fsdecode(name) not in process.folder_variables
        )
        if counts and not (is_for_worker(frame) or _is_listing(frame)):
            self._inputs.add(("variable", os.fsdecode(name), "", None))

    def _listed_variables(self, frame: _Frame, environment: object) -> None:
        if not is_for_worker(frame):
            self._inputs.add(("environment", "", is_library_import(frame), None))


class _Monitor:
    """Notices which functions run, from Python 3.12 on. Each reports only its first call."""

    def __init__(self) -> None:
        self._started: list[CodeType] = []
        self._monitoring = monitoring = vars(sys)["monitoring"]
        self._tool = next((tool for tool in (4, 3) if monitoring.get_tool(tool) is None), None)
        note, once, event = self._started.append, monitoring.DISABLE, monitoring.events.PY_START
        if self._tool is not None:
            monitoring.use_tool_id(self._tool, "doccheck")
            monitoring.register_callback(self._tool, event, lambda code, _: note(code) or once)
            monitoring.set_events(self._tool, event)

    def take(self) -> tuple[list[CodeType], bool]:
        """The code that has run since the last call, and whether that is surely all of it."""
        started = self._started[:]
        del self._started[: len(started)]
        return started, self._tool is not None and bool(self._monitoring.get_events(self._tool))


class _Profiler(_lsprof.Profiler):
    """The same for older Pythons. cProfile's core is written in C, and so beats `sys.settrace`."""

    def __init__(self) -> None:
        super().__init__(subcalls=False, builtins=False)
        self._in_threads: dict[int, CodeType] = {}
        self._threads: set[str] = set()
        self._has_missed = False
        self.enable()
        threading.setprofile(self._note_in_thread)

    def take(self) -> tuple[list[Any], bool]:
        # No profiler sees the calls into Python of a thread that compiled code has started.
        threads = set(os.listdir("/proc/self/task") if sys.platform == "linux" else ())
        has_missed = self._has_missed or len(threads - self._threads) > 1
        is_whole = sys.getprofile() is self and not has_missed
        self.disable()
        started = [*(entry.code for entry in self.getstats()), *self._in_threads.copy().values()]
        self.clear()
        self.enable()
        return started, is_whole

    def _note_in_thread(self, frame: FrameType, event: str, argument: object) -> None:
        self._threads.add(str(threading.get_native_id()))
        self._note(frame, event, argument)
        sys.setprofile(self._note)

    def _note(self, frame: FrameType, event: str, argument: object) -> None:
        self._in_threads[id(frame.f_code)] = frame.f_code

    def __call__(self, *event: object) -> None:
        """The checked code has replaced the profiler for a while, and then set it as a function."""
        self._has_missed = True
        sys.setprofile(None)


def _libraries() -> set[str]:
    """The files of the compiled code that is loaded."""
    names = (" ".join(name) for _, mode, _, _, _, *name in process.memory_map() if "x" in mode)
    return set(filter(os.path.isabs, names))


def _children_usage() -> object:
    """Changes whenever a child process has ended and been waited for."""
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_CHILDREN)


def _is_listing(frame: _Frame) -> bool:
    """Whether a mapping is asked for a key only because `items` or `copy` goes through all."""
    code = frame.f_code if frame else None
    return bool(
        code and code.co_name in ("__iter__", "copy") and origin_of(code.co_filename) == STANDARD
    )


def _absolute(path: str) -> str:
    """A `..` stays, because what it means depends on the links before it."""
    path = path if os.path.isabs(path) else os.path.join(_getcwd(), path)
    return path if ".." in path else os.path.normpath(path)


def _inode(path: Any) -> int:
    try:
        return _stat(path).st_ino
    except (OSError, ValueError):
        return 0


def _is_folder(path: Any) -> bool:
    with suppress(OSError, ValueError):
        return stat.S_ISDIR(_stat(path).st_mode)
    return False


def _is_import_system(frame: _Frame) -> bool:
    return frame is not None and "importlib._bootstrap" in frame.f_code.co_filename


def _reads_docstrings(code: CodeType) -> bool:
    if _DOCSTRING_NAMES.isdisjoint(code.co_names):
        return any(isinstance(text, str) and text == "__doc__" for text in code.co_consts)
    # Each module and class that has a docstring stores it under that name.
    loads = (step for step in dis.get_instructions(code) if step.opname.startswith("LOAD"))
    return any(isinstance(step.argval, str) and step.argval in _DOCSTRING_NAMES for step in loads)


def _has_stale_bytecode(file: str) -> bool:
    """Python compares whole seconds, so it misses an edit made just after it cached the file."""
    with suppress(OSError, ValueError, NotImplementedError):
        cached = _stat(sys.modules["_frozen_importlib_external"].cache_from_source(file)).st_mtime
        return int(edited := _stat(file).st_mtime) <= cached < edited
    return False
