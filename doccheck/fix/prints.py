"""The proposer of `migrate --unsafe-fixes`: prints and seeds that make examples show output."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

from doccheck.compare.recognition import is_value
from doccheck.compare.tokens import tokens, with_addresses_elided
from doccheck.config import Settings
from doccheck.fix import comments as reading
from doccheck.fix.agreement import same_shape, values_agree
from doccheck.fix.codemods.statements import add_statements, seeded_source
from doccheck.fix.comments import Claim, Comment
from doccheck.fix.confirm import Runs, brief, more_runs, not_run, unseeded_draws
from doccheck.fix.edits import add_line, remove_comments, row_for_print, write_output
from doccheck.fix.loop import Drafts, Proposals
from doccheck.fix.migrate import (
    comment_finding,
    docstring_of,
    matched_comments,
    unconfirmed_comments,
)
from doccheck.fix.scope import Addition, Scope, given_imports, only_seeds, uses_own_generator
from doccheck.model import CannotEditError, Edit, Example, Finding, Outcome, Step
from doccheck.model.findings import Refusal

# A result of more elements or lines than this is shown by its shape.
_LARGEST_RESULT, _TALLEST_RESULT = 32, 12
# The author's own `print` is recorded up to this size.
_TALLEST_OUTPUT, _WIDEST_OUTPUT = 40, 200
_STAND_INS = ("{}.shape", "{}[0].shape", "len({})")
# It runs between the statements, binds no name, and shows nothing for a function or a layer.
_PROBE = "try: (lambda x: callable(x) or print(str(x)[:20000]))({}); pass\nexcept Exception: pass"


class _Sample(NamedTuple):
    """One run of an example, as if it had had no probes.

    Attributes:
        texts: By a step's position and an expression, what `print` shows for that after the step.
            The empty expression stands for what the step itself shows.
    """

    outcome: Outcome
    texts: dict[tuple[int, str], str]


class _Output(NamedTuple):
    """Texts to write after a step, by their expression as in `_Sample`, in place of comments."""

    finding: Finding
    position: int
    texts: dict[str, str]
    comments: Sequence[Comment] = ()


def prints_and_seeds(drafts: Drafts, outcomes: Sequence[Outcome], runs: Runs) -> Proposals:
    """Makes each example show verified output, for its comments or for its result."""
    given = {path: given_imports(draft.parsed, runs.settings) for path, draft in drafts.items()}
    studies = [
        _Study(outcome, Scope(example.steps, given[example.path]), runs.settings)
        for outcome in outcomes
        if (example := outcome.example).docstring and example.path in given and not example.skip
    ]
    _sample([study for study in studies if study.needs_probes], runs, seeded=False)
    _sample([study for study in studies if study.first_draw is not None], runs, seeded=True)
    # A value that contradicts its comment may be random, and have come out the same by chance.
    unsure = [study for study in studies if study.may_be_chance()]
    _sample([study for study in unsure for _ in range(more_runs(study.outcome))], runs, False)
    return {study.outcome.example: study.findings() for study in studies}


def _sample(studies: Sequence[_Study], runs: Runs, seeded: bool) -> None:
    probed = [study.probed(seeded) for study in studies]
    outcomes = runs.here([example for example, _ in probed])
    for study, (_, meanings), outcome in zip(studies, probed, outcomes, strict=True):
        outputs, texts = [], {}
        for output in (output for output in outcome.outputs if output.step in meanings):
            position, expression = meanings[output.step]
            texts[position, expression] = output.printed if expression else output.shown
            outputs += [] if expression else [output._replace(step=position)]
        outcome = replace(outcome, example=study.outcome.example, outputs=tuple(outputs))
        # The output is taken from the last sample, which has the seeds if there are any.
        study.samples.insert(len(study.samples) - study.is_seeded, _Sample(outcome, texts))
        study.is_seeded |= seeded


class _Study:
    """What is to be shown in one example, and the runs that tell what that is."""

    def __init__(self, outcome: Outcome, scope: Scope, settings: Settings) -> None:
        self.outcome, self._scope, self._settings = outcome, scope, settings
        self._docstring, self._steps = docstring_of(outcome), outcome.example.steps
        shown = {(output.step, ""): output.shown for output in outcome.outputs}
        self.samples, self.is_seeded, self._is_unsure = [_Sample(outcome, shown)], False, False
        self._ran = {output.step for output in outcome.outputs}
        # Only a mismatch can be put right here. After anything worse, no new code could be kept.
        self._is_hopeless = any(failure.kind != "output" for failure in outcome.failures)
        self._claims = reading.claims_in(outcome.example)
        self._commented = unconfirmed_comments(outcome)
        self._last = max((at for at, step in enumerate(self._steps) if step.has_code), default=0)
        has_output = any(step.want or not step.code[0].prompt for step in self._steps)
        is_sound = self._ran and not outcome.status.is_bad
        self._is_bare = bool(is_sound) and not (has_output or self._claims or self._commented)

    @cached_property
    def _expressions(self) -> dict[int, list[str]]:
        """What has to be looked at after each step."""
        expressions: dict[int, list[str]] = defaultdict(list)
        for position, _, readings in self._claims:
            expressions[position] += [expression for group in readings for expression in group]
        for name in reading.results_of(self._steps[self._last]) if self._is_bare else ():
            expressions[self._last] += [name, *(form.format(name) for form in _STAND_INS)]
        return {at: [*dict.fromkeys(found)] for at, found in expressions.items() if at in self._ran}

    @property
    def needs_probes(self) -> bool:
        is_in_order = not (self._is_bare or self._commented or self.outcome.failures)
        may_draw = any(output.generators for output in self.outcome.outputs)
        may_draw = may_draw or any(map(uses_own_generator, self._steps))
        return not self._is_hopeless and bool(self._expressions or (may_draw and not is_in_order))

    @cached_property
    def _draws(self) -> dict[str, int]:
        outcomes = [sample.outcome for sample in self.samples]
        return unseeded_draws(outcomes) if len(outcomes) > 1 else {}

    @property
    def first_draw(self) -> int | None:
        return min(self._draws.values(), default=None)

    @cached_property
    def _seeds(self) -> list[Addition]:
        with suppress(CannotEditError):  # The output then turns out to vary.
            user = self._steps[self.first_draw or 0]
            return self._scope.seeds_for(user, self._draws.keys() - {""})
        return []

    def probed(self, seeded: bool) -> tuple[Example, dict[int, tuple[int, str]]]:
        """The example with its probes, and the key in `_Sample.texts` for each of its steps."""
        steps, meanings = [], {}
        for position, step in enumerate(self._steps):
            if seeded:
                seeds = [seed.code for seed in self._seeds if seed.row == step.code[0].row]
                steps += [_with_code(step, code, want="") for code in seeds]
                step = _with_code(step, seeded_source(step.source, self._scope), want=step.want)
            meanings[len(steps)] = position, ""
            steps.append(step)
            for expression in self._expressions.get(position, ()):
                meanings[len(steps)] = position, expression
                steps.append(_with_code(step, _PROBE.format(expression), want=""))
        return replace(self.outcome.example, steps=tuple(steps)), meanings

    def may_be_chance(self) -> bool:
        if self.is_seeded:
            self._outputs()
        return self._is_unsure

    def findings(self) -> list[Finding]:
        outputs = self._outputs()
        listed = [output.finding for output in outputs if output.finding.obstacle]
        outputs = [output for output in outputs if not output.finding.obstacle]
        first_draw = self.first_draw
        if first_draw is not None and any(output.position >= first_draw for output in outputs):
            # The outputs stand or fall with the seeds, so they have one fix.
            return [*listed, *self._fixed(outputs, seeded=True)]
        by_position = defaultdict(list)
        for output in outputs:
            by_position[output.position].append(output)
        for group in by_position.values():
            listed += self._fixed(group, seeded=False)
        return listed

    def _fixed(self, outputs: Sequence[_Output], seeded: bool) -> list[Finding]:
        adds_code = seeded or any(any(output.texts) for output in outputs)
        first = outputs[0].finding.fixed_by(self._edits(outputs, seeded), safe=not adds_code)
        return [replace(out.finding, fix=first.fix) for out in outputs] if first.fix else [first]

    def _edits(self, outputs: Sequence[_Output], seeded: bool) -> Iterator[Edit]:
        docstring = self._docstring
        for _, position, texts, comments in outputs:
            step, below = (
                self._steps[position],
                reading.next_statement(self.outcome.example, position),
            )
            # A statement that prints the value already gets the output, and no second one is added.
            near = (self._steps[at] for at in (below, position) if at is not None)
            printers = {reading.printed_by(other): other for other in near if not other.want}
            for expression, text in texts.items():
                if printer := printers.get(expression) if expression else step:
                    yield from write_output(docstring, printer, text)
                else:
                    row = row_for_print(step, comments)
                    yield from add_line(docstring, step, row, f"print({expression})", text)
            yield from remove_comments(docstring, step, comments)
        if seeded:
            yield from add_statements(docstring, self._steps, self._seeds, seed_in=self._scope)

    def _outputs(self) -> list[_Output]:
        """All that is to be written, and all that has to be left."""
        outputs, taken = [], set[int]()
        for positions, comments, text in matched_comments(self.samples[-1].outcome, self._gives):
            finding = comment_finding(self._docstring, comments)
            outputs.append(_Output(finding, positions[-1], {"": text}, comments))
            taken.update(positions)
        claims = [claim for claim in self._claims if claim.position not in taken]
        outputs += map(self._for_claim, claims)
        taken.update(claim.position for claim in claims)
        outputs += [_Output(self._commented[at], at, {}) for at in self._commented.keys() - taken]
        if self._is_bare and not outputs:
            return [*self._for_own_prints()] or [self._for_result()]
        return [*outputs, *self._for_random_outputs()]

    def _text(self, position: int, expression: str) -> str:
        return self.samples[-1].texts.get((position, expression), "")

    def _is_random(self, keys: Sequence[tuple[int, str]]) -> bool:
        texts = (
            {sample.texts[key] for sample in self.samples if key in sample.texts} for key in keys
        )
        return any(len({*map(with_addresses_elided, seen)}) > 1 for seen in texts)

    def _gives(
        self, said: str, real: str, positions: Sequence[int], expressions: Sequence[str] = ("",)
    ) -> bool:
        """Whether a comment agrees with real output, or is another draw of it."""
        if values_agree(said, real, self._settings):
            return True
        if not self.is_seeded or not same_shape(said, real, self._settings):
            return False
        is_random = self._is_random([(at, part) for at in positions for part in expressions])
        self._is_unsure |= not is_random and max(positions) >= (self.first_draw or 0)
        return is_random

    def _for_claim(self, claim: Claim) -> _Output:
        position, value, readings = claim
        finding = comment_finding(self._docstring, value.comments)
        refusal = partial(_refused, finding, position)
        if position not in self._ran:
            return refusal(*not_run(self.outcome, position)[:2])
        if self._is_hopeless:
            reason = f"the example does not pass: {brief(self.outcome.reason)}"
            return refusal(reason, Refusal.FAILING)
        seen = {}
        for group in readings:
            texts = {expression: self._text(position, expression) for expression in group}
            if all(texts.values()):
                seen[group] = texts, "".join(texts.values())
        # A reading that agrees goes before one that merely has the same shape.
        for group in sorted(
            seen, key=lambda at: not values_agree(value.text, seen[at][1], self._settings)
        ):
            if self._gives(value.text, seen[group][1], [position], group):
                return _Output(finding, position, seen[group][0], value.comments)
        if not seen:
            return refusal(f"`{readings[0][0]}` cannot be printed there", Refusal.CONTRADICTED)
        group = min(seen, key=lambda group: abs(len(seen[group][1]) - len(value.text)))
        return refusal(f"`{', '.join(group)}` is {brief(seen[group][1])}", Refusal.CONTRADICTED)

    def _for_random_outputs(self) -> Iterator[_Output]:
        """New text for the expected outputs that are one draw of what their statement shows."""
        failed = {output.step for output in self.outcome.outputs if not output.matches}
        for output in self.samples[-1].outcome.outputs if self.is_seeded else ():
            position, step = output.step, self._steps[output.step]
            if not step.want or output.error or (output.matches and position not in failed):
                continue
            finding = self._finding(position, "the expected output is random", "unseeded-random")
            texts = [text for text in (output.printed, output.shown) if text]
            if text := next((t for t in texts if self._gives(step.want, t, [position])), ""):
                yield _Output(finding, position, {"": text})
            elif self._is_random([(position, "")]):
                reason = f"the run shows something of another form: {brief(output.shown)}"
                yield _refused(finding, position, reason, Refusal.CONTRADICTED)

    def _for_own_prints(self) -> Iterator[_Output]:
        """For an example without output: what its prints show, or else its last expression."""
        outputs, last = self.samples[-1].outcome.outputs, self._steps[self._last]
        texts = {
            out.step: out.printed for out in outputs if reading.has_print(self._steps[out.step])
        }
        match reading.last_statement(last):
            case ast.Expr(ast.Constant()):
                pass  # A string that serves as a comment.
            case _ if not any(map(str.strip, texts.values())) and not only_seeds(last):
                texts = {self._last: self._text(self._last, "")}
        for position, text in texts.items():
            finding = self._finding(position, "nothing checks what this statement shows")
            if text.strip() and (reason := self._why_unfit(position, text)):
                yield _refused(finding, position, reason, Refusal.UNFIT_TO_RECORD)
            elif text.strip():
                yield _Output(finding, position, {"": text})

    def _for_result(self) -> _Output:
        """A print of what the last statement has computed, or of its shape if that is large."""
        last, texts = self._last, {}
        # Memory that nobody has filled often holds zeros, run after run.
        may_be_unfilled = any(re.search(r"empty\w*\(", step.source) for step in self._steps)
        for name in reading.results_of(self._steps[last]):
            whole = self._text(last, name)
            if whole.strip() in ("", "None", "[]", "{}", "()") or whole.startswith("<"):
                continue
            forms = _STAND_INS if may_be_unfilled or not _is_small(whole) else ("{}",)
            for expression in (form.format(name) for form in forms):
                if (text := self._text(last, expression)) and not self._why_unfit(last, text):
                    texts[expression] = text
                    break
        finding = self._finding(last, "the example shows nothing")
        if not texts:
            return _refused(
                finding, last, "it ends in no result to print", Refusal.WITHOUT_A_RESULT
            )
        return _Output(finding, last, texts)

    def _finding(self, position: int, message: str, rule: str = "missing-output") -> Finding:
        """An example is in order without output, so having to leave it so is no failure."""
        span, owner = (
            self._docstring.row_span(self._steps[position].code[0].row),
            self._docstring.name,
        )
        return Finding(span, message, rule=rule, owner=owner, is_cosmetic=rule == "missing-output")

    def _why_unfit(self, position: int, text: str) -> str:
        """Why output that nobody asked for should not be written. Empty if it may be."""
        lines = text.splitlines()
        if len(lines) > _TALLEST_OUTPUT or max(map(len, lines)) > _WIDEST_OUTPUT:
            return f"the output has more than {_TALLEST_OUTPUT} lines or {_WIDEST_OUTPUT} columns"
        if with_addresses_elided(text) != text:
            return "the output holds the address of an object"
        comments = reading.comments_after(self.outcome.example, position)
        if any(re.search(r"(?<!\w)\[[\[\s]*[-+.\d]", comment.text) for comment in comments):
            return "a comment there may give it already"
        below = (
            line.text.strip()
            for line in self._docstring.lines[self._steps[position].want_rows.stop :]
        )
        if is_value(next(filter(None, below), "")):
            return "the text below the blank line may give it already"
        return ""


def _refused(finding: Finding, position: int, reason: str, kind: Refusal | None) -> _Output:
    return _Output(finding.refused(reason, kind), position, {})


def _with_code(step: Step, code: str, want: str) -> Step:
    """A step that runs under the same directives."""
    lines = tuple(step.code[0]._replace(code=line) for line in code.split("\n"))
    return replace(step, code=lines, want=want)


def _is_small(text: str) -> bool:
    """Whether a result is shown whole. A nan from made-up input would read as the usual result."""
    numbers = sum(bool(token.parts) for token in tokens(text))
    is_short = numbers <= _LARGEST_RESULT and text.count("\n") <= _TALLEST_RESULT
    return is_short and not re.search(r"\.\.\.|\bnan\b", text)
