"""The worker's main loop. Any worker can import, fork a copy of itself, or run one example."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from itertools import islice

from . import docs, emulation, imports, machine, memory, preload, randomness
from .channel import Capture, Channel, Message
from .errors import describe
from .steps import run_example


def main() -> None:
    channel = Channel(os.dup(0), os.dup(1))
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    os.close(nothing)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")  # type: ignore[union-attr]
    sys.argv[:] = [""]
    _Server(channel).serve()


class _Server:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._capture: Capture | None = None
        self._children: set[int] = set()
        self._exit_codes: dict[int, int] = {}
        self._module_count = 0
        self._descriptor_count = 0
        self._loader = imports.Loader()

    def serve(self) -> None:
        handlers: dict[str, Callable[[Message], Message | None]] = {
            "enter": self._enter,
            "setup": self._loader.prepare,
            "emulate": lambda request: emulation.install(),
            "import": self._loader.load,
            "preload": lambda request: preload.load_hidden(request["modules"]),
            "freeze": self._freeze,
            "fork": self._fork,
            "exit_code": self._exit_code,
            "example": self._example,
            "machine": machine.examine,
            "probe": machine.probe,
            "docs": lambda request: docs.read(self._loader.module, request["targets"]),
        }
        while True:
            request = self._channel.receive()
            try:
                reply = handlers[request["do"]](request)
            except BaseException as error:
                reply = {"error": describe(error)}
            if request["do"] != "enter" and reply is not _NO_REPLY:
                self._channel.send(reply or {})

    def _enter(self, request: Message) -> None:
        if self._capture:
            self._capture.close()
        self._capture = Capture(request["stdout"], request["stderr"])
        os.chdir(request["folder"])
        os.environ["PWD"] = request["folder"]
        self._module_count = len(sys.modules)
        if request["warm"]:
            self._descriptor_count = len(os.listdir("/proc/self/fd"))

    def _imported(self) -> list[str]:
        # Read only the new names: touching an old one would copy a page of the warm process's memory.
        return list(islice(reversed(sys.modules), max(len(sys.modules) - self._module_count, 0)))[::-1]

    def _freeze(self, request: Message) -> Message:
        """Gets ready to serve as a warm process, and says whether a fork of it would behave like the original."""
        memory.settle()
        randomness.remember()
        cuda = sys.modules.get("torch.cuda")
        shares_state = (
            len(os.listdir("/proc/self/task")) != 1
            or len(os.listdir("/proc/self/fd")) > self._descriptor_count
            or bool(os.listdir())
            or getattr(cuda, "_initialized", False)
        )
        return {"safe": not shares_state, "imported": self._imported(), "modules": list(sys.modules)}

    def _fork(self, request: Message) -> Message:
        descriptor = self._channel.receive_descriptor()
        self._reap()
        pid = os.fork()
        if pid:
            os.close(descriptor)
            self._children.add(pid)
            self._exit_codes.pop(pid, None)
            return {"pid": pid}
        os.setsid()
        self._channel.close()
        self._channel = Channel(descriptor, descriptor)
        self._children = set()
        randomness.renew()
        return _NO_REPLY

    def _reap(self) -> None:
        for pid in list(self._children):
            try:
                ended, status = os.waitpid(pid, os.WNOHANG)
            except ChildProcessError:
                ended, status = pid, 0
            if ended:
                self._children.remove(pid)
                self._exit_codes[pid] = os.waitstatus_to_exitcode(status)

    def _exit_code(self, request: Message) -> Message:
        self._reap()
        return {"code": self._exit_codes.get(request["pid"])}

    def _example(self, request: Message) -> Message:
        assert self._capture
        ending = run_example(request, self._loader.module, self._channel, self._capture)
        return {"done": True, "imported": self._imported(), **ending}


_NO_REPLY: Message = {}
