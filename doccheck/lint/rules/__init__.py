"""The built-in rules. Each function under `@rule` in these modules is one."""

from importlib import import_module

from doccheck.lint.rule import Rule

_MODULES = (
    "syntax",
    "names",
    "prompts",
    "directives",
    "devices",
    "output",
    "markup",
    "layout",
    "api",
)
BUILT_IN_RULES = [
    member
    for name in _MODULES
    for member in vars(import_module(f"{__name__}.{name}")).values()
    if isinstance(member, Rule)
]
