"""Runs one example on several processes, which talk through their framework's process group."""

from __future__ import annotations

import itertools
import os
import random
import re
import signal
import socket
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from doccheck import frameworks
from doccheck.changed.inputs import Observed
from doccheck.compare.labels import joined, share_of
from doccheck.model import Failure, Outcome, Skip, SkipCause, Status, Step, StepOutput
from doccheck.run.cleaner import kill_worker
from doccheck.run.executors import Executor
from doccheck.run.judge import judge_start
from doccheck.run.plan import Job
from doccheck.run.process import Worker, WorkerError
from doccheck.run.recipes import Frozen, Recipe
from doccheck.run.scheduler import in_background

_HOST = "127.0.0.1"
# No common system uses these for outgoing connections, so one stays free until an example binds it.
_PORTS = range(20_000, 32_768)
# Examples take them in turn, so no two get the same. A random order keeps several runs apart.
_next_ports = itertools.cycle(random.Random().sample(_PORTS, len(_PORTS)))
_TRIES = 1000
# After a rank has given up, the others get this long to meet the same fault. Otherwise a race
# would decide the verdict.
_GRACE_SECONDS = 0.5
_FRAME = re.compile(r'^  File "<example (\d+)>", line (\d+)', re.MULTILINE)
_STACK_PAUSES = (0.01, 0.04, 0.15, 0.3)
_GLOO_LACKS = re.compile(frameworks.UNSUPPORTED_COLLECTIVES, re.IGNORECASE)
# Where gloo lacks an operation, NCCL has it, and that needs a GPU for each rank.
_NEEDS = "env:MULTI_GPU"


def run_on_ranks(job: Job, recipe: Recipe, executor: Executor) -> Outcome:
    """Starts the ranks together, and ends them together: one may need another's store or folder."""
    size = job.base.ranks or 1
    ranks = [_Rank(number, _share_of_job(job, number), executor) for number in range(size)]
    try:
        _check_loopback()
        ports = [_free_port() for _ in range(size + 1)]
        starting = [in_background(rank.start, recipe, ports) for rank in ranks]
        wait(starting)
        imports_need_ports = any(future.result() for future in starting)
        _run_together(ranks, executor)
    except OSError as error:
        reason = f"cannot start {size} ranks: {error.strerror or error}"
        failure = Failure(job.example.line, status=Status.ERROR, reason=reason)
        return job.base.with_failures([failure])
    finally:
        wait([in_background(rank.lifetime.close) for rank in ranks])
    if imports_need_ports:  # No statement has run yet.
        return run_on_ranks(job, recipe._replace(may_fork=False), executor)
    outcome = _joint_verdict(job, ranks)
    if executor.record:
        executor.record.note(outcome, Observed(None, (), doubt="had several ranks"))
    return outcome


def _run_together(ranks: Sequence[_Rank], executor: Executor) -> None:
    """Runs the example if all ranks are ready. Once one has given up, it stops the others."""
    ready = ranks if all(rank.worker for rank in ranks) else ()
    running = {in_background(rank.run, ranks[0].worker): rank for rank in ready}
    for finished in as_completed(running):
        if finished.exception() or running[finished].has_given_up:
            break
    wait(running, _GRACE_SECONDS)
    if executor.debugging:
        executor.debugging.close_for(ranks[0].job.example)
    if any(rank.has_timed_out for rank in ranks):
        for rank in ranks:
            rank.find_current_line()
    # All are marked before any is killed, since the death of one makes the others fail.
    for rank in ranks:
        rank.was_stopped = not rank.outcome
    for rank in ranks:
        if rank.was_stopped and rank.worker:
            kill_worker(rank.worker.pid)
    for future in running:
        future.result()


