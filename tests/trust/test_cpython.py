"""CPython's own doctests get the verdicts that doctest gives them, statement by statement."""

import doctest

import pytest

from doccheck import load_settings, run_examples

NAMES = ("syntax", "generators", "genexps", "extcall", "unpack")
RIGOUR = {"strict": True, "flags": ["-ELLIPSIS", "-NORMALIZE_WHITESPACE", "-FLOAT_CMP"]}


class Recorder(doctest.DocTestRunner):
    """Notes the source of each statement that fails."""

    def __init__(self):
        super().__init__(verbose=False)
        self.failed = []

    def report_failure(self, out, test, example, got):
        self.failed.append(example.source.strip())

    report_unexpected_exception = report_failure


def is_documented_difference(failure):
    """doctest accepts True for 1 and False for 0."""
    return (failure.want, failure.got) in (("1", "True\n"), ("0", "False\n"))


@pytest.mark.parametrize("name", NAMES)
def test_verdicts_are_those_of_doctest(name):
    module = pytest.importorskip(
        f"test.test_{name}", reason="this interpreter comes without its test package"
    )
    recorder, tests = Recorder(), doctest.DocTestFinder().find(module)
    for test in tests:
        recorder.run(test)
    expected_outputs = sum(bool(example.want) for test in tests for example in test.examples)
    assert expected_outputs > 10
    for options in ({}, RIGOUR):
        outcomes = list(
            run_examples([module.__file__], load_settings([module.__file__], **options))
        )
        failed = [
            (outcome.example.step_at(failure.line).source, failure.reason)
            for outcome in outcomes
            for failure in outcome.failures
            if not is_documented_difference(failure)
        ]
        assert [source for source, _ in failed] == recorder.failed, failed
        assert sum(outcome.checked_outputs for outcome in outcomes) >= expected_outputs
