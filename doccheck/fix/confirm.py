"""Runs changed examples, here and as another reader would, and says what speaks against them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from doccheck.compare.tokens import STRING, with_addresses_elided
from doccheck.config import Settings
from doccheck.fix.other_reader import PrivateValues, other_reader
from doccheck.fix.scope import only_imports, uses_own_generator
from doccheck.model import Example, Outcome, Refusal, Status, StepOutput

# With the three runs before them, a coin falls the same way in all once in two thousand times.
_MORE_RUNS = 9
_SECONDS_FOR_MORE_RUNS = 10.0
_MORE_HASH_SEEDS = 6
_VARIES = "the output differs from run to run, or with the hash seed, clock, home or environment"


class Runs:
    """Runs examples in new processes, and records what each step shows.

    Args:
        run: Does so under the settings that it is given.
    """

    def __init__(
        self, settings: Settings, run: Callable[[Settings, Sequence[Example]], Iterable[Outcome]]
    ) -> None:
        self.settings, self._run = settings, run
        self.private = PrivateValues(settings)

    def here(self, examples: Sequence[Example]) -> list[Outcome]:
        """The outcomes, in the order of the examples. An example may be given several times."""
        return self._in_order(self.settings, examples)

    def as_other_reader(self, examples: Sequence[Example]) -> list[Outcome]:
        with other_reader(self.settings, examples) as settings:
            return self._in_order(settings, examples)

    def _in_order(self, settings: Settings, examples: Sequence[Example]) -> list[Outcome]:
        copies = [replace(example) for example in examples]
        runs = self._run(settings, copies) if copies else ()
        outcomes = {outcome.example: outcome for outcome in runs}
        pairs = zip(copies, examples, strict=True)
        return [replace(outcomes[copy], example=example) for copy, example in pairs]


class Trial(NamedTuple):
    """A changed example, and what has to hold for it.

    Attributes:
        changed: The positions of the steps that have to run and to show what they expect.
        written: Those of them whose expected output is new.
        must_pass: Whether all other steps have to pass too.
        original: The example before the change.
    """

    example: Example
    changed: Collection[int]
    written: Collection[int]
    must_pass: bool
    original: Example


class Doubt(NamedTuple):
    """Why a change cannot stay. `step` is the position of the step at fault, if one is."""

    reason: str
    kind: Refusal | None = None
    step: int | None = None


class Verdict(NamedTuple):
    """Without doubts, the change has held, and `outcome` is that of a run on this machine."""

    outcome: Outcome
    doubts: list[Doubt]


def confirm(trials: Sequence[Trial], runs: Runs) -> dict[Example, Verdict]:
    """Runs each trial as another reader and then here, and more often where chance has a part."""
    outcomes: dict[Example, list[Outcome]] = {trial.example: [] for trial in trials}
    doubts: dict[Example, list[Doubt]] = {}
    standing = [*trials]

    def try_all(run: Callable[[Sequence[Example]], list[Outcome]], examples: list[Example]) -> None:
        for outcome in run(examples):
            outcomes[outcome.example].append(outcome)
        for trial in standing:
            doubts[trial.example] = _doubts(trial, outcomes[trial.example], runs.private)
        standing[:] = [trial for trial in standing if not doubts[trial.example]]

    try_all(runs.as_other_reader, [trial.example for trial in standing])
    try_all(runs.here, [trial.example for trial in standing])
    again = []
    for example, changed, *_ in standing:
        first_draw = min(unseeded_draws(outcomes[example]).values(), default=math.inf)
        if any(example.steps[position].want and position >= first_draw for position in changed):
            again += [example] * more_runs(outcomes[example][0])
    if again:
        try_all(runs.here, again)
    # The forks of one run share their hash seed, so each further seed takes a run of its own.
    for _ in range(_MORE_HASH_SEEDS):
        if again := [trial.example for trial in standing if _may_be_in_hash_order(trial)]:
            try_all(runs.as_other_reader, again)
    # The second run is the first on this machine.
    return {example: Verdict(seen[:2][-1], doubts[example]) for example, seen in outcomes.items()}


def _may_be_in_hash_order(trial: Trial) -> bool:
    """Whether new output is two or three strings, which a few hash seeds may well order alike."""
    for position in trial.written:
        want = trial.example.steps[position].want
        words = [] if re.search(r"[\d(]", want) else want.split()
        if 2 <= len(STRING.findall(want) or words) <= 3:
            return True
    return False


def unseeded_draws(outcomes: Sequence[Outcome]) -> dict[str, int]:
    """The position of the first draw from each generator whose state then differs between runs.

    A generator that the example makes without a seed has the empty name.
    """
    steps, draws = outcomes[0].example.steps, dict[str, int]()
    for first, second in zip(outcomes[0].outputs, outcomes[1].outputs, strict=False):
        step = steps[first.step]
        if not only_imports(step):
            for library, _ in set(first.generators) - set(second.generators):
                draws.setdefault(library, first.step)
        if uses_own_generator(step):
            draws.setdefault("", first.step)
    return draws


def more_runs(outcome: Outcome) -> int:
    """How many further runs tell chance from rule. A slow example is given fewer."""
    return min(_MORE_RUNS, int(_SECONDS_FOR_MORE_RUNS / (outcome.seconds or 1)) + 1)


def matching_steps(outcome: Outcome) -> set[int]:
    """The steps that showed what they expect.

    Under `strict`, output that nothing expects also fails the next step that has expected output.
    That step counts as matching if it has no failure of its own.
    """
    failed = {failure.step for failure in outcome.failures}
    unexpected = [failure.step or 0 for failure in outcome.failures if failure.want == ""]
    first = min(unexpected, default=math.inf)
    return {
        output.step
        for output in outcome.outputs
        if output.matches or (first < output.step and output.step not in failed)
    }


def not_run(outcome: Outcome, position: int, which: str = "the statement") -> tuple[str, Refusal]:
    """Why a step did not run, as the arguments of `Finding.refused`."""
    step = outcome.example.steps[position]
    unmet = ", ".join(name for name in step.requires if name in outcome.unmet)
    why = "SKIP" if step.skip is not None else unmet and f"requires {unmet}"
    kind = Refusal.FAILING if outcome.status.is_bad and not why else Refusal.NOT_RUN
    return f"{which} did not run ({why or brief(outcome.reason) or 'skipif'})", kind


def brief(text: str) -> str:
    """A text on one line. A long one keeps both ends, because an array has its values last."""
    words = text.split()
    if len(words) > 30:
        words = [*words[:10], "...", *words[-18:]]
    return " ".join(word if len(word) <= 400 else "..." for word in words)


def _doubts(trial: Trial, outcomes: Sequence[Outcome], private: PrivateValues) -> list[Doubt]:
    """What speaks against the steps of a trial, or else against it as a whole."""
    shown = [_shown_by_step(outcome) for outcome in outcomes]
    for outcome, texts in zip(outcomes, shown, strict=True):
        where = " for another reader" if outcome is outcomes[0] and trial.written else ""
        doubts = [*_against_steps(trial, outcome, private, where)]
        doubts = doubts or [
            Doubt(_VARIES, Refusal.VARYING, position)
            for position in trial.written
            if texts[position] != shown[0][position]
        ]
        if doubts:
            return doubts
        if trial.must_pass and outcome.status is not Status.PASSED:
            reason = f"the example then does not pass: {brief(outcome.reason)}"
            return [Doubt(f"the change is undone, because {reason}", Refusal.FAILING)]
    return []


def _against_steps(
    trial: Trial, outcome: Outcome, private: PrivateValues, where: str
) -> Iterator[Doubt]:
    steps, matching = trial.example.steps, matching_steps(outcome)
    outputs = {output.step: output for output in outcome.outputs}
    unrun = [at for at, step in enumerate(steps) if step.has_code and at not in outputs]
    for position in sorted(trial.changed):
        output, is_written = outputs.get(position), position in trial.written
        if is_written and (name := private.first_in(steps[position].want, trial.original)):
            yield Doubt(f"the output holds {name}", Refusal.UNFIT_TO_RECORD, position)
        elif output is None:
            # Output that is only removed may have stood below a comment, which does not run.
            if steps[position].has_code or steps[position].want:
                yield Doubt(*not_run(outcome, position, f"the statement{where}"), position)
        elif is_written and unrun and unrun[0] < position:
            yield Doubt(*not_run(outcome, unrun[0], "a statement above it"), position)
        elif is_written and output.error:
            yield Doubt(f"it raises {brief(output.error)}{where}", Refusal.FAILING, position)
        elif is_written and position not in matching:
            yield Doubt(_VARIES, Refusal.VARYING, position)


def _shown_by_step(outcome: Outcome) -> dict[int, str]:
    """The real text that each step's expected output stands for, which no tolerance blurs."""
    steps = outcome.example.steps
    texts = dict.fromkeys(range(len(steps)), "")
    above: list[StepOutput] = []  # The steps since the last expected output.
    for output in outcome.outputs:
        want = steps[output.step].want
        if not want:
            above.append(output)
            continue
        text = with_addresses_elided(output.shown)
        if len(want.replace("<BLANKLINE>", "").split()) > len(text.split()):
            text = with_addresses_elided("".join(earlier.printed for earlier in above)) + text
        # What the author's wildcard stands for is free to vary.
        texts[output.step], above = text if want.count("...") <= text.count("...") else "", []
    return texts
