"""The proposers of `migrate --unsafe-fixes`: the repairs of lint, and then prints and seeds."""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from doccheck.compare.tokens import is_value, tokens, with_addresses_elided
from doccheck.config import Settings
from doccheck.fix.codemods.transformers import add_statements, seeded_source
from doccheck.fix.comments import (
    Claim,
    Comment,
    Value,
    claims_in,
    has_print,
    last_statement,
    next_statement,
    printed_by,
    results_of,
)
from doccheck.fix.draft import fix_all, obstacles
from doccheck.fix.edits import add_line, remove_comments, row_for_print, text_below, write_output
from doccheck.fix.loop import Drafts, Proposals, Runs, brief, more_runs, not_run, unseeded_draws
from doccheck.fix.migrate import (
    comment_finding,
    matched_comments,
    same_shape,
    unconfirmed_comments,
    values_agree,
)
from doccheck.fix.scope import Addition, Scope, given_imports, only_seeds, uses_own_generator
from doccheck.fix.update import replace_stale_output
from doccheck.model import (
    CannotEditError,
    Docstring,
    Edit,
    Example,
    Finding,
    Fix,
    Outcome,
    ParsedFile,
    Refusal,
    Span,
    Step,
)

# A result of more elements or lines than this is shown by its shape.
_LARGEST_RESULT, _TALLEST_RESULT = 32, 12
# The author's own `print` is recorded up to this size.
_TALLEST_OUTPUT, _WIDEST_OUTPUT = 40, 200
_SUMMARIES = ("{}.shape", "{}[0].shape", "len({})")
# A probe binds no name, and shows nothing for a function, a class or a layer.
_PROBE = """\
try: (lambda value: None if callable(value) else print(str(value)[:20000]))({})
except Exception: pass"""
# The position of a step, and an expression to print after it. The empty expression stands for what
# the step itself shows.
_Key = tuple[int, str]


class _Output(NamedTuple):
    """What to write after a step, in place of some comments.

    Attributes:
        texts: By the expression to print. The empty one stands for what the step itself shows.
    """

    finding: Finding
    position: int
    texts: dict[str, str]
    comments: Sequence[Comment] = ()


def repairs(
    find: Callable[[ParsedFile], list[Finding]],
    drafts: Drafts,
    outcomes: Sequence[Outcome],
    runs: Runs,
) -> Proposals:
    """Proposes the unsafe fixes of what `find` reports. Those of an example stand or fall together.

    One fix can call for the next, so they are first made in a copy of the file. The proposal then
    replaces the example's lines by those of the copy.
    """
    chosen = {id(outcome.example.steps): outcome.example for outcome in outcomes}
    proposals: dict[Example, list[Finding]] = {}
    for draft in drafts.values():
        copy = fix_all(draft.parsed, find, runs.settings, unsafe=True)
        rewrite = replace(copy, left=obstacles(copy.left)).rewrite()
        by_line = defaultdict(list)
        for finding in (*rewrite.made, *(replace(left, obstacle=left) for left in rewrite.left)):
            by_line[finding.line].append(finding)
        for old, new in zip(draft.parsed.examples, copy.parsed.examples, strict=False):
            lines = (line.line for step in old.steps for line in step.code)
            own = [finding for line in lines for finding in by_line.pop(line, ())]
            if not own or id(old.steps) not in chosen:
                continue
            fix = Fix((Edit(_lines_of(old), rewrite.text[slice(*_lines_of(new))]),), safe=False)
            if by_line.keys().isdisjoint(range(old.line, old.end_line)):
                own = [replace(found, fix=found.fix and fix) for found in own]
            else:
                reason = "another example stands within this one"
                own = [found.refused(reason) if found.fix else found for found in own]
            proposals[chosen[id(old.steps)]] = own
    return proposals


def _lines_of(example: Example) -> Span:
    source, last = example.source, example.end_line
    start = source.line_starts[min(step.line for step in example.steps) - 1]
    return Span(start, source.line_starts[last - 1] + len(source.line_text(last)))


def prints_and_seeds(drafts: Drafts, outcomes: Sequence[Outcome], runs: Runs) -> Proposals:
    """Makes each example show verified output: for its comments, or else for its result."""
    given = {path: given_imports(draft.parsed, runs.settings) for path, draft in drafts.items()}
    plans = []
    for outcome in outcomes:
        example = outcome.example
        if example.docstring and example.path in given and not example.skip:
            scope = Scope(example.steps, given[example.path])
            plans.append(_Plan(outcome, example.docstring, scope, runs.settings))
    _run_probes([plan.probes for plan in plans if plan.needs_probes], runs)
    random = [plan for plan in plans if plan.probes.draws]
    _run_probes([plan.probes for plan in random], runs, seeded=True)
    # A value that contradicts its comment may be random, and have come out the same by chance.
    unsure = [plan.probes for plan in random if plan.is_contradicted()]
    _run_probes([probes for probes in unsure for _ in range(more_runs(*probes.outcomes))], runs)
    return {plan.example: plan.findings() for plan in plans}


