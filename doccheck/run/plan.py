"""Decides which statements of an example run here, and on what."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from doccheck.model import Example, Outcome, Skip, SkipCause, Status, Step
from doccheck.model.outcome import invalid_outcome
from doccheck.run.machine import Machine
from doccheck.settings import Settings

_EMULATED_DEVICES = ("GPU", "CUDA")


class Planned(NamedTuple):
    """A statement to run. `check` holds its expected output: the step itself, or a comment just below it."""

    position: int
    step: Step
    check_position: int
    check: Step

    @property
    def is_checked(self) -> bool:
        return bool(self.check.want) and "IGNORE_WANT" not in self.check.flags


@dataclass(frozen=True, eq=False)
class Job:
    """An example that has something to run. `base` is its outcome as far as that is known beforehand."""

    base: Outcome
    steps: tuple[Planned, ...]
    devices: frozenset[str] = frozenset()
    emulated: bool = False

    @property
    def example(self) -> Example:
        return self.base.example

    def gpus_needed(self, visible: int) -> int:
        if self.emulated or self.devices <= {"XPU", "MPS"}:
            return 0
        return visible if "MULTI_GPU" in self.devices else 1


def plan(example: Example, machine: Machine, settings: Settings) -> Job | Outcome:
    """A job, or the verdict if it takes no run to reach one."""
    statements = sum(step.has_code for step in example.steps)
    if example.skip:
        return Outcome(example, Status.SKIPPED, example.skip, skipped_steps=statements)
    if example.problems:
        return invalid_outcome(example, example.problems[0])
    lacking = [name for name in example.requires if not machine.meets(name, example.module, settings)]
    emulated = [name for name in lacking if settings.emulate_gpu and settings.device_of(name) in _EMULATED_DEVICES]
    steps = _runnable(example, set(lacking) - set(emulated))
    if problem := next((planned.step.problem for planned in steps if planned.step.problem), None):
        return invalid_outcome(example, problem)
    used = {name for planned in steps for name in (*planned.step.requires, *planned.check.requires)}
    devices = frozenset(filter(None, map(settings.device_of, used)))
    is_emulated = bool(used.intersection(emulated))
    waiting = [step for step in example.steps if step.skip is None and set(step.requires).intersection(lacking)]
    base = Outcome(
        example,
        Status.PASSED,
        device=_device_label(devices),
        skipped_steps=statements - len(steps),
        unmet=tuple(lacking),
        unrun_lines=tuple(step.line for step in waiting if step.has_code or step.want),
    )
    if not steps:
        device = _device_label(frozenset(filter(None, map(settings.device_of, lacking))))
        return replace(base, status=Status.SKIPPED, reason=why_skipped(example, lacking), device=device)
    return Job(base, tuple(steps), devices, is_emulated)


def _runnable(example: Example, lacking: set[str]) -> list[Planned]:
    planned: list[Planned] = []
    open_to_output = False  # Whether the last planned statement stands just above, with no output of its own.
    for position, step in enumerate(example.steps):
        runs = step.skip is None and lacking.isdisjoint(step.requires)
        if position and step.code[0].row != example.steps[position - 1].want_rows.stop:
            open_to_output = False
        if step.has_code:
            if runs:
                planned.append(Planned(position, step, position, step))
            open_to_output = runs and not step.want
        elif step.want and open_to_output:
            check = step if runs else replace(step, flags=step.flags | {"IGNORE_WANT"}, requires=())
            planned[-1] = planned[-1]._replace(check_position=position, check=check)
            open_to_output = False
    return planned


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
    return Skip(f"SKIP: {reasons[0]}" if reasons[0] else "SKIP without a reason", SkipCause.DIRECTIVE)
