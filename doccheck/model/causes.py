"""Why something failed or was reported, as data. Failures and findings with equal causes are shown once."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum


class CauseKind(str, Enum):
    """Each comment says what the subject of such a cause is. The values stand in the JSON report."""

    UNDEFINED_NAME = "undefined-name"  # The name.
    EARLIER_EXAMPLE = (
        "earlier-example"  # The name is left out, since one setting serves all such names.
    )
    MISSING_MODULE = "missing-module"  # The module, or nothing if the exception names none.
    NETWORK = "network"
    GPU = "gpu"
    EXCEPTION = "exception"  # Where it was raised, or the statement that raised it.
    UNSEEDED = "unseeded"  # The library whose generator is drawn from, or nothing if no seed would reach it.
    BLANK_LINE = "blank-line"
    VARYING = "varying"  # The comment that marks the output as varying.
    FLAG = "flag"  # The comparison flag that would accept the output.
    RULE = "rule"  # The lint rule.


_TITLES = {
    CauseKind.UNDEFINED_NAME: "undefined name `{}`",
    CauseKind.EARLIER_EXAMPLE: "a name is defined only in an earlier example of its docstring",
    CauseKind.MISSING_MODULE: "the module `{}` is not installed",
    CauseKind.NETWORK: "the network cannot be reached",
    CauseKind.GPU: "a GPU is used, but not required",
    CauseKind.UNSEEDED: "the output is random, and `{}` has no seed",
    CauseKind.BLANK_LINE: "the output has a blank line",
    CauseKind.VARYING: "output that is marked `{}` is compared",
    CauseKind.FLAG: "the output matches only under {}",
}


@dataclass(frozen=True)
class Cause:
    """What several failures or findings can have in common.

    Attributes:
        message: The text of the exception or finding, where the subject alone does not tell the cause.
        setup: Code for the `setup` setting that would remove the cause.
        is_confirmed: Whether examples were seen to pass with that code.

    Example:
        >>> Cause(CauseKind.UNDEFINED_NAME, "np", setup="import numpy as np") == Cause(CauseKind.UNDEFINED_NAME, "np")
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
        match self.kind:
            case CauseKind.UNDEFINED_NAME if self.setup:
                return f"if every example may take `{self.subject}` for granted, add `{self.setup}` to `setup`"
            case CauseKind.EARLIER_EXAMPLE:
                return 'each section is an example with names of its own; `split = "docstring"` lets them share'
            case CauseKind.MISSING_MODULE:
                optional = f"if it is optional, add REQUIRES(module:{self.subject or 'NAME'})"
                return f"install the module, or name the environment that has it with --python; {optional}"
            case CauseKind.NETWORK:
                return "this example downloads something: start it with `>>> # doctest: +REMOTE_DATA`, or `skip` it"
            case CauseKind.GPU:
                return "this example needs a GPU: start it with `>>> # doctest: +REQUIRES(env:GPU)`"
            case CauseKind.UNSEEDED if self.is_confirmed:
                return f"the output is random, and was recorded with a seed: add `{self.setup}` to `setup`"
            case CauseKind.UNSEEDED:
                seed = (
                    f"seed `{self.subject}` in the example or in `setup`"
                    if self.subject
                    else "give it a seed"
                )
                return f"the output is random: {seed}, or mark it with `# doctest: +IGNORE_WANT`"
            case CauseKind.BLANK_LINE:
                return "a blank line ends the expected output: write it as `<BLANKLINE>`"
            case CauseKind.VARYING:
                return f"list `{self.subject}` in `markers` to ignore such output, as the `scipy` preset does"
            case CauseKind.FLAG:
                return f"the output matches under {self.subject}: add that to `flags`, or as a directive"
        return ""
