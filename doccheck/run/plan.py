"""Decides which statements of an example run here and on what, and words that for a worker."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from doccheck.compare.labels import labels_in
from doccheck.compare.tracebacks import expected_error
from doccheck.config import Settings
from doccheck.model import (
    Example,
    Outcome,
    Role,
    Skip,
    SkipCause,
    Status,
    Step,
    invalid_outcome,
    means_ranks,
)
from doccheck.run.machine import Machine
from doccheck.run.recipes import sees_module
from doccheck.worker import Message

_EMULATED_DEVICES = ("GPU", "CUDA")
_GPU_DEVICES = (*_EMULATED_DEVICES, "ROCM", "MULTI_GPU")
_WARNINGS = {"IGNORE_WARNINGS": "ignore", "SHOW_WARNINGS": "show"}


class Planned(NamedTuple):
    """A statement to run.

    Attributes:
        check: The step that holds its expected output: itself, or a comment below it.
        line: The line to blame for a mismatch.
    """

    position: int
    step: Step
    check_position: int
    check: Step
    line: int

    @property
    def is_checked(self) -> bool:
        return bool(self.check.want) and "IGNORE_WANT" not in self.check.flags

    @property
    def manner(self) -> Message:
        """What the worker must know of the step, besides its code and its place."""
        step, flags = self.step, self.step.flags
        wants = (self.check.want, *(want for _, want in step.other_wants))
        return {
            "checked": self.is_checked,
            "may_raise": step.may_raise or any(map(expected_error, wants)),
            "ends_quietly": step.may_raise,
            "is_script": step.role is not Role.PROMPTS,
            "is_cleanup": step.role is Role.CLEANUP,
            "printed_at": list(step.printed_at),
            "skip_if": step.skip_if,
            "want_unless": [condition for condition, _ in step.other_wants],
            "warnings": next((way for flag, way in _WARNINGS.items() if flag in flags), ""),
        }


@dataclass(frozen=True, eq=False)
class Job:
    """An example that has something to run. `base` is its verdict if nothing goes wrong."""

    base: Outcome
    steps: tuple[Planned, ...]
    devices: frozenset[str] = frozenset()
    is_recorded: bool = False  # Whether the outcome is to hold what each step showed.

    @property
    def example(self) -> Example:
        return self.base.example

    @property
    def emulated(self) -> bool:
        return self.base.status is Status.EMULATED

    def request(self, settings: Settings) -> Message:
        """The message that has a worker run it."""
        example, module = self.example, self.example.module
        steps = [
            {
                "index": planned.position,
                "source": planned.step.source,
                "lines": [line.line for line in planned.step.code],
                "echo": self.is_recorded or settings.strict or planned.is_checked,
                **planned.manner,
            }
            for planned in self.steps
        ]
        owner = None  # Where to find the module that may opt the example out.
        if example.asks_module and example.docstring:
            owner = {
                "roots": module.roots,
                "name": module.name,
                "file": os.path.abspath(example.path),
                "object": example.docstring.name,
            }
        return {
            "do": "example",
            "path": str(example.path),
            "owner": owner,
            "sees_module": sees_module(module, settings),
            "setup": settings.setup,
            "strict": settings.strict,
            "is_recorded": self.is_recorded,
            "filterwarnings": settings.filterwarnings,
            "memory_limit": settings.memory_limit,
            "steps": steps,
        }

    def work(self, machine: Machine) -> object:
        """What it runs and expects, and on which device, but not where it stands in its file."""
        steps = []
        for planned in self.steps:
            step, check = planned.step, planned.check
            expected = check.want, step.other_wants, sorted(step.flags), sorted(check.flags)
            steps.append((planned.position, planned.manner, step.source, expected))
        is_on_device = self.devices and not self.emulated
        device = self.emulated, sorted(self.devices), machine.notes if is_on_device else ()
        example, base = self.example, self.base
        return steps, device, base.ranks, base.skipped_steps, example.asks_module, example.timeout

    def skipped(self, reason: Skip, position: int = 0) -> Outcome:
        """The outcome if it gives up at this step. Later steps with a requirement are unrun."""
        unrun = {
            *self.base.unrun_lines,
            *_lines_requiring(self.example.steps[position:], self.example.requires),
        }
        return replace(
            self.base, status=Status.SKIPPED, reason=reason, unrun_lines=tuple(sorted(unrun))
        )

    def gpus_needed(self, visible: int) -> int:
        if self.emulated or self.devices <= {"XPU", "MPS"}:
            return 0
        return max(self.base.ranks or 1, visible if "MULTI_GPU" in self.devices else 1)


def plan(example: Example, machine: Machine, settings: Settings) -> Job | Outcome:
    """A job, or the verdict if it takes no run to reach one."""
    statements = sum(step.has_code for step in example.steps)
    if example.skip:
        return Outcome(example, Status.SKIPPED, example.skip, skipped_steps=statements)
    if example.problems:
        return invalid_outcome(example, example.problems[0])
    ranks = _ranks_for(example, settings)
    needs = {name: _unmet(name, example, ranks, machine, settings) for name in example.requires}
    lacking = [name for name in needs if needs[name]]
    # Each rank emulates a GPU of its own, so several ranks also make up for MULTI_GPU.
    can_emulate = (*_EMULATED_DEVICES, "MULTI_GPU") if ranks and ranks > 1 else _EMULATED_DEVICES
    emulated = {
        name for name in lacking if settings.emulate_gpu and settings.device_of(name) in can_emulate
    }
    steps = _runnable(example, set(lacking) - emulated)
    if problem := next((planned.step.problem for planned in steps if planned.step.problem), None):
        return invalid_outcome(example, problem)
    used = {name for planned in steps for name in (*planned.step.requires, *planned.check.requires)}
    devices = frozenset(filter(None, map(settings.device_of, used)))
    ranks = ranks if steps and (example.ranks or any(map(means_ranks, used))) else None
    # In a GPU job, ranks get GPUs without requiring them. An example that did require them could
    # no longer run in the CPU job.
    if ranks and not devices and settings.device == "gpu" and len(machine.gpus) >= max(ranks, 2):
        devices = frozenset({"GPU"})
    base = Outcome(
        example,
        Status.EMULATED if used & emulated else Status.PASSED,
        device=_device_label(devices),
        skipped_steps=statements - sum(planned.step.has_code for planned in steps),
        unmet=tuple(lacking),
        unrun_lines=_lines_requiring(example.steps, lacking),
        ranks=ranks,
    )
    if not steps:
        device = _device_label(frozenset(filter(None, map(settings.device_of, lacking))))
        reason = why_skipped(example, [needs[name] for name in lacking])
        return replace(base, status=Status.SKIPPED, reason=reason, device=device)
    return Job(base, tuple(steps), devices)


def _ranks_for(example: Example, settings: Settings) -> int | None:
    """On how many ranks it can run. The setting must be high enough for its output's labels."""
    if example.ranks or not (settings.ranks and example.is_distributed):
        return example.ranks
    return settings.ranks if settings.ranks >= _ranks_shown(example) else None


