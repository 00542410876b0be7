"""The one loop of `--update`, `migrate` and `--audit-skips`: propose edits, run, keep or undo.

A proposer only says what it would like to change. Whether that may be written is decided here, in
the same way for all of them: by running the changed example, also as another reader would.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from doccheck.compare.tokens import STRING, with_addresses_elided
from doccheck.config import Settings
from doccheck.fix.draft import Draft, Keep, Objection, disjoint, with_refusals
from doccheck.fix.other_reader import PrivateValues, other_reader
from doccheck.fix.scope import only_imports, uses_own_generator
from doccheck.model import Docstring, Example, Finding, Fix, Outcome, Refusal, Status, Step

Drafts = Mapping[Path, Draft]
# Each finding has a fix, or else an obstacle that is to be listed. A safe fix changes only output
# and comments. An unsafe one may change code, and is kept only if the whole example then passes.
Proposals = Mapping[Example, Sequence[Finding]]
Proposer = Callable[[Drafts, Sequence[Outcome], "Runs"], Proposals]

# With the three runs before them, a coin falls the same way in all once in two thousand times.
_MORE_RUNS = 9
_SECONDS_FOR_MORE_RUNS = 10.0
_MORE_HASH_SEEDS = 6
_VARIES = Objection(
    "the output differs from run to run, or with the hash seed, clock, home or environment",
    Refusal.VARYING,
)


@dataclass(frozen=True)
class Runs:
    """Runs examples in new processes, and records what each step shows.

    Attributes:
        run: Does so under the settings that it is given.
    """

    settings: Settings
    run: Callable[[Settings, Sequence[Example]], Iterable[Outcome]]
    private: PrivateValues

    def here(self, examples: Sequence[Example]) -> list[Outcome]:
        """The outcomes, in the order of the examples. An example may be given several times."""
        copies = [replace(example) for example in examples]
        outcomes = {ran.example: ran for ran in self.run(self.settings, copies)} if copies else {}
        return [outcomes[copy] for copy in copies]

    def as_other_reader(self, examples: Sequence[Example]) -> list[Outcome]:
        with other_reader(self.settings, examples) as settings:
            return replace(self, settings=settings).here(examples)


def keep_or_undo(
    propose: Proposer, drafts: Drafts, outcomes: Sequence[Outcome], runs: Runs
) -> tuple[Drafts, list[Outcome]]:
    """Makes the proposed changes that hold when they are run, and lists the others.

    Args:
        outcomes: A recorded run of examples in the drafts.

    Returns:
        The new drafts, and the verdict on each example as it stands in them.
    """
    proposals = propose(drafts, outcomes, runs)
    files = {path: _File(draft, runs.settings) for path, draft in drafts.items()}
    latest = {outcome.example: outcome for outcome in outcomes}
    file_of = {example: files[example.path] for example in latest if example.path in files}
    for example, file in file_of.items():
        file.add(example, proposals.get(example, ()))
    pending = [*file_of]
    while pending:
        for file in {file_of[example] for example in pending}:
            file.apply()
        trials = [file_of[old].trial(old) for old in pending if file_of[old].standing(old)]
        confirm(trials, runs)
        for trial in trials:
            if trial.doubts:
                file_of[trial.original].undo(trial)
            else:
                latest[trial.original] = trial.outcomes[1]  # The first run on this machine.
        # The changes that an example still has are tried again.
        pending = [trial.original for trial in trials if trial.doubts]
    for example, file in file_of.items():
        latest[example] = _moved_to(file.successor(example), latest[example])
    return {path: file.result for path, file in files.items()}, [*latest.values()]


def for_each(propose: Callable[[Outcome, Docstring, Settings], Iterable[Finding]]) -> Proposer:
    """A proposer that needs no more than the outcome of each example."""
    return lambda drafts, outcomes, runs: {
        outcome.example: [*propose(outcome, outcome.example.docstring, runs.settings)]
        for outcome in outcomes
        if outcome.example.docstring
    }


class _File:
    """The proposals for one file. `result` is the draft with those that have not been refused."""

    def __init__(self, draft: Draft, settings: Settings) -> None:
        self._start = self.result = draft
        self._settings, self._examples = settings, draft.parsed.examples
        # An example whose id is taken runs as a copy under another id, but has the same steps.
        self._numbers = {id(example.steps): at for at, example in enumerate(self._examples)}
        self._proposals: dict[Example, Sequence[Finding]] = {}
        self._refused: dict[Fix, Objection] = {}

    def add(self, example: Example, findings: Sequence[Finding]) -> None:
        if id(example.steps) not in self._numbers:
            reason = "its text was put together on import"
            findings = [found.refused(reason) if found.fix else found for found in findings]
        self._proposals[example] = findings

    def standing(self, example: Example) -> list[tuple[Fix, int]]:
        """The fixes for an example that have not been refused, each at its finding's offset."""
        fixes = ((finding.fix, finding.offset) for finding in self._proposals[example])
        return [(fix, offset) for fix, offset in fixes if fix and fix not in self._refused]

    def apply(self) -> None:
        """Starts afresh, and makes the fixes that still stand."""
        findings = with_refusals(chain(*self._proposals.values()), self._refused)
        for fix in {finding.fix for finding in findings if finding.fix} - {*disjoint(findings)}:
            self._refused[fix] = Objection("it overlaps another change; try again")
        self.result, harms = self._start.apply(
            with_refusals(findings, self._refused),
            self._settings,
            Keep.PROSE | Keep.CODE,
            Keep.PROSE,
        )
        self._refused |= harms
        self._examples = self.result.parsed.examples

    def successor(self, example: Example) -> Example:
        """What an example has become in `result`, which has as many."""
        number = self._numbers.get(id(example.steps))
        return example if number is None else replace(self._examples[number], id=example.id)

    def trial(self, old: Example) -> Trial:
        """The changed example, with the steps that differ from the old one's."""
        new, shift = self.successor(old), self.result.shifts[-1]
        # A step is followed by its start, unless an edit has replaced that.
        starts = {_offset(old, step): step for step in old.steps}
        followed = {shift.forward(at): step for at, step in starts.items()}
        old_sources = {step.source for step in old.steps}
        new_outputs = Counter(step.want for step in new.steps if step.want)
        new_outputs.subtract(step.want for step in old.steps)
        changed, written = set(), set()
        for position, step in enumerate(new.steps):
            start = _offset(new, step)
            before = followed.get(start) if shift.backward(start) in starts else None
            if step.want != before.want if before else new_outputs[step.want] > 0:
                written.add(position)
            elif step.has_code and step.source not in old_sources:
                changed.add(position)
        is_safe = all(fix.safe for fix, _ in self.standing(old))
        return Trial(old, new, changed | written, written, must_pass=not is_safe)

    def undo(self, trial: Trial) -> None:
        """Refuses the fixes at the doubted statements or, if there are none, all in the example."""
        old, new, shift = trial.original, trial.example, self.result.shifts[-1]
        starts = sorted(_offset(old, step) for step in old.steps if step.has_code or step.want)
        by_statement = {
            bisect_right(starts, shift.backward(_offset(new, new.steps[position]))): doubt
            for position, doubt in trial.doubts.items()
            if position is not None
        }
        doubted = {}
        for fix, offset in self.standing(old):
            if doubt := by_statement.get(bisect_right(starts, offset)):
                doubted[fix] = doubt
        first, *_ = trial.doubts.values()
        self._refused |= doubted or {fix: first for fix, _ in self.standing(old)}


