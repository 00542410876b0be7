"""Looks for the seed that a project's random output was recorded with, so that no docstring has to change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace

from doccheck.lint.draws import unseeded
from doccheck.model import Cause, CauseKind, Outcome
from doccheck.run.runner import Runner

_USUAL_SEEDS = (0, 42, 1, 123, 1234)
# So many examples are run again with each seed, and none is unless so many fail for the lack of one.
_SAMPLE = 3
_SLOWEST_SECONDS = 1.0
_TELLING_LENGTH = 12


def with_found_seeds(outcomes: Collection[Outcome], runner: Runner) -> Iterator[Outcome]:
    """The outcomes whose cause has got a `setup` with which a sample of them passed. They still fail."""
    sharing: defaultdict[Cause, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        causes = {None if failure.baselined else failure.cause for failure in outcome.failures}
        if (
            len(causes) == 1
            and (cause := causes.pop())
            and cause.kind is CauseKind.UNSEEDED
            and cause.setup
        ):
            sharing[cause].append(outcome)
    for cause, some in sharing.items():
        if setup := _working_setup(cause, some, runner):
            found = replace(cause, setup=setup, is_confirmed=True)
            for outcome in outcomes:
                if any(failure.cause == cause for failure in outcome.failures):
                    failures = [
                        one.because_of(found) if one.cause == cause else one
                        for one in outcome.failures
                    ]
                    yield outcome.with_failures(failures)


def _working_setup(cause: Cause, failing: list[Outcome], runner: Runner) -> str | None:
    quick = [
        outcome
        for outcome in failing
        if outcome.seconds < _SLOWEST_SECONDS and outcome.device == "cpu"
    ]
    if len(quick) < _SAMPLE:
        return None
    quick.sort(key=_suitability)
    setups = list(
        dict.fromkeys(
            [cause.setup, *(unseeded(cause.subject, seed).setup for seed in _USUAL_SEEDS)]
        )
    )
    trials = runner.try_setups([outcome.example for outcome in quick[:_SAMPLE]], setups)
    return next((setup for setup, passed in trials if 2 * passed > _SAMPLE), None)


def _suitability(outcome: Outcome) -> tuple[bool, int, str]:
    """Sorts the best samples first.

    A later example of a docstring may have been recorded after the draws of the first, and short output may come out
    right by chance.
    """
    length = sum(len(failure.want or "") for failure in outcome.failures)
    return not outcome.example.id.endswith(":0"), -min(length, _TELLING_LENGTH), outcome.example.id