def _ranks_shown(example: Example) -> int:
    """How many ranks the labels in its expected output speak of."""
    wants = "\n".join(step.want for step in example.steps if step.skip is None)
    return max(labels_in(wants), default=-1) + 1


def _unmet(
    name: str, example: Example, ranks: int | None, machine: Machine, settings: Settings
) -> str:
    """Empty if a requirement holds. Otherwise its name, with what it asks of the ranks."""
    if means_ranks(name) and (ranks or settings.ranks):
        return "" if ranks else f"{name} with --ranks {_ranks_shown(example)} or more"
    if not machine.meets(name, example.module, settings):
        return name
    has_too_few = settings.device_of(name) in _GPU_DEVICES and len(machine.gpus) < (ranks or 0)
    return f"{name} for each rank" if has_too_few else ""


def _runnable(example: Example, lacking: set[str]) -> list[Planned]:
    """The steps to run, each with the step that holds its expected output."""
    planned: list[Planned] = []
    awaits_output = False  # Whether the last statement has no expected output yet.
    statement_runs = False
    is_adjacent = False  # Whether only comments stand between that statement and this step.
    for position, step in enumerate(example.steps):
        runs = step.skip is None and lacking.isdisjoint(step.requires)
        is_adjacent = is_adjacent and step.code[0].row == example.steps[position - 1].want_rows.stop
        # Output below a comment is the comment's own if no statement awaits it, and so must fail.
        if step.has_code or step.printed_at or (step.want and not awaits_output):
            if runs:
                planned.append(Planned(position, step, position, step, step.line))
            awaits_output, statement_runs, is_adjacent = not step.want, runs, True
        elif step.want and statement_runs:
            if runs or is_adjacent:
                unchecked = replace(step, flags=step.flags | {"IGNORE_WANT"}, requires=())
                planned[-1] = planned[-1]._replace(
                    check_position=position,
                    check=step if runs else unchecked,
                    line=planned[-1].line if is_adjacent else step.line,
                )
            awaits_output = False
    # Setup code alone proves nothing about the tests that it was written for.
    if any(step.is_test for step in example.steps):
        return planned if any(entry.step.is_test for entry in planned) else []
    return planned if any(entry.step.has_code for entry in planned) else []


def _lines_requiring(steps: Iterable[Step], names: Iterable[str]) -> tuple[int, ...]:
    """The lines of the steps that are meant to run where one of these requirements is met."""
    wanted = set(names)
    active = (step for step in steps if step.skip is None and (step.has_code or step.want))
    return tuple(step.line for step in active if wanted.intersection(step.requires))


def _device_label(devices: frozenset[str]) -> str:
    if not devices:
        return "cpu"
    return min(devices).lower() if devices <= {"XPU", "MPS"} else "gpu"


def why_skipped(example: Example, lacking: Sequence[str]) -> Skip:
    """Why no statement of an example runs, given the requirements that are not met."""
    if lacking:
        return Skip(f"requires {', '.join(lacking)}", SkipCause.REQUIREMENT)
    reasons = [step.skip for step in example.steps if step.has_code and step.skip is not None]
    if not reasons:
        return Skip("has no statement, only comments", SkipCause.NO_STATEMENT)
    return Skip(
        f"SKIP: {reasons[0]}" if reasons[0] else "SKIP without a reason", SkipCause.DIRECTIVE
    )
