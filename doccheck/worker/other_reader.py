"""Importing this module makes a worker look like somebody else's process, on another day.

A rewrite is confirmed in such a worker: output that changes there is not fit for documentation.
"""

import datetime
import gc
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from .origins import NO_FILE, PROJECT, LikeBuiltin, origin_of

# Year, month, weekday and time of day all differ. The clock goes back rather than forward, so that
# no library takes the files in its cache for expired.
_EARLIER = datetime.timedelta(days=402, hours=5, minutes=7, seconds=11)
_PASS_ON_A_LOOKUP = (
    "os",
    "collections.abc",
    "_collections_abc",
    "posixpath",
    "ntpath",
    __name__,
    LikeBuiltin.__module__,
)
_hidden = set(os.environ.pop("DOCCHECK_HIDDEN_VARIABLES", "").split())


class _Environment(os._Environ):  # type: ignore[type-arg]
    """Hides this user's variables from the examples and the project's code.

    Installed packages and child processes still see them, since they may need them to work at all.
    """

    def __getitem__(self, name: str) -> Any:
        if name in _hidden and _is_asked_by_project():
            raise KeyError(name)
        return super().__getitem__(name)

    def __setitem__(self, name: str, value: str) -> None:
        _hidden.discard(name)
        super().__setitem__(name, value)

    def __iter__(self) -> Iterator[str]:
        hidden = _hidden if _is_asked_by_project() else ()
        return iter([name for name in super().__iter__() if name not in hidden])


def _is_asked_by_project() -> bool:
    """Whether the innermost caller that does not just pass the lookup on is the project's code."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in _PASS_ON_A_LOOKUP:
        frame = frame.f_back
    file = frame.f_code.co_filename
    return origin_of(file) in (PROJECT, NO_FILE) and file != "<string>"


def _turn_back_the_clock() -> None:
    real, seconds = dict(vars(time)), int(_EARLIER.total_seconds())

    def now() -> Any:
        return real["time"]() - seconds

    clocks: dict[str, Callable[..., Any]] = {
        "time": now,
        "time_ns": lambda: real["time_ns"]() - seconds * 10**9,
        "gmtime": lambda at=None: real["gmtime"](now() if at is None else at),
        "localtime": lambda at=None: real["localtime"](now() if at is None else at),
        "strftime": lambda form, at=None: real["strftime"](form, at or time.localtime()),
    }
    vars(time).update({name: LikeBuiltin(clock) for name, clock in clocks.items()})
    # The class is written in C and cannot be assigned to, and a subclass would show in reprs.
    methods = gc.get_referents(vars(datetime.datetime))[0]
    _replaced.append(dict(methods))
    methods["now"] = classmethod(lambda cls, tz=None: cls.fromtimestamp(now(), tz))
    methods["utcnow"] = classmethod(lambda cls: cls.utcfromtimestamp(now()))


_replaced: list[object] = []  # The interpreter's cache of methods may still point to these.
os.environ.__class__ = _Environment
_turn_back_the_clock()
