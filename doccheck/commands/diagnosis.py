"""Finds the causes of failures that lie in the set-up or the markup, and that only the source can show."""

from __future__ import annotations

import re
import warnings
from collections import ChainMap
from functools import lru_cache, partial
from itertools import islice

from doccheck.codemods.missing import is_from_earlier_example
from doccheck.codemods.scope import given_imports
from doccheck.collect.files import collect_file
from doccheck.compare.matching import Comparison
from doccheck.config import Settings
from doccheck.formats import Search
from doccheck.frameworks import CUSTOMARY_IMPORTS
from doccheck.lint.code import ExampleCode
from doccheck.lint.conftests import conftest_seeds
from doccheck.lint.draws import shown_draws, unseeded, varying_mark
from doccheck.lint.namespace import NameFinder
from doccheck.model import Cause, CauseKind, Example, Failure, Outcome, Step

_BLANK_LINE = re.compile(r"^[ \t]*\n", re.MULTILINE)
_MOST_BLANK_LINES = 20
# Other runners have these on, and each only lets the same values be spelt in another way.
_LENIENCIES = ("NORMALIZE_WHITESPACE", "ELLIPSIS", "NUMPY_CMP", "NUMBER")


class Diagnosis:
    def __init__(self, settings: Settings, compare: Comparison) -> None:
        self._settings, self._compare = settings, compare
        # Failures come file by file, from as many files at once as there are jobs.
        self._parsed = lru_cache(maxsize=64)(
            partial(collect_file, settings=settings, search=Search.SKIM)
        )
        # A long page can have thousands of failures, and its draws are traced only once for all of them.
        self._random_steps = lru_cache(maxsize=1)(self._trace_draws)

    def explained(self, outcome: Outcome) -> Outcome:
        """The same verdict, with a cause for each failure that has such a one."""
        with warnings.catch_warnings():
            warnings.simplefilter(
                "ignore"
            )  # Compiling can draw warnings, which are not doccheck's to show.
            failures = [
                failure.because_of(self._cause(outcome.example, failure))
                for failure in outcome.failures
            ]
        return outcome.with_failures(failures)

    def _cause(self, example: Example, failure: Failure) -> Cause | None:
        step, want, got = failure.step_of(example), failure.want, failure.got
        if (
            failure.cause
            and failure.cause.kind is CauseKind.UNDEFINED_NAME
            and (parsed := self._parsed(example.path))
        ):
            is_shared = is_from_earlier_example(
                failure.cause.subject, example, parsed.examples, self._settings
            )
            return Cause(CauseKind.EARLIER_EXAMPLE) if is_shared else None
        if failure.traceback or step is None or want is None or got is None:
            return None
        if mark := varying_mark(step):
            return Cause(CauseKind.VARYING, mark)
        if self._lacks_blank_line(step, want, got):
            return Cause(CauseKind.BLANK_LINE)
        flags = (
            flag
            for flag in _LENIENCIES
            if flag not in step.flags and self._compare(want, got, step.flags | {flag})
        )
        random = self._random_steps(example).get(id(step))
        return random or next((Cause(CauseKind.FLAG, flag) for flag in flags), None)

    def _lacks_blank_line(self, step: Step, want: str, got: str) -> bool:
        """Whether the expected output is right up to a blank line of the real one, or but for its blank lines."""
        blanks = [
            blank.start() for blank in islice(_BLANK_LINE.finditer(got.rstrip()), _MOST_BLANK_LINES)
        ]
        if not want or not blanks or "DONT_ACCEPT_BLANKLINE" in step.flags:
            return False
        readings = (_BLANK_LINE.sub("", got), *(got[:end] for end in blanks if end))
        return any(self._compare(want, reading, step.flags) for reading in readings)

    def _trace_draws(self, example: Example) -> dict[int, Cause]:
        """The cause for each step that shows a random value, by the step's `id`."""
        if not example.docstring:
            return {}
        code, parsed = ExampleCode(example, example.docstring), self._parsed(example.path)
        imports = ChainMap(
            code.imports, given_imports(parsed, self._settings) if parsed else {}, CUSTOMARY_IMPORTS
        )
        draws = list(shown_draws(code, imports, self._settings.setup, is_wary=True))
        if not draws:
            return {}
        finder = NameFinder(example.path, example.module)
        seeds = conftest_seeds(example.path, example.module, self._settings.root, finder)
        # A step's first draw gives its cause.
        return {
            id(statement.step): unseeded(draw.library, seeds.get(draw.library))
            for draw, statement in draws[::-1]
        }
