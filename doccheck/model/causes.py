"""Why something failed or was reported, as data. Those with equal causes are shown once."""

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
    """What several failures or findings can have in common.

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
