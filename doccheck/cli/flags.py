"""The commands with their flags, and the parser that reads them.

A flag that is named like a setting overrides it, so its default is None.
"""

import argparse
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from doccheck.config import PRESETS
from doccheck.errors import UsageError, did_you_mean


class Flag(NamedTuple):
    """`names` has spaces between, `options` are argparse's, and `heading` is that in the help."""

    names: str
    options: dict[str, Any]
    heading: str = ""


def _switch(names: str, help: str) -> Flag:
    return Flag(names, {"action": "store_true", "default": None, "help": help})


def _value(names: str, metavar: str, help: str, **options: Any) -> Flag:
    return Flag(names, {"metavar": metavar, "help": help, **options})


def _under(heading: str, *flags: Flag) -> list[Flag]:
    return [flag._replace(heading=heading) for flag in flags]


# A flag of this kind can be repeated, and takes names with commas between.
_NAMES = {
    "action": "extend",
    "type": lambda text: [name.strip() for name in text.split(",") if name],
}
_DIFF = _switch("--diff", "show the changes and write nothing")
_JSON = _value("--json", "FILE", "also write a JSON report", type=Path)
_STDIN = _value("--stdin-filename", "PATH", "read standard input (the PATH -) as this file")
_SETTINGS = _under(
    "settings",
    _value("--config", "FILE", "read this file instead of the nearest pyproject.toml"),
    _value("--preset", "NAME", f"{', '.join(PRESETS)}, or a plug-in's; repeatable", **_NAMES),
    _switch("--no-cache", "neither read nor write .doccheck_cache"),
)
_PATHS = [
    _value("paths", "PATH", "file, folder, module or example id", nargs="*", default=["."]),
    _value(
        "--exclude", "PATTERN", "leave out what this gitignore pattern matches", action="append"
    ),
    _switch("--allow-empty", "exit 0 when no example is found"),
    *_SETTINGS,
]
_OUTPUT = _under(
    "output",
    _value("--output-format", "FORMAT", "full, concise, json, github, junit or sarif"),
    _JSON,
    _value("--html", "FILE", "also write an HTML report", type=Path),
    _value("--summary", "FILE", "append a Markdown job summary to this file", type=Path),
    _switch("-v --verbose", "show every result"),
)
_BASELINE = [
    _value("--baseline", "FILE", "fail only on findings that this file does not hold"),
    _switch("--write-baseline", "accept today's findings into that file"),
]
_SELECTION = _under(
    "selection",
    _value("-k", "EXPR", "parts of ids or paths, with and, or, not", dest="keywords"),
    _value("--since", "REF", "only what a change since a git ref can affect"),
    _value("--shard", "K/N", "only the Kth of N equal shares"),
    _switch("--import-docs", "import modules to get templated and compiled docstrings"),
)
_MACHINE = _under(
    "running",
    _value("--python", "EXE", "the interpreter or virtual environment to run examples in"),
    _switch("--use-venv", "without --python, use the project's .venv if there is one"),
    _value("--device", "DEVICE", "auto, cpu (skip GPU examples) or gpu (insist on a GPU)"),
    _value("--capability", "NAME", "count REQUIRES(env:NAME) as met", **_NAMES),
    _value("--ranks", "N", "run REQUIRES(env:DISTRIBUTED) examples on N processes", type=int),
)
_RULES = _under(
    "rules",
    _value("--select", "RULES", "only these rules; ALL for every one", **_NAMES),
    _value("--extend-select", "RULES", "these rules as well", **_NAMES),
    _value("--ignore", "RULES", "not these rules", **_NAMES),
)
_CHANGES = _under(
    "running less",
    _switch("--changed", "reuse each pass for which nothing has changed"),
    _switch("--watch", "as --changed, and again whenever a file is saved"),
)
_NAMESPACE = [
    _value("--setup", "CODE", "code that comes before each example", action="append"),
    _value("--namespace", "KIND", "module (see its globals) or empty (as if pasted)"),
]
# The flags of every command that runs examples.
_RUNNING = [
    *_PATHS,
    *_SELECTION,
    *_under(
        "selection",
        _switch("--last-failed", "only what failed last time, if anything did"),
        _switch("-x --exit-first", "stop at the first failure"),
    ),
    *_BASELINE,
    _value("--durations", "N", "list the N slowest examples (0: all)", type=int),
    *_MACHINE,
    *_under(
        "running",
        *_NAMESPACE,
        _value("--timeout", "S", "seconds that an example may take (default 60)", type=float),
        _value("-j --jobs", "N", "examples at once (default: one a core)", type=int),
        _value("--isolation", "MODE", "fork (default), spawn, or shared (long-lived workers)"),
        _value("--memory-limit", "MIB", "memory that an example may allocate", type=int),
        _switch("--strict", "fail on unexpected output, and tell 1 from '1'"),
        _switch("--emulate-gpu", "run one-GPU torch examples on a CPU stand-in"),
    ),
]


class Command(NamedTuple):
    """`function` is its place in this package. Only that module is imported."""

    function: str
    summary: str
    flags: Sequence[Flag]


