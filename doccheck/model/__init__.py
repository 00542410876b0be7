"""The frozen values that every layer passes on."""

from doccheck.model.example import Block, CodeLine, Directive, Example, ParsedDocstring, ParsedFile, Problem, Step
from doccheck.model.findings import Diagnostic, Edit, Fix
from doccheck.model.outcome import Failure, Outcome, Status, StepOutput
from doccheck.model.skips import Skip, SkipCause, cause_of
from doccheck.model.text import Docstring, Line, Literal, Module, SourceFile, Span

__all__ = [
    "Block",
    "CodeLine",
    "Diagnostic",
    "Directive",
    "Docstring",
    "Edit",
    "Example",
    "Failure",
    "Fix",
    "Line",
    "Literal",
    "Module",
    "Outcome",
    "ParsedDocstring",
    "ParsedFile",
    "Problem",
    "Skip",
    "SkipCause",
    "SourceFile",
    "Span",
    "Status",
    "Step",
    "StepOutput",
    "cause_of",
]