def _offset(example: Example, step: Step) -> int:
    """Where a step starts in its file."""
    assert example.docstring
    return example.docstring.row_span(step.row).start


def _moved_to(example: Example, outcome: Outcome) -> Outcome:
    """A verdict at the lines to which the other changes in the file have moved its example."""
    old, growth = outcome.example, example.line - outcome.example.line
    failures = [
        replace(failure, line=failure.line + growth)
        if old.line <= failure.line <= old.end_line
        else failure
        for failure in outcome.failures
    ]
    unrun_lines = tuple(line + growth for line in outcome.unrun_lines)
    outcome = replace(outcome, example=example, unrun_lines=unrun_lines)
    return outcome.with_failures(failures) if failures else outcome


@dataclass
class Trial:
    """A changed example, what has to hold for it, and what its runs have shown.

    Attributes:
        changed: The positions of the steps that have to run and to show what they expect.
        written: Those of them whose expected output is new.
        must_pass: Whether all other steps have to pass too.
        outcomes: The first is that of another reader.
        doubts: Why the change cannot stay, by the position of the step at fault, if one is.
    """

    original: Example
    example: Example
    changed: Collection[int]
    written: Collection[int]
    must_pass: bool
    outcomes: list[Outcome] = field(default_factory=list)
    doubts: Mapping[int | None, Objection] = field(default_factory=dict)

    def doubts_after(
        self, outcome: Outcome, private: PrivateValues
    ) -> Mapping[int | None, Objection]:
        """What a run has against the steps, or else against the change as a whole."""
        steps, matching = self.example.steps, matching_steps(outcome)
        doubts: dict[int | None, Objection] = {}
        where = " for another reader" if outcome is self.outcomes[0] and self.written else ""
        outputs = {output.step: output for output in outcome.outputs}
        unrun = [at for at, step in enumerate(steps) if step.has_code and at not in outputs]
        for at in sorted(self.changed):
            output, is_written = outputs.get(at), at in self.written
            if is_written and (name := private.first_in(steps[at].want, self.original)):
                doubts[at] = Objection(f"the output holds {name}", Refusal.UNFIT_TO_RECORD)
            elif output is None:
                # Output that is only removed may have stood below a comment, which does not run.
                if steps[at].has_code or steps[at].want:
                    doubts[at] = not_run(outcome, at, f"the statement{where}")
            elif is_written and unrun and unrun[0] < at:
                doubts[at] = not_run(outcome, unrun[0], "a statement above it")
            elif is_written and output.error:
                doubts[at] = Objection(f"it raises {brief(output.error)}{where}", Refusal.FAILING)
            elif is_written and at not in matching:
                doubts[at] = _VARIES
        first, latest = _shown_by_step(self.outcomes[0]), _shown_by_step(outcome)
        doubts = doubts or {at: _VARIES for at in self.written if latest[at] != first[at]}
        if not doubts and self.must_pass and outcome.status is not Status.PASSED:
            reason = f"the example then does not pass: {brief(outcome.reason)}"
            return {None: Objection(f"the change is undone, because {reason}", Refusal.FAILING)}
        return doubts

    def runs_against_chance(self) -> int:
        """How many more runs it takes, if changed output follows a draw that has no seed."""
        draws = unseeded_draws(*self.outcomes[:2])
        first_draw = min(draws.values(), default=math.inf)
        is_after = any(self.example.steps[at].want and at >= first_draw for at in self.changed)
        return more_runs(*self.outcomes) if is_after else 0

    def may_be_in_hash_order(self) -> bool:
        """Whether new output is two or three strings, which a few hash seeds may order alike."""
        for position in self.written:
            want = self.example.steps[position].want
            words = [] if re.search(r"[\d(]", want) else want.split()
            if 2 <= len(STRING.findall(want) or words) <= 3:
                return True
        return False


