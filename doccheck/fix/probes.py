"""Runs examples with probes between their statements, to see what they hold and what is random."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from doccheck.compare.tokens import with_addresses_elided
from doccheck.fix.codemods.transformers import seeded_source
from doccheck.fix.confirm import Runs, unseeded_draws
from doccheck.fix.scope import Addition, Scope
from doccheck.model import CannotEditError, Example, Outcome, Step

# It binds no name, and shows nothing for a function, a class or a layer.
_PROBE = """\
try: (lambda value: None if callable(value) else print(str(value)[:20000]))({})
except Exception: pass"""
# The position of a step, and an expression to print after it. The empty expression stands for what
# the step itself shows.
Key = tuple[int, str]


class Probes:
    """What the runs of one example have shown.

    Attributes:
        outcome: The run to take output from, as if it had had no probes. It has the seeds, if any.
        texts: What that run showed.
        draws: The position of the first draw from each generator that has no seed.
        seeds: The statements that seed those.
    """

    def __init__(
        self, outcome: Outcome, scope: Scope, expressions: Mapping[int, Sequence[str]]
    ) -> None:
        self.outcome, self._scope, self._expressions = outcome, scope, expressions
        self.texts = {(output.step, ""): output.shown for output in outcome.outputs}
        self.draws: dict[str, int] = {}
        self.seeds: list[Addition] = []
        self._seen: dict[Key, set[str]] = defaultdict(set)
        self._note(self.texts)

    def is_random(self, key: Key) -> bool:
        return len(self._seen[key]) > 1

    def _note(self, texts: Mapping[Key, str]) -> None:
        for key, text in texts.items():
            self._seen[key].add(with_addresses_elided(text))

    def example(self, seeded: bool) -> tuple[Example, dict[int, Key]]:
        """The example with its probes, and what each of its steps shows."""
        steps, keys = [], {}
        for position, step in enumerate(self.outcome.example.steps):
            seeds = [seed.code for seed in self.seeds if seeded and seed.row == step.code[0].row]
            steps += [_with_code(step, code) for code in seeds]
            keys[len(steps)] = position, ""
            source = seeded_source(step.source, self._scope) if seeded else step.source
            steps.append(_with_code(step, source, step.want))
            for expression in dict.fromkeys(self._expressions.get(position, ())):
                keys[len(steps)] = position, expression
                steps.append(_with_code(step, _PROBE.format(expression)))
        return replace(self.outcome.example, steps=tuple(steps)), keys

    def add(self, outcome: Outcome, keys: Mapping[int, Key], seeded: bool) -> None:
        texts = {
            keys[output.step]: output.shown for output in outcome.outputs if output.step in keys
        }
        self._note(texts)
        if self.draws and not seeded:
            return
        own = {step: position for step, (position, expression) in keys.items() if not expression}
        outputs = [out._replace(step=own[out.step]) for out in outcome.outputs if out.step in own]
        earlier = self.outcome
        self.outcome, self.texts = replace(earlier, outputs=tuple(outputs)), texts
        if not seeded and (draws := unseeded_draws([earlier, self.outcome])):
            self.draws, first = draws, earlier.example.steps[min(draws.values())]
            with suppress(CannotEditError):  # Then the output turns out to vary.
                self.seeds = self._scope.seeds_for(first, draws.keys() - {""})


def run_probes(all_probes: Sequence[Probes], runs: Runs, *, seeded: bool = False) -> None:
    examples = [probes.example(seeded) for probes in all_probes]
    outcomes = runs.here([example for example, _ in examples])
    for probes, (_, keys), outcome in zip(all_probes, examples, outcomes, strict=True):
        probes.add(outcome, keys, seeded)


def _with_code(step: Step, code: str, want: str = "") -> Step:
    """A step that runs under the same directives."""
    lines = tuple(step.code[0]._replace(code=line) for line in code.split("\n"))
    return replace(step, code=lines, want=want) if code != step.source else step
