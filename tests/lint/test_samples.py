"""The samples that each rule carries, and the pages made from them."""

import pytest

from doccheck.lint.rules import BUILT_IN_RULES
from lint_support import docstring
from support import REPOSITORY

RULES = {rule.name: rule for rule in BUILT_IN_RULES}
each_rule = pytest.mark.parametrize("rule", RULES.values(), ids=RULES)


def linted(project, rule, sample, *flags):
    project.configure(rule.sample_settings)
    project.write("sample.py", sample + "\n" if sample.startswith("def ") else docstring(sample))
    return project.call("lint", "sample.py", "--extend-select", rule.name, *flags).report[
        "diagnostics"
    ]


@each_rule
def test_the_bad_sample_is_reported(project, rule):
    found = [finding for finding in linted(project, rule, rule.bad) if finding["rule"] == rule.name]
    if rule.needs_run:
        assert found == []
        command = ("run", "--audit-skips") if rule.name == "stale-skip" else ("check",)
        found = project.call(*command, "sample.py").report["diagnostics"]
    assert len(found) == 1
    assert found[0]["fixable"] == bool(rule.fix) or rule.name == "unknown-directive"


@each_rule
def test_the_good_sample_is_clean(project, rule):
    assert linted(project, rule, rule.good) == []


@pytest.mark.parametrize(
    "name", [name for name, rule in RULES.items() if rule.fix and name != "unknown-directive"]
)
def test_the_fix_is_as_safe_as_the_rule_says(project, name):
    rule = RULES[name]
    after_safe = [found["rule"] for found in linted(project, rule, rule.bad, "--fix")]
    assert (name in after_safe) == (rule.fix == "unsafe")
    left = linted(project, rule, rule.bad, "--fix", "--unsafe-fixes")
    if (
        name == "output-in-comment"
    ):  # Its fix prints the value, and it takes a run to replace the comment.
        assert project.call("migrate", "sample.py").code == 0
        left = project.call("lint", "sample.py").report["diagnostics"]
    assert left == []


def test_the_rules_page_is_current(project):
    page = project.call("rule", "--all", report=None).out
    assert (REPOSITORY / "docs/rules.md").read_text() == page, (
        "run `doccheck rule --all > docs/rules.md`"
    )


def test_rule_lists_and_explains(project):
    listed = project.call("rule", report=None).out.splitlines()
    assert [line.split()[0] for line in listed] == list(RULES)
    assert [line.split()[0] for line in listed if line.split()[1] == "off"] == [
        "skip-without-reason",
        "unused-device",
        "code-layout",
        "wrong-subject",
        "missing-example",
    ]
    explained = project.call("rule", "wrong-prompt", report=None).out
    assert RULES["wrong-prompt"].bad in explained
    assert RULES["wrong-prompt"].good in explained


def test_rule_suggests_a_name(project):
    result = project.call("rule", "wrong-promt", report=None)
    assert (result.code, result.err) == (
        2,
        "error: unknown rule 'wrong-promt'; did you mean 'wrong-prompt'?\n",
    )
