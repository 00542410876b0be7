"""The frozen values that every layer passes on."""

from doccheck.model.causes import Cause, CauseKind
from doccheck.model.example import (
    CodeLine,
    Directive,
    Example,
    OutputPlace,
    ParsedDocstring,
    ParsedFile,
    Step,
)
from doccheck.model.findings import CannotEditError, Edit, Finding, Fix, Refusal, Rewrite, Shift
from doccheck.model.markup import Block, BlockKind, Guard, Markup, Role
from doccheck.model.outcome import Failure, Outcome, Status, StepOutput
from doccheck.model.skips import Skip, SkipCause, cause_of
from doccheck.model.text import Docstring, Line, Literal, Module, SourceFile, Span

__all__ = [
    "Block",
    "BlockKind",
    "CannotEditError",
    "Cause",
    "CauseKind",
    "CodeLine",
    "Directive",
    "Docstring",
    "Edit",
    "Example",
    "Failure",
    "Finding",
    "Fix",
    "Guard",
    "Line",
    "Literal",
    "Markup",
    "Module",
    "Outcome",
    "OutputPlace",
    "ParsedDocstring",
    "ParsedFile",
    "Refusal",
    "Rewrite",
    "Role",
    "Shift",
    "Skip",
    "SkipCause",
    "SourceFile",
    "Span",
    "Status",
    "Step",
    "StepOutput",
    "cause_of",
]
