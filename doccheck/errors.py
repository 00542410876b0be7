"""The one exception that users are meant to see."""

from collections.abc import Iterable


class UsageError(Exception):
    """A bad flag, setting or path. The command line prints the message and exits 2."""


class NoSuchPathError(UsageError):
    """A PATH argument names no file, folder or module."""

    def __init__(self, path: str, hint: str = "") -> None:
        super().__init__(f"{path}: no such file, folder or module{hint}")
        self.path = path


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` most likely is a misspelling of.

    Example:
        >>> nearest("timeuot", ["timeout", "setup"])
        'timeout'
    """
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    found = difflib.get_close_matches(word.lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[found[0]] if found else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A tail for an error message, or nothing when no choice is close."""
    found = nearest(word, choices)
    return f"; did you mean '{found}'?" if found else ""
