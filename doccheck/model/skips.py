"""Why an example does not run."""

from __future__ import annotations

from enum import Enum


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
