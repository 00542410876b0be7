"""Runs the statements of an example that has a top-level `await`, all on one event loop."""

from __future__ import annotations

import inspect
import types
from collections.abc import Generator
from contextvars import Context
from typing import Any

# These work only inside a running loop. Other statements stay outside, where `asyncio.run` works.
_NEED_RUNNING_LOOP = frozenset({"create_task", "get_running_loop"})


class EventLoop:
    """It is the current loop also between awaits, so a future that is made there belongs to it."""

    def __init__(self) -> None:
        import asyncio  # Most examples never need it, and it is slow to import.

        self._asyncio = asyncio
        self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)

    def run(self, code: types.CodeType, namespace: dict[str, Any], context: Context) -> None:
        async def main() -> None:
            await _in_context(context.run(eval, code, namespace), context)

        try:
            self._asyncio.get_event_loop()
        except RuntimeError:  # `asyncio.run` leaves no current loop behind.
            self._asyncio.set_event_loop(self._loop)
        if code.co_flags & inspect.CO_COROUTINE:
            self._loop.run_until_complete(main())
            return
        # The loop does not turn, so a new task starts at the next await, as it does in a function.
        is_inside = _NEED_RUNNING_LOOP.intersection(code.co_names)
        self._asyncio._set_running_loop(self._loop if is_inside else None)
        try:
            context.run(eval, code, namespace)
        finally:
            self._asyncio._set_running_loop(None)


@types.coroutine
def _in_context(coroutine: Any, context: Context) -> Generator[Any, Any, None]:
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
