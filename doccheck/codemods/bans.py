"""Looks dotted names up in the `banned-api` setting."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from doccheck.config.schema import Replacement

Bans = Mapping[str, str | Replacement]


def bans_on(name: str, bans: Iterable[str]) -> list[str]:
    """The bans that cover a name, from the widest to the narrowest."""
    return sorted((ban for ban in bans if f"{name}.".startswith(f"{ban}.")), key=len)


def replacement_of(name: str, bans: Bans) -> tuple[str, str] | None:
    """The replacement in the narrowest ban on a name, and the rest of the name.

    Example:
        >>> bans = {"old": Replacement("new"), "old.gone": "it has no successor"}
        >>> replacement_of("old.io.read", bans), replacement_of("old.gone", bans)
        (('new', '.io.read'), None)
    """
    for ban in bans_on(name, bans)[-1:]:
        if isinstance(entry := bans[ban], Replacement):
            return entry.replacement, name.removeprefix(ban)
    return None


def advice_for(ban: str, bans: Bans) -> str:
    entry = bans[ban]
    return (
        (entry.advice or f"use `{entry.replacement}`") if isinstance(entry, Replacement) else entry
    )
