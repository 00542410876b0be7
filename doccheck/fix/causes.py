"""Why `migrate` and `run --update` leave a place as it is."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum

from doccheck.model import Finding, Outcome, Step


class Cause(Enum):
    """The value is what a person can do about it. It becomes the help of the finding, by which reports count them."""

    CONTRADICTED = "correct or delete the comment, or correct the code"
    NOT_PRINTED = "print the value, or let `doccheck migrate --unsafe-fixes` do so"
    NOT_RUN = "migrate again on a machine where the statement runs"
    FAILING = "make the example pass, and migrate again"
    VARYING = "seed it, or write the output with `...` for what varies"
    UNFIT_TO_RECORD = "print something shorter that is the same on every machine"
    WITHOUT_A_RESULT = "print something that shows the effect, if there is any"

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


def refused(finding: Finding, cause: Cause, detail: str) -> Finding:
    """The finding without a fix, and with this as its obstacle."""
    obstacle = Finding(finding.span, f"{finding.message}; {detail}", cause.value)
    return replace(finding, fix=None, obstacle=obstacle)


def obstacle_of(finding: Finding) -> Finding:
    """What to list for a finding whose fix was not made."""
    listed = finding.obstacle or finding
    return replace(listed, rule=finding.rule, owner=finding.owner, is_cosmetic=finding.is_cosmetic)


def not_run(finding: Finding, outcome: Outcome, step: Step) -> Finding:
    needs = [name for name in step.requires if name in outcome.unmet]
    why = (
        "SKIP"
        if step.skip is not None
        else f"requires {', '.join(needs)}"
        if needs
        else brief(outcome.reason)
    )
    is_failure = outcome.status.is_bad and step.skip is None and not needs
    return refused(
        finding,
        Cause.FAILING if is_failure else Cause.NOT_RUN,
        f"the statement did not run ({why})",
    )


def brief(text: str) -> str:
    """One line, with both ends: a tensor has its values last."""
    text = " ".join(text.split())
    return text if len(text) <= 160 else f"{text[:50]} ... {text[-105:]}"
