"""The built-in rules, a topic to a module."""

from doccheck.lint.rules import (
    coverage,
    devices,
    directives,
    markup,
    names,
    output,
    packages,
    prompts,
    spelling,
    syntax,
)

BUILT_IN_RULES = (
    syntax.invalid_syntax,
    names.undefined_name,
    prompts.legacy_example,
    spelling.legacy_requirement,
    directives.unknown_directive,
    directives.unknown_requirement,
    devices.undeclared_device,
    directives.skip_without_reason,
    output.output_in_comment,
    output.detached_output,
    prompts.blank_line_in_statement,
    prompts.wrong_prompt,
    output.unseeded_random,
    packages.installs_package,
    names.banned_api,
    syntax.needs_raw_docstring,
    markup.malformed_code_block,
    markup.section_header,
    markup.indentation,
    spelling.directive_spelling,
    coverage.missing_example,
    devices.unused_device,
)
