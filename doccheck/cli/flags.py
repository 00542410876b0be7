"""The flags that several commands share.

A flag that is named like a setting overrides it, so its default is None.
"""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, NoReturn

from doccheck.config.presets import PRESETS
from doccheck.errors import UsageError, did_you_mean

SWITCH: dict[str, Any] = {"action": "store_true", "default": None}
# A flag of this kind can be repeated, and takes names with commas between.
NAMES: dict[str, Any] = {
    "action": "extend",
    "type": lambda text: [name.strip() for name in text.split(",") if name],
}


class Parser(argparse.ArgumentParser):
    """Raises UsageError where argparse would print its usage and exit."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        arguments, unknown = self.parse_known_intermixed_args(words)
        flag = next((word.partition("=")[0] for word in unknown if word.startswith("-")), None)
        if flag:
            hint = did_you_mean(flag, self._option_string_actions)
            raise UsageError(f"unknown flag {flag}{hint}")
        if unknown:
            self.error(f"unexpected argument {unknown[0]}")
        return arguments


def refuse_together(
    arguments: argparse.Namespace, flags: Sequence[str], others: Sequence[str]
) -> None:
    """Raises UsageError if one of the `flags` is given with one of the `others`."""
    for flag, other in product(flags, others):
        if getattr(arguments, flag) and getattr(arguments, other):
            raise UsageError(f"--{flag} does not go with --{other}".replace("_", "-"))


def add_stdin(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--stdin-filename", metavar="PATH", help="read standard input (the PATH -) as this file"
    )


def add_settings(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings")
    group.add_argument(
        "--config", metavar="FILE", help="read this file instead of the nearest pyproject.toml"
    )
    group.add_argument(
        "--preset",
        **NAMES,
        metavar="NAME",
        help=f"{', '.join(PRESETS)}, or a plug-in's; repeatable",
    )
    group.add_argument("--no-cache", **SWITCH, help="neither read nor write .doccheck_cache")


def add_paths(parser: argparse.ArgumentParser) -> None:
    """What to check, and by which settings."""
    parser.add_argument(
        "paths", nargs="*", default=["."], metavar="PATH", help="file, folder, module or example id"
    )
    parser.add_argument(
        "--exclude",
        action="append",
        metavar="PATTERN",
        help="leave out what this gitignore pattern matches",
    )
    parser.add_argument("--allow-empty", **SWITCH, help="exit 0 when no example is found")
    add_settings(parser)


def add_json(parser: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write a JSON report")


def add_output(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("output")
    group.add_argument(
        "--output-format", metavar="FORMAT", help="full, concise, json, github, junit or sarif"
    )
    add_json(group)
    group.add_argument("--html", type=Path, metavar="FILE", help="also write an HTML report")
    group.add_argument(
        "--summary", type=Path, metavar="FILE", help="append a Markdown job summary to this file"
    )
    group.add_argument("-v", "--verbose", action="store_true", help="show every result")


def add_baseline(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--baseline", metavar="FILE", help="fail only on findings that this file does not hold"
    )
    parser.add_argument(
        "--write-baseline", action="store_true", help="accept today's findings into that file"
    )


def add_selection(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("selection")
    group.add_argument(
        "-k", dest="keywords", metavar="EXPR", help="parts of ids or paths, with and, or, not"
    )
    group.add_argument(
        "--since", metavar="REF", help="only what a change since a git ref can affect"
    )
    group.add_argument("--shard", metavar="K/N", help="only the Kth of N equal shares")
    group.add_argument(
        "--import-docs", **SWITCH, help="import modules to get templated and compiled docstrings"
    )
    return group


def add_machine(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("running")
    group.add_argument(
        "--python", metavar="EXE", help="the interpreter or virtual environment to run examples in"
    )
    group.add_argument(
        "--use-venv", **SWITCH, help="without --python, use the project's .venv if there is one"
    )
    group.add_argument(
        "--device", metavar="DEVICE", help="auto, cpu (skip GPU examples) or gpu (insist on a GPU)"
    )
    group.add_argument(
        "--capability", **NAMES, metavar="NAME", help="count REQUIRES(env:NAME) as met"
    )
    group.add_argument(
        "--ranks",
        type=int,
        metavar="N",
        help="run REQUIRES(env:DISTRIBUTED) examples on N processes",
    )
    return group


def add_rules(parser: argparse.ArgumentParser) -> argparse._ArgumentGroup:
    group = parser.add_argument_group("rules")
    group.add_argument(
        "--select", **NAMES, metavar="RULES", help="only these rules; ALL for every one"
    )
    group.add_argument("--extend-select", **NAMES, metavar="RULES", help="these rules as well")
    group.add_argument("--ignore", **NAMES, metavar="RULES", help="not these rules")
    return group


def add_changes(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running less")
    group.add_argument(
        "--changed", action="store_true", help="reuse each pass for which nothing has changed"
    )
    group.add_argument(
        "--watch", action="store_true", help="as --changed, and again whenever a file is saved"
    )


def add_namespace(parser: argparse.ArgumentParser | argparse._ArgumentGroup) -> None:
    """The names that an example starts with."""
    parser.add_argument(
        "--setup", action="append", metavar="CODE", help="code that comes before each example"
    )
    parser.add_argument(
        "--namespace", metavar="KIND", help="module (see its globals) or empty (as if pasted)"
    )


def add_diff(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--diff", action="store_true", help="show the changes and write nothing")


def add_run(parser: argparse.ArgumentParser) -> None:
    """The flags of every command that runs examples."""
    add_paths(parser)
    selection = add_selection(parser)
    selection.add_argument(
        "--last-failed", action="store_true", help="only what failed last time, if anything did"
    )
    selection.add_argument(
        "-x", "--exit-first", action="store_true", help="stop at the first failure"
    )
    add_baseline(parser)
    parser.add_argument(
        "--durations", type=int, metavar="N", help="list the N slowest examples (0: all)"
    )
    group = add_machine(parser)
    add_namespace(group)
    group.add_argument(
        "--timeout", type=float, metavar="S", help="seconds that an example may take (default 60)"
    )
    group.add_argument(
        "-j", "--jobs", type=int, metavar="N", help="examples at once (default: one a core)"
    )
    group.add_argument(
        "--isolation", metavar="MODE", help="fork (default), spawn, or shared (long-lived workers)"
    )
    group.add_argument(
        "--memory-limit", type=int, metavar="MIB", help="memory that an example may allocate"
    )
    group.add_argument("--strict", **SWITCH, help="fail on unexpected output, and tell 1 from '1'")
    group.add_argument(
        "--emulate-gpu", **SWITCH, help="run one-GPU torch examples on a CPU stand-in"
    )
