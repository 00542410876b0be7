"""Why something failed, was reported or did not run, as data that code can decide by."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum


class CauseKind(str, Enum):
    """Each comment says what the subject of such a cause is. The JSON report has the values."""

    UNDEFINED_NAME = "undefined-name"  # The name.
    EARLIER_EXAMPLE = "earlier-example"  # Nothing, since one setting serves all such names.
    MISSING_MODULE = "missing-module"  # The module, or nothing if the exception names none.
    DATA_FILE = "data-file"  # The path within the project.
    NETWORK = "network"
    GPU = "gpu"
    EXCEPTION = "exception"  # Where it was raised, or the statement that raised it.
    UNSEEDED = "unseeded"  # The library that is drawn from, or nothing if no seed would reach it.
    BLANK_LINE = "blank-line"
    VARYING = "varying"  # The comment that marks the output as varying.
    FLAG = "flag"  # The comparison flag that would accept the output.
    RULE = "rule"  # The lint rule.


_TITLES = {
    CauseKind.UNDEFINED_NAME: "undefined name `{}`",
    CauseKind.EARLIER_EXAMPLE: "a name is defined only in an earlier example of its docstring",
    CauseKind.MISSING_MODULE: "the module `{}` is not installed",
    CauseKind.DATA_FILE: "`{}` is in the project, but not in the example's folder",
    CauseKind.NETWORK: "the network cannot be reached",
    CauseKind.GPU: "a GPU is used, but not required",
    CauseKind.UNSEEDED: "the output is random, and `{}` has no seed",
    CauseKind.BLANK_LINE: "the output has a blank line",
    CauseKind.VARYING: "output that is marked `{}` is compared",
    CauseKind.FLAG: "the output matches only under {}",
}
_HINTS = {
    CauseKind.UNDEFINED_NAME: (
        "if every example may take `{subject}` for granted, add `{setup}` to `setup`"
    ),
    CauseKind.EARLIER_EXAMPLE: (
        'each section is an example with names of its own; `split = "docstring"` lets them share'
    ),
    CauseKind.MISSING_MODULE: (
        "install the module, or name the environment that has it with --python; "
        "if it is optional, add REQUIRES(module:{subject})"
    ),
    CauseKind.DATA_FILE: 'each example starts in an empty folder: add "{subject}" to `data-files`',
    CauseKind.NETWORK: (
        "this example downloads something: "
        "start it with `>>> # doctest: +REMOTE_DATA`, or `skip` it"
    ),
    CauseKind.GPU: "this example needs a GPU: start it with `>>> # doctest: +REQUIRES(env:GPU)`",
    CauseKind.BLANK_LINE: "a blank line ends the expected output: write it as `<BLANKLINE>`",
    CauseKind.VARYING: (
        "list `{subject}` in `markers` to ignore such output, as the `scipy` preset does"
    ),
    CauseKind.FLAG: "the output matches under {subject}: add that to `flags`, or as a directive",
}


@dataclass(frozen=True)
class Cause:
    """What several failures or findings can have in common. Equal causes are shown once.

    Attributes:
        message: The text of the exception or finding, where the subject does not tell the cause.
        setup: Code for the `setup` setting that would remove the cause.
        is_confirmed: A key of the JSON report. Only reports of earlier releases have it true.

    Example:
        >>> kind = CauseKind.UNDEFINED_NAME
        >>> Cause(kind, "np", setup="import numpy as np") == Cause(kind, "np")
        True
    """

    kind: CauseKind
    subject: str = ""
    message: str = ""
    setup: str = field(default="", compare=False)
    is_confirmed: bool = field(default=False, compare=False)

    @property
    def title(self) -> str:
        if self.kind is CauseKind.RULE:
            return f"{self.subject}: {self.message}"
        if self.kind is CauseKind.UNSEEDED and not self.subject:
            return "the output is random"
        return self.message or _TITLES.get(self.kind, "{}").format(self.subject)

    @property
    def hint(self) -> str:
        """What to do about one failure with this cause. Empty if that is not known."""
        if self.kind is CauseKind.UNSEEDED:
            seed = f"seed `{self.subject}` in the example or in `setup`"
            cure = seed if self.subject else "give it a seed"
            return f"the output is random: {cure}, or mark it with `# doctest: +IGNORE_WANT`"
        if self.kind is CauseKind.UNDEFINED_NAME and not self.setup:
            return ""
        return _HINTS.get(self.kind, "").format(subject=self.subject or "NAME", setup=self.setup)


class SkipCause(str, Enum):
    """Code decides by these, never by a message. The values stand in the JSON report."""

    REQUIREMENT = "requirement"  # This machine lacks something that the example requires.
    DIRECTIVE = "directive"  # A SKIP covers it.
    SELF = "self"  # It, or its module, raised a test runner's skip exception.
    NOT_EMULATED = "not-emulated"  # The CPU stand-in for a GPU cannot do what it asks for.
    OPTED_OUT = "opted-out"  # Its first comment, its module or the settings opt it out.
    ONLY_SHOWN = "only-shown"  # Its markup says that it is not meant to run.
    NO_PROMPTS = "no-prompts"  # It is plain code or a notebook, which `run-fences` would run.
    NOT_NAMED = "not-named"  # Its kind of file runs only when it is named, or under `include`.
    TEMPLATE = "template"  # It holds a placeholder.
    NOT_DOCUMENTATION = "not-documentation"  # It stands in a message or in test data.
    NO_STATEMENT = "no-statement"  # It has only comments.
    NOT_REACHED = "not-reached"  # The run was stopped, or the examples were only listed.


class Skip(str):
    """A message that carries its cause. It is a string because `Outcome.reason` is one.

    Example:
        >>> reason = Skip("requires env:GPU", SkipCause.REQUIREMENT)
        >>> reason, cause_of(reason).name, cause_of("output differs")
        ('requires env:GPU', 'REQUIREMENT', None)
    """

    cause: SkipCause

    def __new__(cls, message: str, cause: SkipCause) -> Skip:
        skip = super().__new__(cls, message)
        skip.cause = cause
        return skip

    def __reduce__(self) -> tuple[type[Skip], tuple[str, SkipCause]]:
        return Skip, (str(self), self.cause)


def cause_of(reason: str | None) -> SkipCause | None:
    return reason.cause if isinstance(reason, Skip) else None


NO_PROMPTS = Skip("has no prompts; `run-fences` would run it", SkipCause.NO_PROMPTS)
NOT_DOCUMENTATION = Skip("the string is not used as documentation", SkipCause.NOT_DOCUMENTATION)
TEMPLATE = Skip(
    "the string is a template that needs run-time values (try --import-docs)", SkipCause.TEMPLATE
)