@dataclass(eq=False)
class _Rank:
    """One of the processes of an example.

    Attributes:
        job: The example's job, with only this rank's share of the expected output.
        worker: Its process, from the end of its imports on.
        outcome: The verdict on this rank alone, once there is one.
        was_stopped: Whether it was ended because another rank could not go on.
        line: After a time-out, the line of the file at which it stood.
        lifetime: Closing it ends the worker.
        addresses: The variables that say where the ranks meet.
    """

    number: int
    job: Job
    executor: Executor
    worker: Worker | None = None
    outcome: Outcome | None = None
    was_stopped: bool = False
    line: int | None = None
    lifetime: ExitStack = field(default_factory=ExitStack)
    addresses: dict[str, str] = field(default_factory=dict)

    @property
    def ending(self) -> Failure | None:
        """The failure that cut it short. After any other one, an example goes on."""
        failures = self.outcome.failures if self.outcome else ()
        return next((failure for failure in failures if failure.want is None), None)

    @property
    def has_timed_out(self) -> bool:
        return bool(self.ending and self.ending.status is Status.TIMEOUT)

    @property
    def has_given_up(self) -> bool:
        """Whether it has left the example early, so that the others may wait for it for ever."""
        return bool(self.ending or (self.outcome and self.outcome.status is Status.SKIPPED))

    def start(self, recipe: Recipe, ports: Sequence[int]) -> bool:
        """Gets a worker ready. True if its imports have failed because a fork hides the ports."""
        variables = {name.removeprefix("env:"): "1" for name in frameworks.RANKS_REQUIREMENTS}
        for launcher in frameworks.RANKS:
            variables |= launcher.variables(self.number, len(ports) - 1, _HOST, bool(recipe.gpus))
            self.addresses |= launcher.addresses(self.number, _HOST, ports)
        # A warm process serves many examples, each with other ports, so its imports cannot see any.
        is_forked = recipe.may_fork and self.executor.pool.can_fork
        if not is_forked:
            variables |= self.addresses
        recipe = recipe._replace(environment=Frozen(recipe.environment | variables))
        try:
            self.worker = self.lifetime.enter_context(self.executor.pool.worker(recipe))
        except WorkerError as error:
            self.outcome = judge_start(self.job, error)
            return is_forked and any(name in error.reason for name in self.addresses)
        return False

    def run(self, first: Worker) -> None:
        """Runs the example. All ranks work in the folders of the first."""
        assert self.worker
        details = {
            "number": self.number,
            "addresses": self.addresses,
            "gpu": self.number if self.worker.has_gpu else None,
            "stack": f"{self.worker.capture.stderr}.stack",
            "store": f"{first.capture.stderr}.store" if self.executor.settings.join_group else None,
            **first.folders._asdict(),
        }
        self.outcome = self.executor.run_on(self.worker, self.job, rank=details)

    def find_current_line(self) -> None:
        """Has a waiting process write down its stack: ranks may be at different lines of a step."""
        if sys.platform != "win32" and self.worker and (self.has_timed_out or not self.outcome):
            stack = Path(f"{self.worker.capture.stderr}.stack")
            with suppress(OSError, IndexError):
                os.kill(self.worker.pid, signal.SIGURG)
                for pause in _STACK_PAUSES:
                    time.sleep(pause)
                    if innermost := _FRAME.search(stack.read_text(errors="replace")):
                        code = self.job.example.steps[int(innermost[1])].code
                        self.line = code[min(int(innermost[2]), len(code)) - 1].line
                        return


def _share_of_job(job: Job, rank: int) -> Job:
    def share(step: Step) -> Step:
        others = tuple((condition, share_of(want, rank)) for condition, want in step.other_wants)
        return replace(step, want=share_of(step.want, rank), other_wants=others)

    steps = (
        planned._replace(step=share(planned.step), check=share(planned.check))
        for planned in job.steps
    )
    return replace(job, steps=tuple(steps))


def _check_loopback() -> None:
    """Ranks that cannot reach each other would only time out, as in a new network namespace."""
    try:
        with socket.create_server((_HOST, 0)) as server:
            socket.create_connection(server.getsockname(), timeout=5).close()
    except OSError as error:
        raise OSError(f"{_HOST} cannot be reached: {error.strerror or error}") from None


def _free_port() -> int:
    for port in itertools.islice(_next_ports, _TRIES):
        with socket.socket() as probe, suppress(OSError):
            probe.bind((_HOST, port))
            return port
    raise OSError(f"no port from {_PORTS[0]} to {_PORTS[-1]} is free")


# The verdict


