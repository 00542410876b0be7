"""The `filterwarnings` setting."""

import pytest

from support import PASSING, documented, module_with

MODULE = """from warnings import warn
class Stale(UserWarning): pass
"""


@pytest.mark.parametrize("isolation", ["fork", "shared"])
def test_the_last_filter_that_matches_decides(project, isolation):
    project.configure(
        "filterwarnings = ['error', 'ignore:old .* way', 'ignore::sample.Stale', 'e:very']"
    )
    examples = {
        ">>> warn('new', DeprecationWarning)": "failed",
        ">>> warn('OLD and slow way')": "passed",
        ">>> warn('a bit', Stale)": "passed",
        ">>> warn('very', Stale)": "failed",
        ">>> warn('new')  # doctest: +IGNORE_WARNINGS": "passed",
        ">>> import warnings; warnings.simplefilter('ignore'); warn('new')": "passed",
        ">>> warn('new')": "failed",
    }
    result = project.run(MODULE + module_with(*examples), "--isolation", isolation, "-j", 1)
    assert result.statuses == list(examples.values())
    assert result.examples[0]["reason"] == "DeprecationWarning: new"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("fail", "as the action"),
        ("error:(", "no regular expression"),
        ("error::Deprecation", "no class of warnings"),
        ("error::KeyError", "no class of warnings"),
        ("error::::x", "a line number"),
        ("error:::::", "five fields"),
    ],
)
def test_a_bad_filter_is_refused_at_its_line(project, text, cause):
    project.configure(f"filterwarnings = [{text!r}]")
    result = project.run(documented(PASSING))
    assert result.code == 2
    assert f"pyproject.toml:2: filterwarnings: {text!r}" in result.err
    assert cause in result.err


def test_a_category_that_cannot_be_imported_is_an_error(project):
    project.configure("filterwarnings = ['ignore::nowhere.Stale']")
    [example] = project.run(documented(PASSING)).examples
    assert example["status"] == "error"
    assert "filterwarnings: 'ignore::nowhere.Stale': No module named" in example["reason"]


def test_they_hold_for_the_import_of_the_module_too(project):
    project.configure("filterwarnings = ['error']")
    [example] = project.run(f"{MODULE}warn('moved')\n{documented(PASSING)}").examples
    assert example["reason"] == "cannot import sample: UserWarning: moved"
