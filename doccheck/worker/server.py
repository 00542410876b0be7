"""The worker's main loop. Any worker can import, fork a copy of itself, or run examples."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING

from .. import frameworks
from . import Message, definitions, imports, introspection, machine, measuring, process
from .channel import Channel, MarkedOutput
from .debugger import Debugger
from .errors import describe
from .steps import run_example

if TYPE_CHECKING:
    from .observing import Observer

_NO_REPLY: Message = {}  # A new fork does not answer the request that made it.
# The reply to these also says whether the worker has started a process, and what it has observed.
_FINAL_REQUESTS = ("example", "freeze", "docs", "look_up", *machine.QUESTIONS)


def main() -> None:
    channel = Channel()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")  # type: ignore[union-attr]
    sys.argv[:] = [""]
    definitions.fork_by_default()
    _Server(channel, channel.receive()).serve()


class _Server:
    """The first request of a new interpreter or a fork is for `_enter`, and gets no reply."""

    def __init__(self, channel: Channel, request: Message) -> None:
        self._channel = channel
        self._loader = imports.Loader()
        self._observer: Observer | None = None
        if request["warm"]:
            channel.accept_sockets()
            self._warm = process.WarmProcess()
        self._enter(request)

    def serve(self) -> None:
        handlers: dict[str, Callable[[Message], Message | None]] = {
            "begin_measuring": measuring.begin,
            "measure": measuring.start,
            "save_measured": lambda request: measuring.save(),
            "combine_measured": measuring.combine,
            "setup": self._loader.prepare,
            "emulate": lambda request: frameworks.emulate_gpu(),
            "import": self._loader.load,
            "preload": lambda request: imports.preload(request["modules"]),
            "freeze": self._freeze,
            "fork": self._fork,
            "exit_code": lambda request: {"code": self._warm.exit_code(request["pid"])},
            "example": self._example,
            "look_up": self._look_up,
            "docs": lambda request: introspection.read_docs(
                self._loader.module, request["targets"]
            ),
            **machine.QUESTIONS,
        }
        while True:
            request = self._channel.receive()
            try:
                reply = handlers[request["do"]](request)
            except BaseException as error:
                reply = {"error": describe(error)}
            if request["do"] in _FINAL_REQUESTS:
                is_childless = self._adopts_orphans and not process.has_child()
                reply = {**(reply or {}), "childless": is_childless}
                if self._observer:
                    reply["observed"] = self._observer.report(of_example=request["do"] == "example")
            if reply is not _NO_REPLY:
                self._channel.send(reply or {})

    def _enter(self, request: Message) -> None:
        """Gives a new interpreter or a fork its own output and folders."""
        self._capture = MarkedOutput(request["stdout"], request["stderr"], request["mark"])
        process.enter_folders(request["work"], request["temporary"], request["variables"])
        self._adopts_orphans = process.adopt_orphans()
        if self._observer:
            self._observer.after_fork()
        elif request["observe"]:
            from .observing import Observer

            self._observer = Observer(request["observe"])
        if request["warm"]:
            self._warm.watch_imports()

    def _freeze(self, request: Message) -> Message:
        measuring.save()
        return self._warm.freeze()

    def _fork(self, request: Message) -> Message:
        if pid := self._warm.fork(self._channel):
            return {"pid": pid}
        self._capture.close()
        first_request = self._channel.receive()
        if not first_request["warm"]:
            self._warm.reseed()
        self._enter(first_request)
        return _NO_REPLY

    def _look_up(self, request: Message) -> Message:
        from .lookup import look_up  # Only `check` needs it.

        return look_up(request, self._loader)

    def _example(self, request: Message) -> Message:
        if request["rank"]:
            _enter_rank(request["rank"])
        debugger = Debugger(self._channel) if request["debug"] else None
        module = self._loader.module if request["sees_module"] else None
        with definitions.cleaned_up(module) if request["shared"] else nullcontext():
            ending = run_example(request, module, self._channel, self._capture, debugger)
        return {"reusable": request["shared"] and not process.has_child(), **ending}


def _enter_rank(rank: Message) -> None:
    """Moves to the folders that all ranks share. From now on SIGURG dumps the stack to a file."""
    process.enter_folders(rank["work"], rank["temporary"], process.folder_variables)
    os.environ.update(rank["addresses"])
    if rank["gpu"] is not None:
        for ranks in frameworks.RANKS:
            ranks.select_gpu(rank["gpu"])
    if sys.platform != "win32":
        import faulthandler
        from signal import SIGURG

        # Unlike a handler in Python, this one also runs while the process waits in a collective.
        file = os.open(rank["stack"], os.O_WRONLY | os.O_CREAT, 0o600)
        faulthandler.register(SIGURG, file, all_threads=False)