def _joint_verdict(job: Job, ranks: Sequence[_Rank]) -> Outcome:
    """Wrong output counts on every rank. Of the faults that end ranks, only the first does."""
    outcomes = [rank.outcome for rank in ranks if rank.outcome]
    skips = []
    wrong, faults, time_outs = (list[tuple[_Rank, Failure]]() for _ in range(3))
    for rank in ranks:
        found = rank.outcome.failures if rank.outcome else ()
        wrong += [(rank, failure) for failure in found if failure.want is not None]
        if rank.was_stopped:
            continue
        if skip := _skip_of(job, rank):
            skips.append(skip)
        elif ending := rank.ending:
            (time_outs if ending.status is Status.TIMEOUT else faults).append((rank, ending))
    failures = sorted(_grouped(wrong, len(ranks)), key=_position)
    if faults:
        # A rank that dies makes the others raise, and those may be quicker to say so.
        faults.sort(key=lambda fault: (fault[1].status is not Status.CRASHED, _position(fault[1])))
        failures.append(next(_grouped(faults, len(ranks))))
    elif time_outs:
        failures.append(_time_out(ranks, time_outs))
    outcome = skips[0] if skips else job.base
    return replace(
        outcome.with_failures(failures) if failures else outcome,
        checked_outputs=max(part.checked_outputs for part in outcomes),
        skipped_steps=max(part.skipped_steps for part in outcomes),
        seconds=max(part.seconds for part in outcomes),
        outputs=tuple(map(_joint_output, zip(*(part.outputs for part in outcomes), strict=False))),
    )


def _position(failure: Failure) -> int:
    return -1 if failure.step is None else failure.step


def _skip_of(job: Job, rank: _Rank) -> Outcome | None:
    if rank.ending and rank.ending.traceback and (found := _GLOO_LACKS.search(rank.ending.reason)):
        reason = Skip(f"gloo does not support {found[found.lastindex or 0]}", SkipCause.REQUIREMENT)
        outcome = job.skipped(reason, rank.ending.step or 0)
        return replace(outcome, unmet=tuple(dict.fromkeys((*outcome.unmet, _NEEDS))))
    return rank.outcome if rank.outcome and rank.outcome.status is Status.SKIPPED else None


def _grouped(failures: Sequence[tuple[_Rank, Failure]], size: int) -> Iterator[Failure]:
    """Each failure once, with the ranks that had it. A statement's wrong outputs count as one."""
    groups: defaultdict[object, list[tuple[_Rank, Failure]]] = defaultdict(list)
    for rank, failure in failures:
        groups[failure.step, failure.status, failure.kind, failure.reason].append((rank, failure))
    for group in groups.values():
        numbers, failure = [rank.number for rank, _ in group], group[0][1]
        if len({(own.want, own.got) for _, own in group}) > 1:
            wants, gots = ([""] * size for _ in range(2))
            for rank, own in group:
                wants[rank.number], gots[rank.number] = own.want or "", own.got or ""
            failure = replace(failure, want=joined(wants).rstrip("\n"), got=joined(gots))
        yield replace(failure, reason=f"{_who(numbers)}: {failure.reason}")


def _who(numbers: Sequence[int]) -> str:
    return f"rank{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers))}"


def _time_out(ranks: Sequence[_Rank], endings: Sequence[tuple[_Rank, Failure]]) -> Failure:
    """Blames the statement of the rank that is furthest behind, and says where each one stands."""
    failure = min((ending for _, ending in endings), key=_position)
    places: defaultdict[str, list[int]] = defaultdict(list)
    shown = []
    for rank in ranks:
        line = rank.line or (rank.ending.line if rank.ending else None)
        state = "not started" if rank.was_stopped else "finished"
        places[f"at line {line}" if line else state].append(rank.number)
        if line and not rank.job.example.public_name:
            code = rank.job.example.source.line_text(line).strip()
            shown.append(f"rank {rank.number}, line {line}: {code}\n")
    where = "; ".join(f"{_who(numbers)} {place}" for place, numbers in places.items())
    return replace(failure, reason=f"{failure.reason} ({where})", traceback="".join(shown))


def _joint_output(outputs: Sequence[StepOutput]) -> StepOutput:
    steps, printed, shown, errors, matches, moved = zip(*outputs, strict=True)
    error = next(filter(None, errors), None)
    return StepOutput(steps[0], joined(printed), joined(shown), error, all(matches), moved[0])
