"""Keeps what belongs to this machine, this user and this moment out of the documentation."""

import os
import platform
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
from doccheck.model import Example, Outcome

# A shorter value, such as "1" or "true", turns up in output by chance.
_SHORTEST_VALUE, _SHORTEST_PART = 6, 20
# Of a variable with such a name, even a part of the value is kept private.
_SECRET_NAME = re.compile(r"(?:^|_)(?:\w*KEY|TOKEN|SECRET|PASS(?:WORD|WD)?|CREDENTIALS?)(?:_|$)")
_WORD = re.compile(r"[\w.+/=-]{6,}")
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
        self._secret_parts = {
            part: name
            for value, name in self._variables.items()
            if _SECRET_NAME.search(name) and not os.path.exists(value)
            for part in _parts_of(value)
        }
        self._folders = (settings.root, Path(os.path.expanduser("~")))
        described = {
            **{value: f"the value of ${name}" for value, name in self._variables.items()},
            **dict.fromkeys(map(str, self._folders), "a path of this machine"),
            settings.root.name: "the name of this checkout",
            **dict.fromkeys(_versions(), "this machine's version of Python or of its system"),
            # C code, such as that of a database, reads a clock that cannot be turned back.
            **{str(datetime.now(zone).date()): "today's date" for zone in (None, timezone.utc)},
        }
        self._described = {
            value: what for value, what in described.items() if len(value) >= _SHORTEST_VALUE
        }

    def first_in(self, text: str, example: Example) -> str:
        """Describes, without repeating it, a private value in `text` that the example lacked."""
        found = [(value, what) for value, what in self._described.items() if value in text]
        host = socket.gethostname()
        if re.search(rf"(?<![\w-]){re.escape(host)}(?![\w-])", text):
            found.append((host, "the name of this machine"))
        user = _user_name()
        if user and re.search(rf"""(?:^|['"]){re.escape(user)}(?:$|['"])""", text):
            found.append((user, "the name of this user"))
        for word in _WORD.findall(text) if self._secret_parts else ():
            found += [(word, f"a part of ${name}") for name in self._secrets_in(word)]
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

        def without_secret(word: re.Match[str]) -> str:
            names = self._secrets_in(word[0])
            return f"${names[0]}" if names and not _holds(example, word[0]) else word[0]

        return _WORD.sub(without_secret, text)

    def _secrets_in(self, word: str) -> list[str]:
        return [self._secret_parts[part] for part in _parts_of(word) if part in self._secret_parts]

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


def _parts_of(text: str) -> list[str]:
    """Each run of six characters, in lower case. Those without a letter turn up in any number."""
    parts = (text[at : at + _SHORTEST_VALUE] for at in range(len(text) - _SHORTEST_VALUE + 1))
    return [part.lower() for part in parts if any(map(str.isalpha, part))]


def _versions() -> list[str]:
    as_fields = "minor={}, micro={}".format(*sys.version_info[1:3])
    as_tuple = str(sys.version_info[:3]).rstrip(")")
    return [platform.python_version(), as_fields, as_tuple, platform.release(), platform.version()]


def _user_name() -> str:
    """The name of the account, which no variable changes."""
    with suppress(OSError, KeyError, NotImplementedError):
        return Path.home().owner()
    return ""


def _holds(example: Example | None, value: str) -> bool:
    if example is None or example.docstring is None:
        return False
    return value in example.docstring.text or value in example.module.name
