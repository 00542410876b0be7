"""Decides whether an installed distribution meets a requirement such as `numpy>=2,<3`.

The examples' interpreter may not have the `packaging` library, so versions are ordered here.
"""

from __future__ import annotations

import operator
import platform
import re

_REQUIREMENT = re.compile(r"([\w.-]+)(?:\[[^]]*\])?\(?(.*?)\)?")
_CLAUSE = re.compile(r"(===?|[!~]=|[<>]=?)(.+)")
_VERSION = re.compile(
    r"v?(?:(\d+)!)?(\d+(?:\.\d+)*)(?:[-_.]?(a|b|c|rc)(?:lpha|eta)?[-_.]?(\d*))?"
    r"(?:[-_.]?post[-_.]?(\d*))?(?:[-_.]?dev[-_.]?(\d*))?(?:\+.*)?"
)
_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
}
_PHASES = {"a": 1, "b": 2, "c": 3, "rc": 3, None: 4}
# How the key of a plain release ends.
_FINAL = (4, 0, -1, float("inf"))


def is_installed(requirement: str) -> bool:
    """`python` stands for the interpreter. A requirement that cannot be read is not met."""
    from importlib import metadata

    parts = _REQUIREMENT.fullmatch("".join(requirement.split()))
    if not parts:
        return False
    try:
        version = platform.python_version() if parts[1] == "python" else metadata.version(parts[1])
    except metadata.PackageNotFoundError:
        return False
    return bool(version) and all(
        allows(clause, version) for clause in parts[2].split(",") if clause
    )


def allows(clause: str, version: str) -> bool:
    parts = _CLAUSE.fullmatch(clause)
    have, bound = _key(version), parts and _key(parts[2].removesuffix(".*"))
    if not (parts and have and bound):
        return False
    sign, written = parts[1], _numbers(parts[2])
    if sign == "~=":
        return have >= bound and _starts_with(version, written[:-1])
    if sign in ("==", "===", "!="):
        is_same = _starts_with(version, written) if clause.endswith(".*") else have == bound
        return is_same != (sign == "!=")
    # `<2` also rules out the releases that lead up to 2, and `>2` the corrections of it.
    if sign == "<" and have[:2] == bound[:2] and bound[2:] == _FINAL:
        return False
    if sign == ">" and have[:4] == bound[:4] and bound[4:] == _FINAL[2:]:
        return False
    return bool(_OPERATORS[sign](have, bound))


def _numbers(version: str) -> list[int]:
    found = _VERSION.match(version.lower())
    return [int(part) for part in found[2].split(".")] if found else []


def _starts_with(version: str, numbers: list[int]) -> bool:
    return (_numbers(version) + [0] * len(numbers))[: len(numbers)] == numbers


def _key(version: str) -> tuple[object, ...] | None:
    """Sorts by epoch, release, phase and its number, correction, and development build."""
    found = _VERSION.fullmatch(version.lower())
    if not found:
        return None
    epoch, _, phase, number, post, dev = found.groups()
    release = _numbers(version)
    while release[-1:] == [0]:
        release.pop()
    rank = 0 if phase is None and post is None and dev is not None else _PHASES[phase]
    ends = (-1 if post is None else int(post or 0), float("inf") if dev is None else int(dev or 0))
    return (int(epoch or 0), release, rank, int(number or 0), *ends)
