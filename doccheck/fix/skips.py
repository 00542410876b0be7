"""The proposer of `run --audit-skips`: finds the SKIPs that are not needed, and removes them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from doccheck.collect.directives import PREFIX
from doccheck.fix.edits import before_code, change_row, remove_rows
from doccheck.fix.loop import Runs, Trial, confirm
from doccheck.model import SKIPS, CodeLine, Directive, Edit, Example, Finding, Step

STALE_SKIP = "stale-skip"
_MESSAGE = "the example passes without this SKIP"
_HELP = (
    "`doccheck run --audit-skips --update` removes it; "
    f"`# doccheck: ignore[{STALE_SKIP}]` behind it keeps it"
)
_Skips = frozenset[Directive]


def stale_skips(
    examples: Iterable[Example], runs: Runs, may_try: Callable[[Example, Directive], bool]
) -> dict[Example, list[Finding]]:
    """The findings for SKIPs that can go all at once, with the fix that removes them.

    An example is tried without all of its SKIPs. If that fails, each is tried together with those
    that have been found stale so far.
    """
    untried: dict[Example, list[_Skips]] = {}
    for example in examples:
        skips = [skip for skip in _own_skips(example) if may_try(example, skip)]
        untried[example] = [*dict.fromkeys(map(frozenset, (skips, *zip(skips))))]
    stale = dict.fromkeys(untried, _Skips())
    while untried := {example: rest for example, rest in untried.items() if rest}:
        trials = [
            _trial(example, stale[example] | rest.pop(0)) for example, rest in untried.items()
        ]
        trials = [trial for trial in trials if _put_to_the_test(trial) != stale[trial.original]]
        confirm(trials, runs)
        stale |= {trial.original: _put_to_the_test(trial) for trial in trials if not trial.doubts}
    return {example: _findings(example, skips) for example, skips in stale.items() if skips}


def _own_skips(example: Example) -> list[Directive]:
    """Those in an example's own comments. One in a block that it shares may serve another."""
    if example.skip or example.problems:
        return []
    steps = (step for step in example.steps if not step.is_interwoven)
    directives = (directive for step in steps for directive in step.directives)
    return [directive for directive in directives if directive.name in SKIPS and directive.enable]


def _trial(example: Example, skips: _Skips) -> Trial:
    """The example without these SKIPs."""
    steps, freed = [], []
    for position, step in enumerate(example.steps):
        is_freed = step.skipped_by and skips.issuperset(step.skipped_by)
        steps.append(replace(step, skip=None) if is_freed else step)
        if is_freed and (step.has_code or step.want):
            freed.append(position)
    return Trial(example, replace(example, steps=tuple(steps)), freed, (), must_pass=True)


def _put_to_the_test(trial: Trial) -> _Skips:
    """The SKIPs of the statements that now run. Those under a second SKIP still do not."""
    return _Skips().union(*(trial.original.steps[at].skipped_by for at in trial.changed))


def _findings(example: Example, skips: _Skips) -> list[Finding]:
    """The SKIPs were tried together, so they have one fix."""
    docstring = example.docstring
    assert docstring
    spans = sorted(docstring.span(*skip.span) for skip in skips)
    first = Finding(spans[0], _MESSAGE, _HELP, rule=STALE_SKIP, owner=docstring.name)
    first = first.fixed_by(_removal(example, skips), safe=False)
    return [first, *(replace(first, span=span, obstacle=None) for span in spans[1:])]


def _removal(example: Example, skips: _Skips) -> Iterator[Edit]:
    docstring, gone = example.docstring, skips.union(_needless_endings(example.steps, skips))
    assert docstring
    emptied, own = [], set[int]()
    for step in example.steps:
        own.update(range(step.row, step.want_rows.stop))
        for line in step.code:
            indexes = range(line.start, line.start + len(line.code))
            written = [found for found in step.directives if found.span.start in indexes]
            if gone.isdisjoint(written):
                continue
            if code := _code_without(line, written, gone):
                yield from change_row(docstring, line.row, before_code(docstring, line) + code)
            else:
                emptied.append(line.row)
    yield from remove_rows(docstring, emptied, own)


def _needless_endings(steps: Sequence[Step], skips: _Skips) -> Iterator[Directive]:
    """Each `-SKIP` that has nothing left to turn off."""
    standing: list[Directive] = []  # The SKIPs on lines of their own above the step.
    for step in steps:
        in_force = standing[:]
        for directive in (directive for directive in step.directives if directive.name in SKIPS):
            if directive.enable:
                in_force.append(directive)
                continue
            if in_force and skips.issuperset(in_force):
                yield directive
            in_force = []
        if not step.has_code:
            standing = [skip for skip in in_force if skip in step.skipped_by]


def _code_without(line: CodeLine, written: Sequence[Directive], gone: _Skips) -> str:
    """A line of code without some of its directives. Other directives and comments stay."""
    first, last = written[0].span.start - line.start, written[-1].span.end - line.start
    before, after = line.code[:first], line.code[last:]
    spans = (directive.span for directive in written if directive not in gone)
    if kept := [line.code[start - line.start : end - line.start] for start, end in spans]:
        return f"{before}{', '.join(kept)}{after}"
    *_, prefix = PREFIX.finditer(line.code, line.comment or 0, first + 1)
    return (before[: prefix.start()] + after.lstrip(", \t")).rstrip()
