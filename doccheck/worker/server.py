"""The worker's main loop. Any worker can import, fork a copy of itself, or run examples."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from typing import TYPE_CHECKING

from .. import frameworks
from . import (
    Message,
    definitions,
    imports,
    introspection,
    machine,
    measuring,
    randomness,
    rank,
    scratch,
    system,
)
from .channel import Channel, MarkedOutput
from .debugger import Debugger
from .definitions import cleaned_up
from .errors import describe
from .steps import run_example

if TYPE_CHECKING:
    from .observing import Observer

_NO_REPLY: Message = {}
# The reply to these also says whether the worker has started a process, and what it has observed.
_FINAL_REQUESTS = ("example", "freeze", "docs", "look_up", "machine", *machine.QUESTIONS)


def main() -> None:
    channel = Channel(os.dup(0), os.dup(1))
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    os.close(nothing)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")  # type: ignore[union-attr]
    sys.argv[:] = [""]
    definitions.fork_by_default()
    _Server(channel).serve()


class _Server:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._capture: MarkedOutput | None = None
        self._exit_codes: dict[int, int] = {}
        self._descriptor_count = 0
        self._loader = imports.Loader()
        self._until_frozen = ExitStack()
        self._observer: Observer | None = None

    def serve(self) -> None:
        handlers: dict[str, Callable[[Message], Message | None]] = {
            "enter": self._enter,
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
            "exit_code": self._exit_code,
            "rank": rank.enter,
            "example": self._example,
            "machine": machine.examine,
            **machine.QUESTIONS,
            "look_up": self._look_up,
            "docs": self._read_docs,
        }
        while True:
            request = self._channel.receive()
            try:
                reply = handlers[request["do"]](request)
            except BaseException as error:
                reply = {"error": describe(error)}
            if request["do"] in _FINAL_REQUESTS:
                reply = {**(reply or {}), "childless": not system.may_have_children()}
                if self._observer:
                    reply["observed"] = self._observer.report(of_example=request["do"] == "example")
            if request["do"] != "enter" and reply is not _NO_REPLY:
                self._channel.send(reply or {})

    def _enter(self, request: Message) -> None:
        """The first request of every worker, whether it is a fork or a new interpreter."""
        if self._capture:
            self._capture.close()
            randomness.after_fork(for_example=not request["warm"])
        elif request["warm"]:
            randomness.watch()
        self._capture = MarkedOutput(request["stdout"], request["stderr"], request["mark"])
        scratch.enter(request)
        system.adopt_orphans()
        if self._observer:
            self._observer.after_fork()
        elif request["observe"]:
            from .observing import Observer

            self._observer = Observer(request["observe"])
        if request["warm"]:
            self._descriptor_count = len(os.listdir("/proc/self/fd"))
            self._until_frozen.enter_context(scratch.watching())

    def _freeze(self, request: Message) -> Message:
        """Gets ready to serve as a warm process, and names what a fork would share or lose."""
        self._until_frozen.close()
        measuring.save()
        self._channel.accept_descriptors()
        system.settle_memory()
        randomness.before_forks()
        self._exit_codes.update(system.reap())
        threads = system.needed_threads()
        found = {
            f"a thread ({', '.join(threads)})": threads,
            "an open file": len(os.listdir("/proc/self/fd")) > self._descriptor_count,
            "a child process": system.has_child(),
            "shared memory": system.has_shared_memory(),
            "another working folder": scratch.has_moved(),
        }
        obstacles = [what for what, is_present in found.items() if is_present]
        return {
            "obstacles": obstacles + frameworks.fork_obstacles(),
            "asked_for_folder": scratch.was_asked_for(),
            "modules": list(sys.modules),
        }

    def _fork(self, request: Message) -> Message:
        [descriptor] = self._channel.descriptors
        os.set_inheritable(descriptor, False)
        self._exit_codes.update(system.reap())
        pid = os.fork()
        if pid:
            os.close(descriptor)
            self._exit_codes.pop(pid, None)
            return {"pid": pid}
        os.setsid()
        self._channel.close()
        self._channel = Channel(descriptor, descriptor)
        return _NO_REPLY

    def _exit_code(self, request: Message) -> Message:
        self._exit_codes.update(system.reap())
        return {"code": self._exit_codes.get(request["pid"])}

    def _look_up(self, request: Message) -> Message:
        from .lookup import look_up  # Only `check` needs it.

        return look_up(request, self._loader)

    def _read_docs(self, request: Message) -> Message:
        return introspection.read_docs(self._loader.module, request["targets"])

    def _example(self, request: Message) -> Message:
        assert self._capture
        if request.get("rank"):
            rank.enter(request["rank"])
        debugger = Debugger(self._channel) if request["debug"] else None
        module = self._loader.module if request["sees_module"] else None
        with cleaned_up(module) if request["shared"] else nullcontext():
            ending = run_example(request, module, self._channel, self._capture, debugger)
        return {**ending, "reusable": request["shared"] and not system.surely_has_children()}
