"""The built-in rules. To add one, write it in a module of this package and list it here."""

from pkgutil import resolve_name

from doccheck.lint.rule import Rule

_RULES = (
    "syntax:invalid_syntax",
    "names:undefined_name",
    "prompts:legacy_example",
    "directives:legacy_requirement",
    "directives:unknown_directive",
    "directives:unknown_requirement",
    "devices:undeclared_device",
    "directives:skip_without_reason",
    "directives:stale_skip",
    "output:output_in_comment",
    "output:detached_output",
    "prompts:blank_line_in_statement",
    "prompts:wrong_prompt",
    "output:unseeded_random",
    "names:installs_package",
    "names:banned_api",
    "api:unknown_api",
    "syntax:needs_raw_docstring",
    "markup:malformed_code_block",
    "markup:section_header",
    "markup:indentation",
    "directives:directive_spelling",
    "layout:code_layout",
    "api:missing_example",
    "api:wrong_subject",
    "devices:unused_device",
)
BUILT_IN_RULES: list[Rule] = [resolve_name(f"{__name__}.{name}") for name in _RULES]
