"""Finds the causes of failures that only the source, the settings or the project's files show."""

import os
import re
import warnings
from collections import ChainMap
from collections.abc import Collection
from functools import lru_cache, partial
from itertools import islice

from doccheck.collect.files import collect_file
from doccheck.compare.matching import Comparison
from doccheck.compare.tokens import Kind, is_array, tokens
from doccheck.config import Settings
from doccheck.fix.scope import given_imports, is_from_earlier_example
from doccheck.formats import Search
from doccheck.frameworks import CUSTOMARY_IMPORTS, REPRS, any_of
from doccheck.lint.file import ExampleCode
from doccheck.lint.namespace import NameFinder
from doccheck.lint.randomness import (
    Draw,
    may_show_draws,
    shown_draws,
    unseeded,
    varying_mark,
)
from doccheck.lint.seeds import conftest_seeds
from doccheck.model import Cause, CauseKind, Example, Failure, Outcome, Step
from doccheck.syntax.parsing import dotted

_BLANK_LINE = re.compile(r"^[ \t]*\n", re.MULTILINE)
_MOST_BLANK_LINES = 20
# Each of these only lets the same values be spelt in another way.
_SPELLING_FLAGS = ("NORMALIZE_WHITESPACE", "ELLIPSIS", "NUMBER", "NUMPY_CMP", "ARRAY_CMP")
_SHAPE_NAME = any_of(re.escape(name) for reprs in REPRS for name in reprs.shapes)
_SHAPE = re.compile(rf"((?:\b(?:shape|size)=|(?:{_SHAPE_NAME})\()[\[(][\d, ]*)")
_DRAWS_ANYTHING = re.compile(r"choice|shuffle|\bsample|permutation|uuid|urandom|token")
_DRAWS_INTEGERS = re.compile(r"int|range|bits|below|perm|nomial|poisson|bernoulli")
_SAMPLES = {Kind.FLOAT: "0.5", Kind.COMPLEX: "5j", Kind.INTEGER: "5"}
_MANY_DIGITS = re.compile(r"\.\d*[1-9]\d+[1-9]|[1-9]\.\d+[1-9]")
_KEY = re.compile(r"""[\w\])]\[['"]""")
_PATH = re.compile(r"""'([^']+)'|"([^"]+)"|([^\s'":]+)""")


