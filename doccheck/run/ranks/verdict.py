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
# What a gate has to excuse for such an example: NCCL has the operation, and needs a GPU for each rank.
_NEEDS = "env:MULTI_GPU"


def joint_verdict(job: Job, ranks: Sequence[Rank]) -> Outcome:
    """Wrong output counts on every rank. Of what cut ranks short only the first does: the rest follows from it."""
    outcomes = [rank.outcome for rank in ranks if rank.outcome]
    by_themselves = [rank for rank in ranks if not rank.was_stopped]
    skips = [skip for rank in by_themselves if (skip := _skip_of(job, rank))]
    endings = [
        (rank, rank.ending)
        for rank in by_themselves
        if rank.ending and not _lacking_in_gloo(rank.ending)
    ]
    wrong = [
        (rank, one)
        for rank in ranks
        if rank.outcome
        for one in rank.outcome.failures
        if one.want is not None
    ]
    failures = sorted(_grouped(wrong, len(ranks)), key=_position)
    if faults := [
        (rank, ending) for rank, ending in endings if ending.status is not Status.TIMEOUT
    ]:
        # A rank that dies makes the others raise, and those may be quicker to say so.
        faults.sort(key=lambda fault: (fault[1].status is not Status.CRASHED, _position(fault[1])))
        failures.append(next(_grouped(faults, len(ranks))))
    elif endings:
        failures.append(_time_out(ranks, endings))
    outcome = skips[0] if skips else replace(job.base, status=job.clean_status)
    return replace(
        outcome.with_failures(failures) if failures else outcome,
        checked_outputs=max(one.checked_outputs for one in outcomes),
        skipped_steps=max(one.skipped_steps for one in outcomes),
        seconds=max(one.seconds for one in outcomes),
        outputs=tuple(map(_joint_output, zip(*(one.outputs for one in outcomes), strict=False))),
    )


def named(failure: Failure, who: str) -> Failure:
    return replace(failure, reason=f"{who}: {failure.reason}")


def _position(failure: Failure) -> int:
    return -1 if failure.step is None else failure.step


def _lacking_in_gloo(failure: Failure | None) -> str | None:
    found = _GLOO_LACKS.search(failure.reason) if failure and failure.traceback else None
    return found and found[found.lastindex or 0]


def _skip_of(job: Job, rank: Rank) -> Outcome | None:
    if rank.ending and (operation := _lacking_in_gloo(rank.ending)):
        reason = Skip(f"gloo does not support {operation}", SkipCause.REQUIREMENT)
        outcome = job.skipped(reason, rank.ending.step or 0)
        return replace(outcome, unmet=tuple(dict.fromkeys((*outcome.unmet, _NEEDS))))
    return rank.outcome if rank.outcome and rank.outcome.status is Status.SKIPPED else None


def _grouped(failures: Sequence[tuple[Rank, Failure]], size: int) -> Iterator[Failure]:
    """Each failure once, with the ranks that had it. A statement's wrong output is one failure, whoever showed it."""
    groups: defaultdict[object, list[tuple[Rank, Failure]]] = defaultdict(list)
    for rank, failure in failures:
        groups[failure.step, failure.status, failure.kind, failure.reason].append((rank, failure))
    for group in groups.values():
        numbers, failure = [rank.number for rank, _ in group], group[0][1]
        if len({(one.want, one.got) for _, one in group}) > 1:
            wants, gots = ([""] * size for _ in range(2))
            for rank, one in group:
                wants[rank.number], gots[rank.number] = one.want or "", one.got or ""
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
        places[
            f"at line {line}" if line else "not started" if rank.was_stopped else "finished"
        ].append(rank.number)
        if line and not rank.job.example.public_name:
            shown.append(
                f"rank {rank.number}, line {line}: {rank.job.example.source.line_text(line).strip()}\n"
            )
    where = "; ".join(f"{_who(numbers)} {place}" for place, numbers in places.items())
    return replace(failure, reason=f"{failure.reason} ({where})", traceback="".join(shown))


def _joint_output(outputs: Sequence[StepOutput]) -> StepOutput:
    printed, shown = (
        joined([one.printed for one in outputs]),
        joined([one.shown for one in outputs]),
    )
    error = next((one.error for one in outputs if one.error), None)
    return StepOutput(outputs[0].step, printed, shown, error, all(one.matches for one in outputs))
