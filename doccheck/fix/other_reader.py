"""Keeps what belongs to this machine, this user and this moment out of the documentation."""

from __future__ import annotations

import os
import re
import site
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

from doccheck.config import Settings
from doccheck.model import Example, Finding, Outcome

# A shorter value, such as "1" or "true", turns up in output by chance.
_SHORTEST_VALUE, _SHORTEST_PART = 6, 20
_ABSOLUTE_PATH = re.compile(r"(?<![\w./])(?:[A-Z]:)?(?:(?:/|\\+)[\w.@+-]+){2,}")
_FUTURE_IMPORTS = re.compile(r"(?:.*^from __future__ [^\n]*\n?)?", re.DOTALL | re.MULTILINE)


@contextmanager
def other_reader(settings: Settings, examples: Sequence[Example]) -> Iterator[Settings]:
    """Settings under which examples run as for somebody else, on another day.

    The variables in `env` and those that an example requires are the same for every reader. Each
    run has a working folder of its own anyway.
    """
    with tempfile.TemporaryDirectory(prefix="doccheck-home-", ignore_cleanup_errors=True) as home:
        # With the caches in reach, nothing has to be downloaded or compiled again.
        with suppress(OSError):
            if os.path.isdir(cache := os.path.expanduser("~/.cache")):
                os.symlink(cache, os.path.join(home, ".cache"))
        east = datetime.now(timezone(timedelta(hours=14)))
        env = {
            **dict.fromkeys(("HOME", "USERPROFILE"), home),
            **dict.fromkeys(("USER", "USERNAME", "LOGNAME"), "another-reader"),
            "PYTHONUSERBASE": site.getuserbase(),
            "PYTHONHASHSEED": "random",
            # These zones are 26 hours apart, so one of them has another date than ours.
            "TZ": "AAA-14" if east.date() != date.today() else "BBB+12",
            **settings.env,
        }
        requirements = " ".join(name for example in examples for name in example.requires)
        shared = {"PATH", *env, *re.findall(r"env:(\w+)", requirements)}
        env["DOCCHECK_HIDDEN_VARIABLES"] = " ".join(os.environ.keys() - shared)
        first_import = r"\g<0>" + "\nimport _doccheck.worker.other_reader\n"
        setup = _FUTURE_IMPORTS.sub(first_import, settings.setup, count=1)
        yield replace(settings, env=env, setup=setup)


class PrivateValues:
    """What a second run on this machine cannot tell from the output of any reader."""

    def __init__(self, settings: Settings) -> None:
        variables: dict[str, str] = {}
        for name in sorted(os.environ.keys() - settings.env.keys()):
            # A key of several lines may be shown with escapes, so its long words count too.
            words = (word for word in os.environ[name].split() if len(word) >= _SHORTEST_PART)
            variables |= dict.fromkeys((os.environ[name], *words), name)
        values = (value for value in variables if len(value) >= _SHORTEST_VALUE)
        self._variables = {value: variables[value] for value in sorted(values, key=len)[::-1]}
        self._folders = (settings.root, Path(os.path.expanduser("~")))
        described = {
            **{value: f"the value of ${name}" for value, name in self._variables.items()},
            **dict.fromkeys(map(str, self._folders), "a path of this machine"),
            settings.root.name: "the name of this checkout",
            sys.version: "this machine's build of Python",
        }
        self._described = {
            value: what for value, what in described.items() if len(value) >= _SHORTEST_VALUE
        }

    def first_in(self, text: str, example: Example) -> str:
        """Describes, without repeating it, a private value in `text` that the example lacked."""
        found = [(value, what) for value, what in self._described.items() if value in text]
        if re.search(rf"(?<![\w-]){re.escape(host := socket.gethostname())}(?![\w-])", text):
            found.append((host, "the name of this machine"))
        for path in map(Path, _ABSOLUTE_PATH.findall(text)):
            existing = next(filter(os.path.exists, (path, *path.parents)), Path())
            if len(existing.parts) > 2 or existing in self._folders:
                found.append((str(existing), "a path of this machine"))
        return next((what for value, what in found if not _holds(example, value)), "")

    def hidden(self, text: str, example: Example | None = None) -> str:
        """A text with the name of each variable in place of its value. Paths are no secret."""
        for value, name in self._variables.items():
            if value in text and not os.path.exists(value) and not _holds(example, value):
                text = text.replace(value, f"${name}")
        return text

    def hidden_in_finding(self, finding: Finding) -> Finding:
        return replace(finding, message=self.hidden(finding.message))

    def hidden_in_outcome(self, outcome: Outcome) -> Outcome:
        failures = []
        for failure in outcome.failures:
            texts = {
                field: self.hidden(text, outcome.example)
                for field in ("got", "traceback", "stderr", "hint", "reason")
                if (text := getattr(failure, field))
            }
            # A cause may quote the exception.
            cause = failure.cause if texts.get("reason", "") == failure.reason else None
            failures.append(replace(failure, cause=cause, **texts))  # type: ignore[arg-type]
        return outcome.with_failures(failures) if failures else outcome


def _holds(example: Example | None, value: str) -> bool:
    if example is None or example.docstring is None:
        return False
    return value in example.docstring.text or value in example.module.name
