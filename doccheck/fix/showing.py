"""Makes examples show verified output: adds the prints and the seeds that their runs call for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import libcst

from doccheck.codemods.claims import next_statement, printed_by
from doccheck.codemods.scope import Addition, Scope, given_imports
from doccheck.codemods.script import Script
from doccheck.codemods.seeds import makes_unseeded_generator, seed_statements
from doccheck.codemods.splice import transform
from doccheck.codemods.transformers.generators import SeedGenerators
from doccheck.codemods.transformers.prints import AddPrints, Print, RemoveComments
from doccheck.codemods.transformers.statements import AddStatements
from doccheck.config import Settings
from doccheck.fix.causes import Cause
from doccheck.fix.confirming import keep_what_passes
from doccheck.fix.draft import Draft
from doccheck.fix.expected import output_lines
from doccheck.fix.observation import Observation, Run, observe
from doccheck.fix.wishes import UNSEEDED, VARIES, Wish, Wishes
from doccheck.model import CannotEditError, Docstring, Edit, Example, Finding, Outcome, ParsedFile
from doccheck.syntax.layout import parse_code


def show_output(
    drafts: Sequence[Draft], outcomes: Sequence[Outcome], run: Run, settings: Settings
) -> tuple[list[Draft], list[Outcome]]:
    """Adds the prints, seeds and output that the examples pass with. Gives both lists as they stand afterwards."""
    given = {draft.original.path: given_imports(draft.parsed, settings) for draft in drafts}
    plans = [
        _Plan(outcome, docstring, given[outcome.example.path], settings)
        for outcome in outcomes
        if (docstring := outcome.example.docstring)
        and not outcome.example.skip
        and outcome.example.path in given
    ]
    observe([plan.plain for plan in plans if plan.plain.sights], run, times=2)
    for plan in plans:
        plan.choose_seeds()
    observe([plan.seeded for plan in plans if plan.seeded and plan.seeded.prepared], run, times=2)
    missed: dict[str, set[str]] = defaultdict(set)

    def run_and_note(examples: Sequence[Example]) -> Iterator[Outcome]:
        for outcome in run(examples):
            missed[outcome.example.id].update(
                _squeezed(outcome.example.steps[one.step].want)
                for one in outcome.outputs
                if not one.matches
            )
            yield outcome

    def find(parsed: ParsedFile) -> Sequence[Finding]:
        return found.get(parsed, ())

    homes = {draft.original.path: draft.parsed for draft in drafts}
    while True:
        found: dict[ParsedFile, list[Finding]] = defaultdict(list)
        for plan in plans:
            found[homes[plan.plain.example.path]] += plan.findings()
        result = keep_what_passes(drafts, outcomes, find, run_and_note, settings)
        # Output that only now turns out to vary must not take its example's other changes with it.
        if not [plan for plan in plans if plan.give_up(missed[plan.plain.example.id])]:
            return result


def _squeezed(text: str) -> str:
    return "".join(text.replace("<BLANKLINE>", "").split())


class _Plan:
    """The changes to one example."""

    def __init__(
        self, outcome: Outcome, docstring: Docstring, given: Mapping[str, str], settings: Settings
    ) -> None:
        self._steps, self._docstring = outcome.example.steps, docstring
        self._wishes, self._scope = Wishes(outcome, docstring, settings), Scope(self._steps, given)
        self._seeds: list[Addition] = []
        self._given_up: set[int] = set()
        self.plain = Observation(outcome.example, self._wishes.sights())
        self.seeded: Observation | None = None

    def choose_seeds(self) -> None:
        """Sets up the runs with seeds, if something random is to be shown."""
        random = [wish for wish in self._wishes.decide(self.plain) if wish.needs_seed]
        if not random:
            return
        user = self._steps[min(wish.position for wish in random)]
        with suppress(CannotEditError):  # Then the output is listed as varying.
            self._seeds = seed_statements(self._scope, self.plain.unseeded, user)
        prepared = {}
        for position, step in enumerate(self._steps):
            row, source = step.code[0].row, step.source
            if makes_unseeded_generator(step, self._scope) and (
                tree := parse_code(source.split("\n"))
            ):
                source = tree.visit(SeedGenerators(self._scope.imports)).code.rstrip("\n")
            # An import that goes below a step does no harm above it.
            if (
                before := [seed.code for seed in self._seeds if seed.row == row]
            ) or source != step.source:
                prepared[position] = [*before, source]
        self.seeded = (
            Observation(self.plain.example, self.plain.sights, prepared) if prepared else self.plain
        )

    def give_up(self, outputs: Collection[str]) -> bool:
        """Refuses the wishes for these outputs, which a further run did not repeat. Says whether there was one."""
        count = len(self._given_up)
        for at, wish in enumerate(self._decided if outputs else ()):
            if any(_squeezed(text) in outputs for _, text in wish.shown):
                self._given_up.add(at)
        return len(self._given_up) > count

    @cached_property
    def _decided(self) -> list[Wish]:
        return self._wishes.decide(self.plain, self.seeded)

    def findings(self) -> list[Finding]:
        wishes = [
            wish.refused(Cause.VARYING, VARIES) if at in self._given_up else wish
            for at, wish in enumerate(self._decided)
        ]
        granted = [wish for wish in wishes if not wish.finding.obstacle]
        is_seeded = any(wish.needs_seed for wish in granted)
        made = [wish.finding for wish in granted]
        if is_seeded:
            span = self._docstring.row_span(self._seeds[-1].row) if self._seeds else made[0].span
            made.append(Finding(span, "random output has no seed", rule=UNSEEDED, is_cosmetic=True))
        if made:
            first = made[0].fixed_by(self._edits(granted, is_seeded=is_seeded), safe=False)
            made = [replace(one, fix=first.fix) for one in made] if first.fix else [first]
        found = (*made, *(wish.finding for wish in wishes if wish.finding.obstacle))
        return [replace(one, owner=self._docstring.name) for one in found]

    def _edits(self, wishes: Sequence[Wish], *, is_seeded: bool) -> Iterator[Edit]:
        example, script = self.plain.example, Script.of(self._docstring, self._steps)
        prints, outputs = [], {}
        for wish in wishes:
            step, shown = self._steps[wish.position], []
            # A statement that prints the value already gets the output, and no second one is added.
            near = (
                self._steps[at]
                for at in (next_statement(example, wish.position), wish.position)
                if at is not None
            )
            printers = {printed_by(one): one for one in near if not one.want} | {"": step}
            for expression, text in wish.shown:
                if printer := printers.get(expression):
                    outputs[printer.code[0].row] = output_lines(text, printer)
                else:
                    shown.append((expression, output_lines(text, step)))
            prints.append(Print(step.code[0].row, shown, wish.comments))
        comments = {comment.row for wish in wishes for comment in wish.comments}
        transformers: list[libcst.CSTTransformer] = [AddPrints(prints), RemoveComments(comments)]
        if is_seeded:
            transformers += [
                AddStatements(script, self._seeds),
                SeedGenerators(self._scope.imports),
            ]
        yield from transform(script, transformers, outputs)