COMMANDS = {
    "check": Command(
        "examples.check",
        "lint, check the format and run, in one pass (the default)",
        [*_RUNNING, *_CHANGES, *_RULES, *_OUTPUT],
    ),
    "run": Command(
        "examples.run",
        "run examples",
        [
            *_RUNNING,
            *_CHANGES,
            _switch("--update", "rewrite expected output that is out of date"),
            _DIFF,
            _switch(
                "--audit-skips",
                "also run what SKIP covers, twice, and report the SKIPs that are not needed; "
                "--update then removes those and nothing else. Take care: code may be skipped "
                "for being unsafe",
            ),
            _value("--cov", "MODULE", "measure it into .coverage", action="append"),
            _switch("--pdb", "open a debugger at each failure"),
            *_OUTPUT,
        ],
    ),
    "lint": Command(
        "examples.lint",
        "find mistakes without running anything",
        [
            *_PATHS,
            *_RULES,
            *_under("rules", *_NAMESPACE),
            _switch("--fix", "apply the safe fixes"),
            _switch("--unsafe-fixes", "also those that may change what code does"),
            _switch("--statistics", "show only how many each rule found"),
            _value("-j --jobs", "N", "processes at most (default: one a core)", type=int),
            *_BASELINE,
            *_OUTPUT,
            _STDIN,
        ],
    ),
    "format": Command(
        "examples.format_files",
        "rewrite examples in the canonical style",
        [
            *_PATHS,
            *_RULES,
            _switch("--check", "write nothing, and exit 1 if a file would change"),
            _DIFF,
            *_OUTPUT,
            _STDIN,
        ],
    ),
    "migrate": Command(
        "examples.migrate",
        "format, run, and turn output comments into verified output",
        [
            *_RUNNING,
            _DIFF,
            _switch("--unsafe-fixes", "also add prints, seeds and imports, and rename banned APIs"),
            *_OUTPUT,
        ],
    ),
    "codemod": Command(
        "examples.codemod",
        "apply a libcst transformer to the code of examples",
        [
            _value("codemod", "module.Class", "a libcst transformer; its own flags follow it"),
            *_PATHS,
            *_NAMESPACE,
            _DIFF,
            *_OUTPUT,
        ],
    ),
    "init": Command(
        "setup.init", "write settings that take over from the present doctest runner", [_DIFF]
    ),
    "list": Command(
        "examples.list_examples",
        "show the examples that there are",
        [*_PATHS, *_SELECTION, *_MACHINE, _JSON],
    ),
    "devices": Command(
        "setup.devices",
        "show the devices and capabilities that were found",
        [*_SETTINGS, *_MACHINE, _JSON],
    ),
    "rule": Command(
        "rule.rule",
        "explain a lint rule, or list all of them",
        [
            _value("name", "NAME", "the rule to explain; without one, all are listed", nargs="?"),
            _switch("--all", "explain every rule, as a Markdown page"),
            *_SETTINGS,
        ],
    ),
    "server": Command(
        "examples.server",
        "serve an editor, in the language server protocol",
        [*_SETTINGS, *_RULES, *_MACHINE, _switch("--stdio", "ignored; some editors pass it")],
    ),
    "merge": Command(
        "examples.merge",
        "join the JSON reports of several jobs",
        [
            _value("reports", "REPORT", "a file written by --json", nargs="+", type=Path),
            _switch("--fail-unrun", "fail on examples whose requirement no job met"),
            _value(
                "--allow-unmet",
                "REQUIREMENT",
                "excuse what needs this, such as env:IPU; repeatable",
                **_NAMES,
            ),
            *_BASELINE,
            _switch("--allow-empty", "exit 0 when the reports hold no example"),
            *_SETTINGS,
            *_OUTPUT,
        ],
    ),
}
_CONFLICTS = [
    *product(["cov", "pdb"], ["update", "audit_skips"]),
    *product(["pdb", "watch"], ["write_baseline"]),
    # A reused pass has no lines to measure, no output to write and no process to debug.
    *product(["changed", "watch"], ["update", "cov", "pdb", "audit_skips"]),
]


class _Parser(argparse.ArgumentParser):
    """Raises UsageError where argparse would print its usage and exit."""

    def __init__(self, name: str, flags: Iterable[Flag] = (), **options: Any) -> None:
        super().__init__(prog=f"doccheck {name}", allow_abbrev=False, **options)
        group_for = cache(self.add_argument_group)
        for flag in flags:
            group = group_for(flag.heading) if flag.heading else self
            group.add_argument(*flag.names.split(), **flag.options)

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
        for flag, other in _CONFLICTS:
            if vars(arguments).get(flag) and vars(arguments).get(other):
                raise UsageError(f"--{flag} does not go with --{other}".replace("_", "-"))
        return arguments


def parse(name: str, words: list[str]) -> argparse.Namespace:
    """The values of a command's flags. Those that were not given are None."""
    _, summary, flags = COMMANDS[name]
    parser = _Parser(name, flags, description=f"{summary[0].upper()}{summary[1:]}.")
    return _parse_with_codemod(parser, words) if name == "codemod" else parser.parse(words)


def _parse_with_codemod(parser: _Parser, words: list[str]) -> argparse.Namespace:
    """Gives the codemod itself in the place of its name, set up with its own flags."""
    from doccheck.fix.codemods.external import ExternalCodemod, add_flags, load_class

    without_help = [word for word in words if word not in ("-h", "--help")]
    wants_help = without_help != words
    if wants_help and all(word.startswith("-") for word in without_help):
        parser.parse(["--help"])

    # The codemod's flags have a parser of their own, so that they cannot be taken for settings.
    name = parser.parse_known_intermixed_args(without_help)[0].codemod
    kind = load_class(name)
    own_parser = _Parser(f"codemod {name}", add_help=False)
    add_flags(kind, own_parser)
    if wants_help:
        parser.epilog = own_parser.format_help()
        parser.formatter_class = argparse.RawDescriptionHelpFormatter
        parser.parse(["--help"])
    start = words.index(name) + 1
    own_flags, others = own_parser.parse_known_args(words[start:])
    arguments = parser.parse([*words[:start], *others])
    arguments.codemod = ExternalCodemod(kind, vars(own_flags))
    return arguments