def confirm(trials: Sequence[Trial], runs: Runs) -> None:
    """Runs each trial until it has doubts: as another reader, here, and more often for chance."""

    def repeat(
        run: Callable[[Sequence[Example]], list[Outcome]], times: Callable[[Trial], int]
    ) -> None:
        queue = [trial for trial in trials if not trial.doubts for _ in range(times(trial))]
        for trial, outcome in zip(queue, run([trial.example for trial in queue]), strict=True):
            trial.outcomes.append(outcome)
            trial.doubts = trial.doubts or trial.doubts_after(outcome, runs.private)

    repeat(runs.as_other_reader, lambda trial: 1)
    repeat(runs.here, lambda trial: 1)
    repeat(runs.here, Trial.runs_against_chance)
    # The forks of one run share their hash seed, so each further seed takes a run of its own.
    for _ in range(_MORE_HASH_SEEDS):
        repeat(runs.as_other_reader, Trial.may_be_in_hash_order)


def unseeded_draws(first: Outcome, second: Outcome) -> dict[str, int]:
    """The position of the first draw from each generator whose state then differs between runs.

    The operating system's source, and a generator that is made without a seed, have the empty name.
    """
    draws: dict[str, int] = {}
    for output, other in zip(first.outputs, second.outputs, strict=False):
        step = first.example.steps[output.step]
        if not only_imports(step):
            for library, _ in set(output.generators) - set(other.generators):
                draws.setdefault(library, output.step)
        if uses_own_generator(step):
            draws.setdefault("", output.step)
    return draws


def more_runs(*outcomes: Outcome) -> int:
    """How many further runs tell chance from rule. A slow example is given fewer.

    Its fastest run counts, since a cold cache or a busy machine can hold up any single one.
    """
    seconds = min(outcome.seconds for outcome in outcomes)
    return min(_MORE_RUNS, int(_SECONDS_FOR_MORE_RUNS / (seconds or 1)) + 1)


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


def _shown_by_step(outcome: Outcome) -> dict[int, str]:
    """The real text that each step's expected output stands for, which no tolerance blurs."""
    steps = outcome.example.steps
    texts = dict.fromkeys(range(len(steps)), "")
    above: list[str] = []  # What has been printed since the last expected output.
    for output in outcome.outputs:
        if want := steps[output.step].want:
            text = with_addresses_elided(output.shown)
            if len(want.replace("<BLANKLINE>", "").split()) > len(text.split()):
                text = with_addresses_elided("".join(above)) + text
            # What the author's wildcard stands for is free to vary.
            texts[output.step] = text if want.count("...") <= text.count("...") else ""
            above.clear()
        else:
            above.append(output.printed)
    return texts


def not_run(outcome: Outcome, position: int, which: str = "the statement") -> Objection:
    step = outcome.example.steps[position]
    unmet = ", ".join(name for name in step.requires if name in outcome.unmet)
    why = "SKIP" if step.skip is not None else unmet and f"requires {unmet}"
    kind = Refusal.FAILING if outcome.status.is_bad and not why else Refusal.NOT_RUN
    return Objection(f"{which} did not run ({why or brief(outcome.reason) or 'skipif'})", kind)


def brief(text: str) -> str:
    """A text on one line. A long one keeps both ends, because an array has its values last."""
    words = text.split()
    if len(words) > 30:
        words = [*words[:10], "...", *words[-18:]]
    return " ".join(word if len(word) <= 400 else "..." for word in words)
