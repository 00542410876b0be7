"""Runs examples again and again with probes between their statements, to see what they hold and what of it varies."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from doccheck.codemods.scope import only_imports
from doccheck.compare.tokens import with_addresses_elided
from doccheck.fix import probe
from doccheck.model import CodeLine, Example, Outcome, Status, Step, StepOutput

# Each call runs its examples in new processes, and records what each step showed.
Run = Callable[[Sequence[Example]], Iterable[Outcome]]

# The probe is kept out of the example's namespace, where the example could see it.
_NAME = "_doccheck_probe"
_PROBE = f"__import__('sys').modules[{_NAME!r}]"
_SEEDS = re.compile(r"seed\w*\(")
_OWN_GENERATOR = re.compile(r"\b(?:default_rng|RandomState|Random)\(\)|\b(?:secrets|uuid)\.")
_ONLY_A_SHAPE = re.compile(
    r"(?:print\()?(?:[\w.\[\]]+\.(?:shape|size\(\))|len\([\w.\[\]]+\))\)?\s*(?:#.*)?"
)
# A coin falls the same way in twelve runs once in two thousand times. A slow example is given fewer.
_MORE_RUNS = 10
_SECONDS_FOR_MORE_RUNS = 10.0


class Sight(NamedTuple):
    """An expression after the step at `position`. Without one, what that step itself shows."""

    position: int
    expression: str = ""


class Value(NamedTuple):
    """`is_result` is False for what no reader would want to see, such as None, a function or a set in any order."""

    text: str
    size: int = 1
    is_result: bool = True


@dataclass(eq=False)
class Observation:
    """One example, what to look at in it, and what its runs so far have shown.

    Attributes:
        prepared: By position, the statements to run in place of a step's own. The last one stands for the step.
        outcomes: As if there had been no probes.
        unseeded: The libraries whose generator it drew from before any seed.
    """

    example: Example
    sights: Collection[Sight]
    prepared: Mapping[int, Sequence[str]] = field(default_factory=dict)
    outcomes: list[Outcome] = field(default_factory=list)
    unseeded: set[str] = field(default_factory=set)
    _values: list[dict[Sight, Value]] = field(default_factory=list)
    _first_draw: int | None = None

    def value(self, sight: Sight) -> Value | None:
        return self._values[0].get(sight) if self._values else None

    def varies(self, sight: Sight) -> bool:
        return (
            len(
                {
                    with_addresses_elided(one[sight].text) if sight in one else None
                    for one in self._values
                }
            )
            > 1
        )

    def is_shape_after_a_draw(self, sight: Sight) -> bool:
        """A shape seldom depends on a draw, so repeated runs are no good at telling whether this one does."""
        source = sight.expression or self.example.steps[sight.position].source
        return self._follows_a_draw(sight) and bool(_ONLY_A_SHAPE.fullmatch(source))

    @property
    def may_be_chance(self) -> bool:
        """Whether something has been the same so far, though it comes after a random draw."""
        return any(
            self._follows_a_draw(sight)
            and (value := self.value(sight))
            and value.text
            and not self.varies(sight)
            and not self.is_shape_after_a_draw(sight)
            for sight in self.sights
        )

    def _follows_a_draw(self, sight: Sight) -> bool:
        return self._first_draw is not None and sight.position >= self._first_draw

    def probed(self) -> tuple[Example, dict[int, int]]:
        """The example with its probes, and the positions that its own steps have there."""
        steps, positions, previous = [_added(self.example.steps[0], _installation())], {}, -1
        for position, step in enumerate(self.example.steps):
            # A probe goes above the next statement, because expected output may stand below a comment.
            if step.has_code:
                steps.append(_added(step, self._looks(previous)))
                previous = position
            if position in self.prepared:
                *before, own = self.prepared[position]
                steps += [_added(step, code) for code in before]
                step = replace(
                    step, code=tuple(step.code[0]._replace(code=line) for line in own.split("\n"))
                )
            positions[len(steps)] = position
            steps.append(step)
        steps.append(_added(steps[-1], f"{self._looks(previous)}; {_PROBE}.report()"))
        return replace(self.example, steps=tuple(steps)), positions

    def add(self, outcome: Outcome, positions: Mapping[int, int]) -> None:
        outputs = tuple(
            one._replace(step=positions[one.step])
            for one in outcome.outputs
            if one.step in positions
        )
        if (
            outcome.failure
        ):  # The positions count the added steps too, so the lines have to tell the statements.
            outcome = outcome.with_failures(
                [replace(failure, step=None) for failure in outcome.failures]
            )
        self.outcomes.append(replace(outcome, example=self.example, outputs=outputs))
        values = {Sight(one.step): Value(one.shown) for one in outputs}
        self._values.append(values)
        if (report := _report(outcome.outputs)) is None:
            # It ended early, so nothing is known about its draws.
            self._first_draw = 0 if outcome.status is Status.FAILED else self._first_draw
            return
        ran = {one.step for one in outputs}
        for seen in (seen for seen in report["values"] if seen["position"] in ran):
            values[Sight(seen["position"], seen["expression"])] = Value(
                seen["text"], seen["size"], seen["is_result"]
            )
        self._note_draws(report["changes"])

    def _note_draws(self, changes: Iterable[tuple[int, str]]) -> None:
        steps = self.example.steps
        sources = ["\n".join(self.prepared.get(at, [step.source])) for at, step in enumerate(steps)]
        draws = [at for at, source in enumerate(sources) if _OWN_GENERATOR.search(source)]
        seeded = set()
        for position, library in (
            change for change in changes if not only_imports(steps[change[0]])
        ):
            if _SEEDS.search(sources[position]):
                seeded.add(library)
            elif library not in seeded:
                self.unseeded.add(library)
                draws.append(position)
        self._first_draw = min(draws, default=None)

    def _looks(self, position: int) -> str:
        expressions = (
            sight.expression
            for sight in self.sights
            if sight.position == position and sight.expression
        )
        looks = (
            f"{_PROBE}.look({position}, {expression!r}, lambda: {expression})"
            for expression in expressions
        )
        return "; ".join([f"{_PROBE}.after({position})", *looks])


def observe(observations: Sequence[Observation], run: Run, *, times: int = 1) -> None:
    """Runs each example that many times, and then more often those whose sameness may be chance."""
    for _ in range(times):
        _run_each(observations, run)
    doubtful = [one for one in observations if one.may_be_chance]
    counts = (
        min(_MORE_RUNS, int(_SECONDS_FOR_MORE_RUNS / (one.outcomes[0].seconds or 1)) + 1)
        for one in doubtful
    )
    _run_each([one for one, count in zip(doubtful, counts, strict=True) for _ in range(count)], run)


def _run_each(observations: Sequence[Observation], run: Run) -> None:
    probed = {
        example: (one, positions) for one in observations for example, positions in [one.probed()]
    }
    for outcome in run(list(probed)) if probed else ():
        observation, positions = probed[outcome.example]
        observation.add(outcome, positions)


def _added(neighbour: Step, code: str) -> Step:
    """A step that always runs, and whose output does not count even under `strict`."""
    return Step(
        (CodeLine(-1, neighbour.line, ">>>", code, 0),),
        "",
        range(0),
        flags=frozenset({"IGNORE_WANT"}),
    )


@cache
def _installation() -> str:
    module = f"__import__('sys').modules.setdefault({_NAME!r}, __import__('types').ModuleType({_NAME!r}))"
    return f"__import__('builtins').exec({Path(probe.__file__).read_text('utf-8')!r}, {module}.__dict__)"


def _report(outputs: Sequence[StepOutput]) -> dict[str, Any] | None:
    _, lead, rest = (outputs[-1].printed if outputs else "").rpartition(probe.REPORT_LEAD.strip())
    # On several ranks a label follows the report, which is then the last rank's.
    return json.JSONDecoder().raw_decode(rest.lstrip())[0] if lead else None
