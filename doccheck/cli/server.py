"""`doccheck server`."""

from __future__ import annotations

from functools import partial
from importlib.util import find_spec

from doccheck.cli import flags
from doccheck.cli.call import settings_from
from doccheck.errors import UsageError


def server(parser: flags.Parser, words: list[str]) -> int:
    flags.add_settings(parser)
    flags.add_rules(parser)
    flags.add_machine(parser)
    parser.add_argument("--stdio", action="store_true", help="ignored; some editors pass it")
    arguments = parser.parse(words)
    if not find_spec("pygls"):
        raise UsageError("the server needs pygls: pip install 'doccheck[server]'")
    from doccheck.server.protocol import serve

    serve(partial(settings_from, arguments))