class _Plan:
    """Decides what one example is to show."""

    def __init__(
        self, outcome: Outcome, docstring: Docstring, scope: Scope, settings: Settings
    ) -> None:
        self._first_run, self.example, self._steps = outcome, outcome.example, outcome.example.steps
        self._docstring, self._scope, self._settings = docstring, scope, settings
        self._claims = claims_in(self.example)
        self._commented = unconfirmed_comments(outcome, docstring)
        self._last = max((at for at, step in enumerate(self._steps) if step.has_code), default=0)
        # Only a mismatch can be put right here. After anything worse, no new code could be kept.
        self._is_broken = any(failure.kind != "output" for failure in outcome.failures)
        has_output = any(step.want or not step.code[0].prompt for step in self._steps)
        has_comments = self._claims or not all(
            found.is_cosmetic for found in self._commented.values()
        )
        self._shows_nothing = bool(outcome.outputs) and not (
            has_output or has_comments or outcome.failure
        )
        expressions: dict[int, list[str]] = defaultdict(list)
        for position, _, readings in self._claims:
            expressions[position] += [expression for reading in readings for expression in reading]
        for name in results_of(self._steps[self._last]) if self._shows_nothing else ():
            expressions[self._last] += [form.format(name) for form in ("{}", *_SUMMARIES)]
        self.probes = _Probes(outcome, scope, expressions)
        may_draw = any(
            output.generators or uses_own_generator(self._steps[output.step])
            for output in outcome.outputs
        )
        may_need_seed = may_draw and (self._shows_nothing or has_comments or outcome.failure)
        is_worth_it = outcome.outputs and (expressions or may_need_seed)
        self.needs_probes = is_worth_it and not self._is_broken

    def is_contradicted(self) -> bool:
        left = obstacles(found for found in self._decisions() if isinstance(found, Finding))
        return any(obstacle.help == Refusal.CONTRADICTED.value for obstacle in left)

    def findings(self) -> list[Finding]:
        decisions = [*self._decisions()]
        findings = [decision for decision in decisions if isinstance(decision, Finding)]
        outputs = [decision for decision in decisions if isinstance(decision, _Output)]
        draws = self.probes.draws.values()
        seeded = any(output.position >= draw for output in outputs for draw in draws)
        # The outputs of a step have one fix. With seeds, all outputs stand or fall together.
        groups = defaultdict(list)
        for output in outputs:
            groups[0 if seeded else output.position].append(output)
        for group in groups.values():
            adds_code = seeded or any(any(output.texts) for output in group)
            first = group[0].finding.fixed_by(self._edits(group, seeded), safe=not adds_code)
            findings.append(first)
            findings += [replace(output.finding, fix=first.fix) for output in group[1:]]
        return findings

    def _edits(self, outputs: Sequence[_Output], seeded: bool) -> Iterator[Edit]:
        docstring, steps = self._docstring, self._steps
        for _, position, texts, comments in outputs:
            step = steps[position]
            # A statement that prints the value already gets the output, and no second one is added.
            near = (steps[next_statement(self.example, position) or position], step)
            printers = {printed_by(other): other for other in near if not other.want} | {"": step}
            for expression, text in texts.items():
                if step.want and not expression:
                    yield from replace_stale_output(docstring, step, text)
                elif expression in printers:
                    yield from write_output(docstring, printers[expression], text)
                else:
                    row = row_for_print(docstring, step, comments)
                    yield from add_line(docstring, step, row, f"print({expression})", text)
            yield from remove_comments(docstring, step, comments)
        if seeded:
            yield from add_statements(docstring, steps, self.probes.seeds, self._scope)

    def _decisions(self) -> Iterator[_Output | Finding]:
        """Each output to write, and a refused finding for each place that has to be left."""
        done = set[int]()
        for positions, comments, text in matched_comments(
            self.probes.outcome, self._agrees_or_is_other_draw
        ):
            finding = comment_finding(self._docstring, comments)
            yield _Output(finding, positions[-1], {"": text}, comments)
            done.update(positions)
        claims = [claim for claim in self._claims if claim.position not in done]
        yield from map(self._for_claim, claims)
        done.update(claim.position for claim in claims)
        yield from (finding for at, finding in self._commented.items() if at not in done)
        if self._shows_nothing and not done:
            is_commented = self._last in self._commented
            yield from [*self._for_own_prints()] or ([] if is_commented else self._for_result())
        elif self.probes.draws:
            yield from self._for_random_outputs()

    def _agrees_or_is_other_draw(
        self, said: str, real: str, positions: Sequence[int], expressions: Sequence[str] = ("",)
    ) -> bool:
        """Whether some text agrees with real output, or is another draw of it."""
        keys = ((position, expression) for position in positions for expression in expressions)
        is_random = bool(self.probes.draws) and any(map(self.probes.is_random, keys))
        is_other_draw = is_random and same_shape(said, real, self._settings)
        return is_other_draw or values_agree(said, real, self._settings)

    def _agrees(self, value: Value, real: str) -> bool:
        """A shape agrees in any kind of brackets."""
        if value.is_shape:
            return re.findall(r"\d+", value.text) == re.findall(r"\d+", real)
        return values_agree(value.text, real, self._settings)

    def _for_claim(self, claim: Claim) -> _Output | Finding:
        position, value, readings = claim
        finding, texts = comment_finding(self._docstring, value.comments), self.probes.texts
        if (position, "") not in texts:
            return finding.refused(*not_run(self._first_run, position))
        if self._is_broken:
            reason = f"the example does not pass: {brief(self._first_run.reason)}"
            return finding.refused(reason, Refusal.FAILING)
        shown = {
            reading: "".join(texts[position, expression] for expression in reading)
            for reading in readings
            if all(texts.get((position, expression)) for expression in reading)
        }
        fitting = [reading for reading in shown if self._agrees(value, shown[reading])]
        fitting += [
            reading
            for reading, text in shown.items()
            if self._agrees_or_is_other_draw(value.text, text, [position], reading)
        ]
        if fitting:
            printed = {expression: texts[position, expression] for expression in fitting[0]}
            return _Output(finding, position, printed, value.comments)
        reason = f"`{readings[0][0]}` cannot be printed there"
        if shown:
            nearest = min(shown, key=lambda reading: abs(len(shown[reading]) - len(value.text)))
            reason = f"`{', '.join(nearest)}` is {brief(shown[nearest])}"
        return finding.refused(reason, Refusal.CONTRADICTED)

    def _for_random_outputs(self) -> Iterator[_Output | Finding]:
        """New text for the expected outputs that are one draw of what their statement shows."""
        failed = {output.step for output in self._first_run.outputs if not output.matches}
        for position, printed, shown, error, matches, _ in self.probes.outcome.outputs:
            want = self._steps[position].want
            is_wrong = position in failed or not matches
            if error or not (want and is_wrong and self.probes.is_random((position, ""))):
                continue
            finding = self._finding(position, "unseeded-random", "the expected output is random")
            texts = [text for text in (printed, shown) if same_shape(want, text, self._settings)]
            if matches or texts:
                yield _Output(finding, position, {} if matches else {"": texts[0]})
            else:
                reason = f"the run shows something of another form: {brief(shown)}"
                yield finding.refused(reason, Refusal.CONTRADICTED)

    def _for_own_prints(self) -> Iterator[_Output | Finding]:
        """For an example without output: what its prints show, or else its last expression."""
        steps, last = self._steps, self._last
        printing = (output for output in self.probes.outcome.outputs if output.printed.strip())
        texts = {
            output.step: output.printed for output in printing if has_print(steps[output.step])
        }
        statement = last_statement(steps[last])
        is_remark = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
        if not (texts or is_remark or only_seeds(steps[last])):
            texts[last] = self.probes.texts.get((last, ""), "")
        for position, text in texts.items():
            finding = self._finding(position, "missing-output", "nothing checks this output")
            if text.strip() and position not in self._commented:
                reason = self._why_unfit(position, text)
                output = _Output(finding, position, {"": text})
                yield finding.refused(reason, Refusal.UNFIT_TO_RECORD) if reason else output

    def _for_result(self) -> list[_Output | Finding]:
        """A print of what the last statement has computed, or of its shape if that is large."""
        last, texts = self._last, {}
        # Memory that nobody has filled often holds zeros, run after run.
        may_be_unfilled = any(re.search(r"empty\w*\(", step.source) for step in self._steps)
        for name in results_of(self._steps[last]):
            whole = self.probes.texts.get((last, name), "").strip()
            if whole in ("", "None", "[]", "{}", "()") or whole.startswith("<"):
                continue
            forms = ("{}",) if _is_small(whole) and not may_be_unfilled else _SUMMARIES
            for expression in (form.format(name) for form in forms):
                text = self.probes.texts.get((last, expression))
                if text and not self._why_unfit(last, text):
                    texts[expression] = text
                    break
        finding = self._finding(last, "missing-output", "the example shows nothing")
        if not texts:
            return [finding.refused("it ends in no result to print", Refusal.WITHOUT_A_RESULT)]
        return [_Output(finding, last, texts)]

    def _finding(self, position: int, rule: str, message: str) -> Finding:
        span = self._docstring.row_span(self._steps[position].row)
        # An example is in order without output, so having to leave it so is no failure.
        is_cosmetic, owner = rule == "missing-output", self._docstring.name
        return Finding(span, message, rule=rule, owner=owner, is_cosmetic=is_cosmetic)

    def _why_unfit(self, position: int, text: str) -> str:
        """Why output that nobody asked for should not be written. Empty if it may be."""
        lines = text.splitlines()
        if len(lines) > _TALLEST_OUTPUT or max(map(len, lines)) > _WIDEST_OUTPUT:
            return f"the output has more than {_TALLEST_OUTPUT} lines or {_WIDEST_OUTPUT} columns"
        if with_addresses_elided(text) != text:
            return "the output holds the address of an object"
        is_given = is_value(text_below(self._docstring, self._steps[position]))
        return "the text below the blank line may give it already" if is_given else ""


