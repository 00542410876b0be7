"""Finds the SKIPs that are not needed, by running their examples without them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from doccheck.fix.observation import Observation, Run, Sight, observe
from doccheck.model import Directive, Example, Outcome, Status, Step
from doccheck.model.dialect import SKIPS

Skips = frozenset[Directive]


@dataclass(eq=False)
class _Search:
    """Tries an example without all of its SKIPs. If it then fails, each is tried with those found stale so far."""

    example: Example
    skips: Sequence[Directive]
    stale: Skips = frozenset()
    _tried: set[Skips] = field(default_factory=set)

    def trials(self) -> Iterator[Skips]:
        for more in (self.skips, *([one] for one in self.skips)):
            removed = self.stale.union(more)
            freed = {
                one
                for at in _freed(self.example, removed)
                for one in self.example.steps[at].skipped_by
            }
            # A SKIP whose statements all stay under another one has not been put to the test.
            trial = removed & freed
            if trial != self.stale and trial not in self._tried:
                self._tried.add(trial)
                yield trial


def stale_skips(
    examples: Iterable[Example], run: Run, may_try: Callable[[Example, Directive], bool]
) -> dict[Example, Skips]:
    """For each example that has any, SKIPs that can go all at once: without them it has passed twice."""
    searches = [
        _Search(one, skips)
        for one in examples
        if (skips := [s for s in _written(one) if may_try(one, s)])
    ]
    trials = {search: search.trials() for search in searches}
    while now := {
        search: trial for search, remaining in trials.items() if (trial := next(remaining, None))
    }:
        variants = {without(search.example, trial): search for search, trial in now.items()}
        freed = {
            variant: _freed(search.example, now[search]) for variant, search in variants.items()
        }
        for variant in _passing_twice(freed, run):
            variants[variant].stale = now[variants[variant]]
    return {search.example: search.stale for search in searches if search.stale}


def without(example: Example, skips: Skips) -> Example:
    steps = (replace(step, skip=None) if _is_freed(step, skips) else step for step in example.steps)
    return replace(example, steps=tuple(steps))


def _written(example: Example) -> list[Directive]:
    """The SKIPs in an example's own comments. One in a block that it shares may be needed by another example."""
    if example.skip or example.problems:
        return []
    steps = (step for step in example.steps if not step.is_interwoven)
    return [one for step in steps for one in step.directives if one.name in SKIPS and one.enable]


def _is_freed(step: Step, skips: Skips) -> bool:
    return bool(step.skipped_by) and skips.issuperset(step.skipped_by)


def _freed(example: Example, skips: Skips) -> list[int]:
    """The positions of the statements and expected outputs that only these SKIPs keep out of a run."""
    return [
        at
        for at, step in enumerate(example.steps)
        if _is_freed(step, skips) and (step.has_code or step.want)
    ]


def _passing_twice(freed: dict[Example, list[int]], run: Run) -> list[Example]:
    """Those that pass in two runs with all of their freed steps. Output after a random draw gets further runs."""

    def passes(outcome: Outcome) -> bool:
        ran = {output.step for output in outcome.outputs}
        return outcome.status is Status.PASSED and ran.issuperset(freed[outcome.example])

    once = [outcome.example for outcome in run(list(freed)) if passes(outcome)]
    again = [
        Observation(one, [Sight(at) for at in freed[one] if _is_compared(one.steps[at])])
        for one in once
    ]
    observe(again, run)
    return [one.example for one in again if all(map(passes, one.outcomes))]


def _is_compared(step: Step) -> bool:
    return bool(step.want) and "IGNORE_WANT" not in step.flags
