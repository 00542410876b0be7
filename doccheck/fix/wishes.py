"""What `migrate --unsafe-fixes` would like an example to show, and whether its runs allow that."""

from __future__ import annotations

import ast
import datetime
import os
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from doccheck.codemods.claims import (
    Claim,
    Reading,
    Stated,
    claims_in,
    is_computation,
    last_assignment,
    targets_of,
)
from doccheck.codemods.seeds import only_seeds
from doccheck.collect.comments import (
    Comment,
    comments_after,
    has_print,
    output_comment,
    without_label,
)
from doccheck.compare.agreement import values_agree
from doccheck.compare.recognition import is_value
from doccheck.compare.tokens import with_addresses_elided
from doccheck.config import Settings
from doccheck.fix.causes import Cause, brief, not_run, refused
from doccheck.fix.likeness import same_shape
from doccheck.fix.migration import comment_finding, matched_comments
from doccheck.fix.observation import Observation, Sight
from doccheck.model import Docstring, Finding, Outcome, Step
from doccheck.syntax.snippets import parse_snippet

MISSING_OUTPUT, UNSEEDED = "missing-output", "unseeded-random"
# A result of more elements or lines than this is shown by its shape.
_LARGEST_RESULT, _TALLEST_RESULT = 32, 12
# The author's own `print` is recorded up to this size.
_TALLEST_OUTPUT, _WIDEST_OUTPUT = 40, 200
_STAND_INS = ("{}.shape", "{}[0].shape", "len({})")
_ABSOLUTE_PATH = re.compile(r"(?<![\w./])(?:/|[A-Z]:\\+)[\w.-]+(?=[/\\])")
_UNINITIALISED = re.compile(r"empty\w*\(")
_LIST_OF_NUMBERS = re.compile(r"(?<!\w)\[[\[\s]*[-+.\d]")
_NAN = re.compile(r"\bnan\b")
VARIES = "the output differs from run to run, and no seed stops that"


class Wish(NamedTuple):
    """Output to write after the step at `position`. It is refused if its finding has an obstacle.

    Attributes:
        shown: Each expression to print, with its text. An empty one stands for what the step itself shows.
        comments: Those that it replaces.
        needs_seed: Whether the output is random.
    """

    finding: Finding
    position: int
    shown: tuple[tuple[str, str], ...] = ()
    comments: Sequence[Comment] = ()
    needs_seed: bool = False

    def refused(self, cause: Cause, detail: str) -> Wish:
        return self._replace(finding=refused(self.finding, cause, detail))


