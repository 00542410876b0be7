"""`doccheck rule`."""

import textwrap
from argparse import Namespace
from collections.abc import Collection
from pathlib import Path

from doccheck.cli.examples import settings_from
from doccheck.errors import UsageError
from doccheck.lint.rule import Rule, rule_named
from doccheck.plugins import Registry
from doccheck.report.terminal import Terminal

_WIDTH = 100
_PAGE_START = """\
<!-- Made by `doccheck rule --all > docs/rules.md`. -->

# Rules

`doccheck rule NAME` shows the same text for one rule. [Linting](linting.md) says how to choose
rules, suppress findings and apply fixes.

| Rule | Default | Fix | Reports that |
|---|---|---|---|
"""
_FIXES = {
    None: "It has no fix.",
    "safe": "`--fix` applies its fix.",
    "unsafe": "Its fix needs `--fix --unsafe-fixes`.",
}


def rule(arguments: Namespace) -> int:
    terminal, rules = Terminal(), Registry(settings_from(arguments)(Path.cwd())).rules
    if arguments.all and arguments.name:
        raise UsageError("give a rule's name or --all, not both")
    if arguments.all:
        terminal.raw(_page(rules.values()))
    elif arguments.name:
        for line in _section(rule_named(arguments.name, rules)).splitlines():
            style = "bold" if line.startswith("## ") else "dim" if line.startswith("```") else ""
            terminal.line((line, style))
    else:
        width = max(map(len, rules))
        for rule in rules.values():
            fix, state = f"{rule.fix} fix" if rule.fix else "", "on " if rule.default else "off"
            terminal.line(
                (f"{rule.name:<{width}}", "bold"), (f"  {state}  {fix:<10}  ", "dim"), rule.summary
            )
    return 0


def _section(rule: Rule) -> str:
    state = f"It is {'on' if rule.default else 'off'} by default. {_FIXES[rule.fix]}"
    state += " So does `doccheck format`." if rule.formats else ""
    paragraphs = [_wrapped(text) for text in (f"{rule.summary} {state}", *rule.explanation)]
    if rule.sample_settings:
        paragraphs += [
            "With these settings:",
            f"```toml\n[tool.doccheck]\n{rule.sample_settings}\n```",
        ]
    paragraphs += [
        "Reported:",
        f"```text\n{rule.bad}\n```",
        "Instead:",
        f"```text\n{rule.good}\n```",
    ]
    return "\n\n".join([f"## {rule.name}", *paragraphs]) + "\n"


def _wrapped(text: str) -> str:
    """Fills a paragraph. A break within backticks could make a line start with a prompt."""
    parts = text.split("`")
    parts[1::2] = [part.replace(" ", "\xa0") for part in parts[1::2]]
    return textwrap.fill(
        "`".join(parts), _WIDTH, break_on_hyphens=False, break_long_words=False
    ).replace("\xa0", " ")


def _page(rules: Collection[Rule]) -> str:
    head = _PAGE_START
    for rule in rules:
        state = "on" if rule.default else "off"
        head += f"| [{rule.name}](#{rule.name}) | {state} | {rule.fix or ''} | {rule.summary} |\n"
    return "\n".join([head, *map(_section, rules)])
