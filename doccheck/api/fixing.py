"""Applies the fixes of lint diagnostics."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from doccheck.api.formatting import Change, Rewrite, format_changes
from doccheck.api.linting import Linter
from doccheck.collect.discover import Target
from doccheck.collect.files import collect_file
from doccheck.model import Diagnostic, Fix, ParsedFile
from doccheck.rewrite.apply import apply_fixes, extent

# One fix can uncover the next, as prompts uncover a `# required:` comment.
_MAX_PASSES = 12
# The formatter's changes that put each rule's findings right, where they go by another name.
_CHANGES_FOR = {
    "wrong-prompt": ("wrong-prompt", "blank-line-in-statement"),
    "blank-line-in-statement": ("wrong-prompt", "blank-line-in-statement"),
    "legacy-requirement": ("legacy-requirement", "legacy-example"),
}


def fix_file(target: Target, linter: Linter, *, unsafe: bool = False) -> Rewrite | None:
    """The file with its fixes applied, in memory. `Rewrite.left` holds the diagnostics that remain."""
    original = parsed = collect_file(target.path, linter.settings, linter.marker, keep_tree=True)
    if original is None or parsed is None:
        return None
    found = linter.lint_parsed(parsed, target.only)
    fixed: list[Diagnostic] = []
    for _ in range(_MAX_PASSES):
        wanted = [diagnostic for diagnostic in found if diagnostic.is_fixable(unsafe=unsafe)]
        fixes = dict(_with_edits(wanted, parsed, linter))
        result = apply_fixes(parsed, dict.fromkeys(fixes.values()), linter.settings)
        if not result.applied:
            break
        applied = set(result.applied)
        parsed, found = result.parsed, linter.lint_parsed(result.parsed, target.only)
        fixed += [diagnostic for diagnostic, fix in fixes.items() if fix in applied]
    # What is left could not be fixed without harm, so it must not be offered again.
    left = (replace(one, fix=None) if one.is_fixable(unsafe=unsafe) else one for one in found)
    return Rewrite(original.source, parsed.source.text, tuple(fixed), tuple(left))


def _with_edits(found: Sequence[Diagnostic], parsed: ParsedFile, linter: Linter) -> Iterator[tuple[Diagnostic, Fix]]:
    """Each diagnostic with its edits. A fix that has none stands for the formatter's change at that place."""
    by_line: dict[int, list[Change]] = defaultdict(list)
    if any(diagnostic.fix and not diagnostic.fix.edits for diagnostic in found):
        for change in format_changes(parsed, linter.settings):
            if change.fix and change.fix.edits:
                lines = [parsed.source.line_at(offset) for offset in (change.offset, *extent(change.fix))]
                for line in range(min(lines), max(lines) + 2):
                    by_line[line].append(change)
    for diagnostic in found:
        kinds = _CHANGES_FOR.get(diagnostic.rule, (diagnostic.rule,))
        formatted = (change.fix for change in reversed(by_line[diagnostic.line]) if change.kind in kinds)
        if fix := diagnostic.fix if diagnostic.fix and diagnostic.fix.edits else next(formatted, None):
            yield diagnostic, fix
