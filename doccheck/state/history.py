"""What earlier runs left behind: which examples failed, and which were slow."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from doccheck.config import Settings
from doccheck.model import Outcome, Status
from doccheck.state.cache import FOLDER, write_cache_file

_WORTH_REMEMBERING_SECONDS = 0.5


@dataclass
class History:
    failed: set[str] = field(default_factory=set)
    seconds: dict[str, float] = field(default_factory=dict)


def _file(settings: Settings) -> Path:
    return settings.root / FOLDER / "history.json"


def read_history(settings: Settings) -> History:
    if not settings.no_cache:
        with contextlib.suppress(
            OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError
        ):
            data = json.loads(_file(settings).read_bytes())
            return History(
                set(map(str, data["failed"])),
                {key: float(time) for key, time in data["seconds"].items()},
            )
    return History()


def add_to_history(outcomes: Collection[Outcome], settings: Settings) -> None:
    if settings.no_cache or not outcomes:
        return
    history = read_history(settings)
    for outcome in (outcome for outcome in outcomes if outcome.status is not Status.SKIPPED):
        name = outcome.example.id
        (history.failed.add if outcome.status.is_bad else history.failed.discard)(name)
        if not outcome.cached:
            history.seconds[name] = round(outcome.seconds, 2)
    slow = {
        name: time for name, time in history.seconds.items() if time >= _WORTH_REMEMBERING_SECONDS
    }
    write_cache_file(
        _file(settings), json.dumps({"failed": sorted(history.failed), "seconds": slow}).encode()
    )
