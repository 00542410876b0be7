"""Joins the verdicts on the single ranks into the one on their example."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from doccheck.compare.labels import joined
from doccheck.frameworks import UNSUPPORTED_COLLECTIVES
from doccheck.model import Failure, Outcome, Skip, SkipCause, Status, StepOutput
from doccheck.run.plan import Job
from doccheck.run.ranks.rank import Rank

_GLOO_LACKS = re.compile(UNSUPPORTED_COLLECTIVES, re.IGNORECASE)
# Where gloo lacks an operation, NCCL has it, and that needs a GPU for each rank.
_NEEDS = "env:MULTI_GPU"


def joint_verdict(job: Job, ranks: Sequence[Rank]) -> Outcome:
    """Wrong output counts on every rank. Of the faults that end ranks, only the first does."""
    outcomes = [rank.outcome for rank in ranks if rank.outcome]
    skips = []
    wrong, faults, time_outs = (list[tuple[Rank, Failure]]() for _ in range(3))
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
    outcome = skips[0] if skips else replace(job.base, status=job.clean_status)
    return replace(
        outcome.with_failures(failures) if failures else outcome,
        checked_outputs=max(part.checked_outputs for part in outcomes),
        skipped_steps=max(part.skipped_steps for part in outcomes),
        seconds=max(part.seconds for part in outcomes),
        outputs=tuple(map(_joint_output, zip(*(part.outputs for part in outcomes), strict=False))),
    )


def named(failure: Failure, who: str) -> Failure:
    return replace(failure, reason=f"{who}: {failure.reason}")


def _position(failure: Failure) -> int:
    return -1 if failure.step is None else failure.step


def _skip_of(job: Job, rank: Rank) -> Outcome | None:
    if rank.ending and rank.ending.traceback and (found := _GLOO_LACKS.search(rank.ending.reason)):
        reason = Skip(f"gloo does not support {found[found.lastindex or 0]}", SkipCause.REQUIREMENT)
        outcome = job.skipped(reason, rank.ending.step or 0)
        return replace(outcome, unmet=tuple(dict.fromkeys((*outcome.unmet, _NEEDS))))
    return rank.outcome if rank.outcome and rank.outcome.status is Status.SKIPPED else None


def _grouped(failures: Sequence[tuple[Rank, Failure]], size: int) -> Iterator[Failure]:
    """Each failure once, with the ranks that had it. A statement's wrong outputs count as one."""
    groups: defaultdict[object, list[tuple[Rank, Failure]]] = defaultdict(list)
    for rank, failure in failures:
        groups[failure.step, failure.status, failure.kind, failure.reason].append((rank, failure))
    for group in groups.values():
        numbers, failure = [rank.number for rank, _ in group], group[0][1]
        if len({(own.want, own.got) for _, own in group}) > 1:
            wants, gots = ([""] * size for _ in range(2))
            for rank, own in group:
                wants[rank.number], gots[rank.number] = own.want or "", own.got or ""
            failure = replace(failure, want=joined(wants).rstrip("\n"), got=joined(gots))
        yield named(failure, _who(numbers))


def _who(numbers: Sequence[int]) -> str:
    return f"rank{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers))}"


def _time_out(ranks: Sequence[Rank], endings: Sequence[tuple[Rank, Failure]]) -> Failure:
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