class _Probes:
    """What the runs of one example have shown, with probes that print between its statements.

    Attributes:
        outcome: The run to take output from, as if it had had no probes. It has the seeds, if any.
        texts: What that run showed.
        draws: The position of the first draw from each generator that has no seed.
        seeds: The statements that seed those.
        outcomes: Those of all runs so far.
    """

    def __init__(
        self, outcome: Outcome, scope: Scope, expressions: Mapping[int, Sequence[str]]
    ) -> None:
        self.outcome, self._scope, self._expressions = outcome, scope, expressions
        self.texts = {(output.step, ""): output.shown for output in outcome.outputs}
        self.draws: dict[str, int] = {}
        self.seeds: list[Addition] = []
        self.outcomes = [outcome]
        self._seen = {key: {with_addresses_elided(text)} for key, text in self.texts.items()}

    def is_random(self, key: _Key) -> bool:
        return len(self._seen.get(key, ())) > 1

    def steps(self, seeded: bool) -> dict[_Key, Step]:
        """The steps of the example with its probes, by what they show."""
        steps = {}
        for position, step in enumerate(self.outcome.example.steps):
            for seed in self.seeds if seeded else ():
                if seed.row == step.row:
                    steps[position, seed.code] = _with_code(step, seed.code)
            source = seeded_source(step.source, self._scope) if seeded else step.source
            steps[position, ""] = _with_code(step, source, step.want)
            for expression in self._expressions.get(position, ()):
                steps[position, expression] = _with_code(step, _PROBE.format(expression))
        return steps

    def add(self, outcome: Outcome, keys: Sequence[_Key], seeded: bool) -> None:
        """Takes note of a run of those steps."""
        self.outcomes.append(outcome)
        texts, outputs = {}, []
        for output in outcome.outputs:
            position, expression = key = keys[output.step]
            texts[key] = output.shown
            self._seen.setdefault(key, set()).add(with_addresses_elided(output.shown))
            if not expression:
                outputs.append(output._replace(step=position))
        if self.draws and not seeded:
            return
        earlier = self.outcome
        self.outcome, self.texts = replace(earlier, outputs=tuple(outputs)), texts
        if not seeded and (draws := unseeded_draws(earlier, self.outcome)):
            self.draws, first = draws, earlier.example.steps[min(draws.values())]
            with suppress(CannotEditError):  # Then the output turns out to vary.
                self.seeds = self._scope.seeds_for(first, draws.keys() - {""})


def _run_probes(all_probes: Sequence[_Probes], runs: Runs, *, seeded: bool = False) -> None:
    probed = [(probes, probes.steps(seeded)) for probes in all_probes]
    examples = [
        replace(probes.outcome.example, steps=(*steps.values(),)) for probes, steps in probed
    ]
    for (probes, steps), outcome in zip(probed, runs.here(examples), strict=True):
        probes.add(outcome, [*steps], seeded)


def _with_code(step: Step, code: str, want: str = "") -> Step:
    """A step that runs under the same directives."""
    lines = tuple(step.code[0]._replace(code=line) for line in code.split("\n"))
    return replace(step, code=lines, want=want) if code != step.source else step


def _is_small(text: str) -> bool:
    """Whether a result is shown whole. A nan from made-up input would read as the usual result."""
    numbers = sum(bool(token.parts) for token in tokens(text))
    is_short = numbers <= _LARGEST_RESULT and text.count("\n") < _TALLEST_RESULT
    return is_short and not re.search(r"\.\.\.|\bnan\b", text)
