"""The commands that change files: `format`, `migrate` and `codemod`."""

from __future__ import annotations

import argparse
from functools import partial

from doccheck.cli import editors, flags
from doccheck.cli.call import Call
from doccheck.commands import rewriting
from doccheck.report.rewrites import Verbs

_HELP = ("-h", "--help")


def format_files(parser: flags.Parser, words: list[str]) -> int:
    flags.add_paths(parser)
    flags.add_rules(parser)
    parser.add_argument(
        "--check", action="store_true", help="write nothing, and exit 1 if a file would change"
    )
    flags.add_diff(parser)
    flags.add_output(parser)
    flags.add_stdin(parser)
    arguments = parser.parse(words)
    call = Call(arguments, Verbs("reformat", "reformatted"))
    if call.reads_stdin:
        return call.finish(editors.format_stdin(call, arguments))
    return call.finish(call.carry_out(rewriting.format_files))


def migrate(parser: flags.Parser, words: list[str]) -> int:
    flags.add_run(parser)
    flags.add_diff(parser)
    parser.add_argument(
        "--unsafe-fixes",
        action="store_true",
        help="also add prints, seeds and imports, and rename banned APIs",
    )
    flags.add_output(parser)
    call = Call(parser.parse(words), Verbs("migrate", "migrated"))
    from doccheck.commands import updating  # It loads the runner, which `format` does not need.

    return call.finish_run(call.carry_out(updating.migrate))


def codemod(parser: flags.Parser, words: list[str]) -> int:
    from doccheck.fix.codemods.external import ExternalCodemod, add_flags, load_class

    parser.add_argument(
        "codemod", metavar="module.Class", help="a libcst transformer; its own flags follow it"
    )
    flags.add_paths(parser)
    flags.add_namespace(parser)
    flags.add_diff(parser)
    flags.add_output(parser)
    without_help = [word for word in words if word not in _HELP]
    wants_help = without_help != words
    if wants_help and all(word.startswith("-") for word in without_help):
        parser.parse(["--help"])

    # The codemod's flags have a parser of their own, so that they cannot be taken for settings.
    name = parser.parse_known_intermixed_args(without_help)[0].codemod
    kind = load_class(name)
    own_parser = flags.Parser(prog=f"{parser.prog} {name}", add_help=False, allow_abbrev=False)
    add_flags(kind, own_parser)
    if wants_help:
        parser.epilog = own_parser.format_help()
        parser.formatter_class = argparse.RawDescriptionHelpFormatter
        parser.parse(["--help"])
    start = words.index(name) + 1
    own_flags, others = own_parser.parse_known_args(words[start:])

    call = Call(parser.parse([*words[:start], *others]), Verbs("rewrite", "rewritten"))
    command = partial(rewriting.codemod, codemod=ExternalCodemod(kind, vars(own_flags)))
    return call.finish(call.carry_out(command))