class Diagnosis:
    def __init__(self, settings: Settings, compare: Comparison) -> None:
        self._settings, self._compare = settings, compare
        # Failures come file by file, from as many files at once as there are jobs.
        collect = partial(collect_file, settings=settings, search=Search.MARKUP)
        self._parsed = lru_cache(maxsize=64)(collect)
        # A long page can have thousands of failures, and its draws are traced once for all.
        self._draws = lru_cache(maxsize=1)(self._trace_draws)

    def explained(self, outcome: Outcome) -> Outcome:
        """The same verdict, with a cause for each failure that has such a one."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Those of compiling are not doccheck's to show.
            causes = [self._cause(outcome.example, failure) for failure in outcome.failures]
        return outcome.with_failures([*map(Failure.because_of, outcome.failures, causes)])

    def _cause(self, example: Example, failure: Failure) -> Cause | None:
        step, want, got = failure.step_of(example), failure.want, failure.got
        if failure.cause and failure.cause.kind is CauseKind.UNDEFINED_NAME:
            parsed = self._parsed(example.path)
            others = parsed.examples if parsed else ()
            if is_from_earlier_example(failure.cause.subject, example, others, self._settings):
                return Cause(CauseKind.EARLIER_EXAMPLE)
        if "FileNotFoundError: " in failure.traceback and want is None:
            return self._data_file(failure.traceback.rpartition("FileNotFoundError: ")[2])
        if failure.traceback or step is None or want is None or got is None:
            return None
        if mark := varying_mark(step):
            return Cause(CauseKind.VARYING, mark)
        if self._lacks_blank_line(step, want, got):
            return Cause(CauseKind.BLANK_LINE)
        return self._flag(step, want, got) or self._randomness(example, step, want, got)

    def _data_file(self, message: str) -> Cause | None:
        """The cause if the message names a relative path that exists in the project."""
        for found in _PATH.finditer(message.partition("\n")[0]):
            path = os.path.normpath(found[found.lastindex or 0])
            is_inside = not (os.path.isabs(path) or path.startswith(os.pardir) or path == os.curdir)
            if is_inside and os.path.exists(self._settings.root / path):
                return Cause(CauseKind.DATA_FILE, path.replace(os.sep, "/"))
        return None

    def _lacks_blank_line(self, step: Step, want: str, got: str) -> bool:
        """Whether the expected output is right up to a blank line, or but for its blank lines."""
        found = islice(_BLANK_LINE.finditer(got.rstrip()), _MOST_BLANK_LINES)
        blanks = [blank.start() for blank in found]
        if not want or not blanks or "DONT_ACCEPT_BLANKLINE" in step.flags:
            return False
        readings = (_BLANK_LINE.sub("", got), *(got[:end] for end in blanks if end))
        return any(self._compare(want, reading, step.flags) for reading in readings)

    def _flag(self, step: Step, want: str, got: str) -> Cause | None:
        for flag in _SPELLING_FLAGS:
            if flag in step.flags or not self._compare(want, got, step.flags | {flag}):
                continue
            # Where only floats differ, it is this flag's tolerance that would hide a wrong digit.
            if flag != "NUMPY_CMP" or not self._differ_only_in([Kind.FLOAT], step, want, got):
                return Cause(CauseKind.FLAG, flag)
        return None

    def _randomness(self, example: Example, step: Step, want: str, got: str) -> Cause | None:
        """The cause if a draw leads to this output, and another draw would explain what differs.

        A draw that leads there is not enough. Most output shows only its names, types or shapes.
        """
        if not (draw := self._draws(example).get(id(step))):
            return None
        function = dotted(draw.call.func).rpartition(".")[2]
        # A draw has many digits, and a constant that is kept beside it has few.
        kinds = [Kind.FLOAT, Kind.COMPLEX] if _MANY_DIGITS.search(got) else []
        if is_array(got) or _DRAWS_INTEGERS.search(function):
            kinds.append(Kind.INTEGER)
        is_drawn = draw.kind == "drawn" and not _KEY.search(step.source)
        is_anything = is_drawn and _DRAWS_ANYTHING.search(function)
        if not (is_anything or self._differ_only_in(kinds, step, want, got)):
            return None
        finder = NameFinder(example.path, example.module)
        seeds = conftest_seeds(finder, self._settings.root)
        return unseeded(draw.library, seeds.get(draw.library))

    def _differ_only_in(self, kinds: Collection[Kind], step: Step, want: str, got: str) -> bool:
        flags = step.flags | {"IGNORE_WHITESPACE"}
        return self._compare(_masked(want, kinds), _masked(got, kinds), flags)

    def _trace_draws(self, example: Example) -> dict[int, Draw]:
        """The first draw that each step shows, by the step's `id`."""
        code = example.docstring and ExampleCode(example, example.docstring)
        if not (code and may_show_draws(code)):
            return {}
        parsed = self._parsed(example.path)
        given = given_imports(parsed, self._settings) if parsed else {}
        imports = ChainMap(code.imports, given, CUSTOMARY_IMPORTS)
        draws = list(shown_draws(code, imports, self._settings.setup, is_wary=True))
        return {id(statement.step): draw for draw, statement in reversed(draws)}


def _masked(text: str, kinds: Collection[Kind]) -> str:
    """`text` with one value for all numbers of each of these kinds. Shapes stay as they are."""
    samples = {kind: _SAMPLES[kind] for kind in kinds}
    pieces = _SHAPE.split(text)
    for at in range(0, len(pieces), 2):
        pieces[at] = "".join(samples.get(token.kind, token.text) for token in tokens(pieces[at]))
    return "".join(pieces)
