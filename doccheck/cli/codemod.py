"""`doccheck codemod`."""

from __future__ import annotations

import argparse

from doccheck.cli import flags
from doccheck.cli.call import Call
from doccheck.codemods.external import ExternalCodemod
from doccheck.codemods.loading import add_flags, load_class
from doccheck.config import Settings
from doccheck.report.rewrites import Verbs

_HELP = ("-h", "--help")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "codemod",
        metavar="module.Class",
        help="a libcst transformer or codemod; its own flags follow it",
    )
    flags.add_paths(parser)
    parser.add_argument(
        "--setup", action="append", metavar="CODE", help="code whose imports every example may use"
    )
    parser.add_argument(
        "--namespace", metavar="KIND", help="module (examples see its globals) or empty"
    )
    parser.add_argument("--diff", action="store_true", help="show the changes and write nothing")
    flags.add_output(parser)


def take_own_words(parser: argparse.ArgumentParser, words: list[str]) -> list[str]:
    """Reads the codemod's flags with a parser of their own, so that they cannot be taken for settings."""
    rest = [word for word in words if word not in _HELP]
    if rest != words and all(word.startswith("-") for word in rest):
        return words
    name = parser.parse_known_intermixed_args(rest)[0].codemod
    kind, start = load_class(name), rest.index(name) + 1
    own = type(parser)(prog=f"{parser.prog} {name}", add_help=False, allow_abbrev=False)
    add_flags(kind, own)
    if rest != words:
        parser.epilog, parser.formatter_class = (
            own.format_help(),
            argparse.RawDescriptionHelpFormatter,
        )
        return words
    arguments, others = own.parse_known_args(words[start:])
    parser.set_defaults(loaded=ExternalCodemod(kind, vars(arguments)))
    return [*words[:start], *others]


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    call = Call(arguments, settings, Verbs("rewrite", "rewritten"))
    return call.finish(call.follow(call.checker.codemod(call.request, arguments.loaded)))