class Wishes:
    """Those of one example. `outcome` is a recorded run of it."""

    def __init__(self, outcome: Outcome, docstring: Docstring, settings: Settings) -> None:
        self._outcome, self._example, self._docstring = outcome, outcome.example, docstring
        self._settings, self._steps = settings, outcome.example.steps
        self._outputs = {output.step: output for output in outcome.outputs}
        replaced = {
            match.position
            for match in matched_comments(outcome, partial(values_agree, settings=settings))
        }
        self._claims = [
            claim for claim in claims_in(self._example) if claim.position not in replaced
        ]
        self._commented = replaced | {
            at for at in self._outputs if output_comment(self._example, at)
        }
        has_output = any(step.want or not step.code[0].prompt for step in self._steps)
        # Whether it has no output in any form.
        self._is_bare = bool(self._outputs) and not (has_output or self._claims or self._commented)
        # Only a mismatch can be put right here. After anything worse no change could be kept.
        self._is_hopeless = any(failure.kind != "output" for failure in outcome.failures)
        self._last = max((at for at, step in enumerate(self._steps) if step.has_code), default=0)

    def sights(self) -> list[Sight]:
        """What has to be seen in order to decide."""
        wanted = [
            Sight(at)
            for at in self._outputs
            if self._is_bare or self._steps[at].want or at in self._commented
        ]
        for claim in self._claims:
            readings = (reading for value in claim.values for reading in value.readings)
            wanted += [
                Sight(claim.position, expression) for reading in readings for expression in reading
            ]
        wanted += [
            Sight(self._last, form.format(name))
            for name in self._results()
            for form in ("{}", *_STAND_INS)
        ]
        return [
            sight
            for sight in dict.fromkeys(wanted)
            if sight.position in self._outputs and not self._is_hopeless
        ]

    def decide(self, plain: Observation, seeded: Observation | None = None) -> list[Wish]:
        """Goes by the runs with seeds, if there were any. Without them, a wish that needs a seed is refused."""
        evidence = _Evidence(plain, seeded or plain, is_final=seeded is not None)
        wishes = [
            *(self._claimed(claim, evidence) for claim in self._claims),
            *self._random_outputs(evidence),
        ]
        if self._is_bare and not self._outcome.status.is_bad:
            wishes += map(evidence.with_seed_for_shapes, self._first_outputs(evidence))
        return [evidence.held_to_stability(wish) for wish in wishes]

    def _claimed(self, claim: Claim, evidence: _Evidence) -> Wish:
        wish = Wish(
            comment_finding(self._docstring, claim.comments),
            claim.position,
            comments=claim.comments,
        )
        if claim.position not in self._outputs:
            return wish._replace(
                finding=not_run(wish.finding, self._outcome, self._steps[claim.position])
            )
        if self._is_hopeless:
            return wish.refused(
                Cause.FAILING, f"the example does not pass: {brief(self._outcome.reason)}"
            )
        for value in claim.values:
            texts = {reading: evidence.texts(claim.position, reading) for reading in value.readings}
            texts = {reading: text for reading, text in texts.items() if text}
            if not texts:
                return wish.refused(
                    Cause.CONTRADICTED, f"`{value.readings[0][0]}` cannot be printed there"
                )
            if (reading := self._fitting(value, texts, claim.position, evidence)) is None:
                reading = min(
                    texts, key=lambda one: abs(len("".join(texts[one])) - len(value.text))
                )
                return wish.refused(
                    Cause.CONTRADICTED,
                    f"`{', '.join(reading)}` is {brief(''.join(texts[reading]))}",
                )
            wish = wish._replace(shown=(*wish.shown, *zip(reading, texts[reading], strict=True)))
        return wish

    def _fitting(
        self, value: Stated, texts: dict[Reading, list[str]], position: int, evidence: _Evidence
    ) -> Reading | None:
        agreeing = (
            one for one in texts if values_agree(value.text, "".join(texts[one]), self._settings)
        )
        random = (
            one for one in texts if any(evidence.is_random(Sight(position, part)) for part in one)
        )
        alike = (
            one for one in random if same_shape(value.text, "".join(texts[one]), self._settings)
        )
        return next(agreeing, None) or next(alike, None)

    def _random_outputs(self, evidence: _Evidence) -> Iterator[Wish]:
        """The comments and the expected outputs that give one draw of what a statement shows."""
        outcomes = evidence.latest.outcomes
        for match in (
            matched_comments(outcomes[0], partial(same_shape, settings=self._settings))
            if outcomes
            else ()
        ):
            if any(evidence.is_random(Sight(at)) for at in match.positions):
                finding = comment_finding(self._docstring, match.comments)
                wish = Wish(
                    finding, match.position, (("", match.text),), match.comments, needs_seed=True
                )
                varies = any(evidence.latest.varies(Sight(at)) for at in match.positions)
                yield wish.refused(Cause.VARYING, VARIES) if varies else wish
        failed = {
            one.step
            for outcome in evidence.plain.outcomes
            for one in outcome.outputs
            if not one.matches
        }
        for output in outcomes[0].outputs if outcomes else ():
            step = self._steps[output.step]
            if (
                step.want
                and output.step in failed
                and not output.error
                and evidence.is_random(Sight(output.step))
            ):
                span = self._docstring.row_span(step.want_rows.start)
                wish = Wish(
                    Finding(span, "the expected output is random", rule=UNSEEDED), output.step
                )
                text = next(
                    (
                        text
                        for text in (output.printed, output.shown)
                        if same_shape(step.want, text, self._settings)
                    ),
                    "",
                )
                detail = f"the run shows another shape: {brief(output.shown)}"
                yield (
                    wish._replace(shown=(("", text),))
                    if text
                    else wish.refused(Cause.CONTRADICTED, detail)
                )

    def _first_outputs(self, evidence: _Evidence) -> Iterator[Wish]:
        """Output for an example that has none: that of its own prints or its last expression, or else its result."""
        outputs = evidence.latest.outcomes[0].outputs
        texts = {
            one.step: one.printed
            for one in outputs
            if one.printed.strip() and has_print(self._steps[one.step])
        }
        if not texts and _is_worth_showing(self._steps[self._last]):
            texts = {
                one.step: one.shown
                for one in outputs
                if one.step == self._last and one.shown.strip()
            }
        for position, text in texts.items():
            wish = self._for_missing_output(position, "nothing checks what this statement shows")
            if why := self._why_unfit(position, text):
                yield wish.refused(Cause.UNFIT_TO_RECORD, why)
            else:
                yield wish._replace(shown=(("", text),))
        if not texts and self._last in self._outputs:
            wish = self._for_missing_output(self._last, "the example shows nothing")
            shown = self._shown_results(evidence)
            yield (
                wish._replace(shown=shown)
                if shown
                else wish.refused(Cause.WITHOUT_A_RESULT, "it ends in no result to print")
            )

    def _for_missing_output(self, position: int, message: str) -> Wish:
        """An example is in order without output, so leaving it so is no failure."""
        span = self._docstring.row_span(self._steps[position].code[0].row)
        return Wish(Finding(span, message, rule=MISSING_OUTPUT, is_cosmetic=True), position)

    def _results(self) -> tuple[str, ...]:
        assignment = last_assignment(self._steps[self._last]) if self._is_bare else None
        return targets_of(assignment) if assignment and is_computation(assignment) else ()

    def _shown_results(self, evidence: _Evidence) -> tuple[tuple[str, str], ...]:
        # Memory that nobody has filled often holds zeros, run after run.
        may_be_unfilled = any(_UNINITIALISED.search(step.source) for step in self._steps)
        shown = []
        for name in self._results():
            sight = Sight(self._last, name)
            value = evidence.latest.value(sight)
            if value and not (value.is_result and value.size):
                continue
            is_large = (
                not value
                or value.size > _LARGEST_RESULT
                or value.text.count("\n") > _TALLEST_RESULT
            )
            is_unsteady = may_be_unfilled or (evidence.is_final and evidence.latest.varies(sight))
            # Made-up input can give nan, which would read as the function's usual result.
            is_unsteady = is_unsteady or bool(
                value and evidence.is_random(sight) and _NAN.search(value.text)
            )
            for expression in (
                [form.format(name) for form in _STAND_INS] if is_large or is_unsteady else [name]
            ):
                texts = evidence.texts(self._last, (expression,))
                if texts and texts[0].strip() and not self._why_unfit(self._last, texts[0]):
                    shown.append((expression, texts[0]))
                    break
        return tuple(shown)

    def _why_unfit(self, position: int, text: str) -> str:
        """Why output that nobody asked for should not be written. Empty if it may be."""
        lines = text.splitlines()
        if len(lines) > _TALLEST_OUTPUT or max(map(len, lines)) > _WIDEST_OUTPUT:
            return f"the output has more than {_TALLEST_OUTPUT} lines or {_WIDEST_OUTPUT} columns"
        if with_addresses_elided(text) != text:
            return "the output holds the address of an object"
        if datetime.date.today().isoformat() in text or any(
            map(os.path.exists, _ABSOLUTE_PATH.findall(text))
        ):
            return "the output holds today's date or a path of this machine"
        comments = (comment.text for comment in comments_after(self._example, position))
        if any(
            is_value(without_label(comment)) or _LIST_OF_NUMBERS.search(comment)
            for comment in comments
        ):
            return "a comment there may give it already"
        below = (
            line.text.strip()
            for line in self._docstring.lines[self._steps[position].want_rows.stop :]
        )
        if is_value(next(filter(None, below), "")):
            return "the text below the blank line may give it already"
        return ""


