"""Writes the settings that would remove the causes of a report, ready to paste."""

from __future__ import annotations

import json
from collections.abc import Sequence

from doccheck.model import Cause, CauseKind, Status
from doccheck.report.causes import Group
from doccheck.report.terminal import Terminal

# Past this many for one cause, installing what is missing or a baseline serves better than a list of ids.
_MOST_SKIPS = 20
_REASONS_TO_SKIP = (CauseKind.MISSING_MODULE, CauseKind.NETWORK)


def settings_for(groups: Sequence[Group]) -> list[str]:
    """Lines of TOML. There are none for a single place, whose own hint says as much."""
    setups = [group for group in groups if group.cause.setup]
    splits, flags, marks = (
        [group for group in groups if group.cause.kind is kind]
        for kind in (CauseKind.EARLIER_EXAMPLE, CauseKind.FLAG, CauseKind.VARYING)
    )
    skips = [
        group
        for group in groups
        if group.cause.kind in _REASONS_TO_SKIP and len(_to_skip(group)) <= _MOST_SKIPS
    ]
    if (
        len(
            {
                place
                for group in (*setups, *splits, *flags, *marks, *skips)
                for place in group.places
            }
        )
        < 2
    ):
        return []
    reasons = {name: _reason(group.cause) for group in skips for name in _to_skip(group)}
    return [
        "[tool.doccheck]",
        *(f'split = "docstring"  # {group.count}' for group in splits),
        *_list("setup", [(group.cause.setup, _remark(group)) for group in setups]),
        *_list("flags", [(group.cause.subject, group.count) for group in flags]),
        *(
            f'markers.{_quoted(group.cause.subject)} = "IGNORE_WANT"  # {group.count}'
            for group in marks
        ),
        *(f"skip.{_quoted(name)} = {_quoted(reason)}" for name, reason in reasons.items()),
    ]


def show_settings(terminal: Terminal, groups: Sequence[Group]) -> None:
    if lines := settings_for(groups):
        terminal.line(
            ("To remove these causes, add this to your settings in pyproject.toml:", "bold")
        )
        terminal.line()
        for line in lines:
            terminal.line((line, "green"))
        terminal.line()


def _list(key: str, items: Sequence[tuple[str, str]]) -> list[str]:
    """A list whose items each have a comment."""
    return (
        [f"{key} = [", *(f"    {_quoted(item)},  # {comment}" for item, comment in items), "]"]
        if items
        else []
    )


def _to_skip(group: Group) -> list[str]:
    """The ids of its examples. A module that cannot be imported stands for all of its own."""
    names = (
        one.module if failure.status is Status.ERROR else one.id for one, failure in group.failures
    )
    return sorted(set(names))


def _reason(cause: Cause) -> str:
    if cause.kind is CauseKind.NETWORK:
        return "needs the network"
    return f"needs {cause.subject or 'a module that is not installed'}"


def _remark(group: Group) -> str:
    if group.cause.kind is not CauseKind.UNSEEDED:
        return group.count
    if group.cause.is_confirmed:
        return f"{group.count}; this seed gave the expected output in a trial"
    return f"{group.count}; use your tests' seed, or record new output with `run --update`"


def _quoted(text: str) -> str:
    """A JSON string is also a TOML string."""
    return json.dumps(text, ensure_ascii=False)
