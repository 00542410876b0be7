"""Plug-ins: the three hooks, how plug-ins are found, and what a broken one does."""

import pytest

from support import PASSING, documented, module_with

RULE = '''
import ast
import doccheck

@doccheck.rule(bad=">>> dict()", good=">>> {}", fix="unsafe")
def no_dict_call(file):
    """An example calls `dict` without arguments."""
    for example in file.examples:
        for statement in example.statements:
            for node in statement.nodes():
                if isinstance(node, ast.Call) and ast.unparse(node) == "dict()":
                    finding = doccheck.Finding(example.span(statement, node), "MESSAGE")
                    yield finding.fixed_by(example.replace(statement, node, "{}"), safe=False)

@doccheck.hookimpl
def doccheck_rules():
    return [no_dict_call]
'''
HOOK = "import doccheck\n@doccheck.hookimpl\ndef doccheck_{}:\n    {}\n"


def plug_in(project, source, settings=""):
    project.write("own.py", source)
    project.configure(f'plugins = ["own"]\nexclude = ["own.py"]\n{settings}')


def test_a_comparison_can_accept_refuse_or_pass_on(project):
    plug_in(
        project, HOOK.format("compare(want, flags)", "return {'any': True, '6': False}.get(want)")
    )
    source = module_with(">>> 5\nany", PASSING, ">>> 2 / 3\n0.6667", ">>> 5\n4")
    assert project.run(source).statuses == ["passed", "failed", "passed", "failed"]


def test_a_rule_is_explained_chosen_suppressed_and_fixed_like_any_other(project):
    plug_in(project, RULE)
    path = project.write(
        "a.py", module_with(">>> a = dict()", ">>> dict()  # doccheck: ignore[no-dict-call]")
    )
    [found] = project.call("check").report["diagnostics"]
    assert (found["rule"], found["line"], found["column"]) == ("no-dict-call", 5, 17)
    assert "calls `dict` without" in project.call("rule", "no-dict-call", report=None).out
    assert project.call("lint", "--ignore", "no-dict-call").code == 0
    assert project.call("lint", "--fix", "--unsafe-fixes").code == 0
    assert ">>> a = {}\n" in path.read_text()


def test_the_cache_sees_a_changed_rule(project):
    project.write("a.py", documented(">>> dict()"))
    for message in ("one", "another"):
        plug_in(project, RULE.replace("MESSAGE", message))
        assert f"no-dict-call {message}" in project.start("lint").communicate()[0]


def test_of_two_presets_the_later_has_the_last_word_on_a_rule(project):
    presets = {"few": {"select": ["indentation"]}, "quiet": {"ignore": ["skip-without-reason"]}}
    plug_in(project, HOOK.format("presets()", f"return {presets}"))
    project.write("a.py", documented(">>> 1  # doctest: +SKIP"))
    for names in ("few,paddle", "quiet,paddle"):
        assert "skip-without-reason" in project.call("lint", "--preset", names).out
    for names in ("paddle,few", "paddle,quiet"):
        assert "skip-without-reason" not in project.call("lint", "--preset", names).out


def test_a_preset(project):
    plug_in(
        project,
        HOOK.format("presets()", "return {'shop': {'setup': 'price = 3'}}"),
        'preset = "shop"',
    )
    assert project.run(documented(">>> price\n3")).statuses == ["passed"]
    assert "transformers, shop, got 'shpo'" in project.call("run", "--preset", "shpo").err


def test_an_installed_plug_in_is_found_by_its_entry_point(project, tmp_path, monkeypatch):
    (tmp_path / "site/lenient-1.dist-info").mkdir(parents=True)
    (tmp_path / "site/lenient-1.dist-info/METADATA").write_text("Name: lenient\nVersion: 1\n")
    (tmp_path / "site/lenient-1.dist-info/entry_points.txt").write_text(
        "[doccheck]\nlenient = lenient_plugin\n"
    )
    (tmp_path / "site/lenient_plugin.py").write_text(
        HOOK.format("compare(want)", "return want == 'any' or None")
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert project.run(documented(">>> 5\nany")).statuses == ["passed"]
    project.configure('plugins = ["lenient_plugin"]')
    assert project.call("run").statuses == ["passed"]


BROKEN = {
    "raises on import": ("a = 1\n1 / 0", "own.py:2: ZeroDivisionError"),
    "exits on import": ("raise SystemExit(0)", "SystemExit"),
    "syntax error": ("def (", "SyntaxError"),
    "no hook": ("def doccheck_compare(want): pass", "no function that is marked"),
    "unknown hook": (HOOK.format("compar(want)", "pass"), "unknown hook 'doccheck_compar'"),
    "unknown argument": (HOOK.format("compare(wanted)", "pass"), "wanted"),
    "comparison raises": (HOOK.format("compare(want)", "raise KeyError(1)"), "own.py:4: KeyError"),
    "comparison gives text": (
        HOOK.format("compare(want)", "return 'differs'"),
        "True, False or None",
    ),
    "no rule": (HOOK.format("rules()", "return [len]"), "not made with @doccheck.rule"),
    "rule raises": (RULE.replace("file.examples", "file.nothing"), "own.py:8: AttributeError"),
    "rule gives text": (
        RULE.replace("    for example", "    yield 'a'\n    for example"),
        "no Finding",
    ),
    "name is taken": (
        RULE.replace("no_dict_call", "wrong_prompt"),
        "a rule named 'wrong-prompt' already",
    ),
    "bad preset": (
        HOOK.format("presets()", "return {'shop': {'timeuot': 1}}"),
        "did you mean 'timeout'",
    ),
}


@pytest.mark.parametrize(("source", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_plug_in_is_named(project, source, cause):
    plug_in(project, source)
    project.write("a.py", documented(PASSING))
    result = project.call("check", *(["--preset", "shop"] if "presets" in source else []))
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert result.err.startswith("error: plug-in own: ")
    assert cause in result.err


def test_a_missing_plug_in_is_named(project):
    project.configure('plugins = ["nowhere"]')
    assert (
        project.call("lint").err
        == "error: plug-in nowhere: ModuleNotFoundError: No module named 'nowhere'\n"
    )