def _is_worth_showing(step: Step) -> bool:
    """False for a seed, whose value is its generator, and for a string that serves as a comment."""
    last = (parse_snippet(step.source).body or [None])[-1]
    return not (
        only_seeds(step) or (isinstance(last, ast.Expr) and isinstance(last.value, ast.Constant))
    )


class _Evidence(NamedTuple):
    """The runs without seeds, and those with them. `is_final` says that there will be no further ones."""

    plain: Observation
    latest: Observation
    is_final: bool

    def is_random(self, sight: Sight) -> bool:
        return self.plain.varies(sight)

    def texts(self, position: int, reading: Reading) -> list[str]:
        """What each expression shows. Empty if one of them has no value."""
        values = [self.latest.value(Sight(position, expression)) for expression in reading]
        return [value.text for value in values if value] if all(values) else []

    def with_seed_for_shapes(self, wish: Wish) -> Wish:
        """No author has vouched for such a shape, and it may be random, as is the length of a decoded sequence."""
        sights = (Sight(wish.position, expression) for expression, _ in wish.shown)
        return wish._replace(needs_seed=any(map(self.plain.is_shape_after_a_draw, sights)))

    def held_to_stability(self, wish: Wish) -> Wish:
        if wish.finding.obstacle:
            return wish
        sights = [Sight(wish.position, expression) for expression, _ in wish.shown]
        wish = wish._replace(needs_seed=wish.needs_seed or any(map(self.is_random, sights)))
        return wish.refused(Cause.VARYING, VARIES) if any(map(self.latest.varies, sights)) else wish
