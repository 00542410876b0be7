"""The rules `unknown-api` and `wrong-subject`. `# <-` marks each line that is reported."""

import json

import pytest

from doccheck.commands.unknown_api import Lookup
from support import PASSING, documented, module_with

SHOP = """
import enum, functools, json, math, os, types
class Cart:
    def __init__(self, owner=None):
        self.items = []
    def add(self, item, count=1): ...
    @classmethod
    def of(cls, item): ...
class Color(enum.Enum):
    RED = 1
class Open:
    def __getattr__(self, name): raise SystemExit
class Filled:
    def __init__(self, **fields):
        vars(self).update(fields)
class Shared(type):
    def __call__(cls, *anything): ...
class Till(metaclass=Shared):
    def __init__(self): ...
class Made(types.ModuleType):
    def __getattr__(self, name): raise AttributeError(name)
ops = Made("ops")
def total(cart, *, tax=0): ...
@functools.wraps(total)
def renamed(*arguments, **keywords): ...
if os.getenv("SHOP_HAS_CUDA"):
    def on_gpu(): ...
"""
SKIP = ">>> # doctest: +SKIP('needs a till')\n"
RAISES = "\nTraceback (most recent call last):\nTypeError: ..."
EXAMPLES = {
    "attribute": f"{SKIP}>>> import shop\n>>> shop.totl  # <-",
    "import": f"{SKIP}>>> from shop import Cart, Basket  # <-\n>>> import shop.gone  # <-",
    "submodule": f"{SKIP}>>> import shop\n>>> shop.lazy.pay()\n>>> shop.lazy.pey()  # <-",
    "keyword": f"{SKIP}>>> total(\n...     1,\n...     vat=2,  # <-\n... )",
    "count": f"{SKIP}>>> total()  # <-\n>>> total(1, 2)  # <-\n>>> Cart.of()  # <-\n>>> Cart.of(1)",
    "object": (
        f"{SKIP}>>> c = Cart()\n>>> c.items, c.add(1)\n>>> c.pop()  # <-\n>>> c.add(n=1)  # <-"
    ),
    "annotated": f"{SKIP}>>> c: Cart = Cart()\n>>> c.ad(1)  # <-",
    "handed on": f"{SKIP}>>> c = Cart()\n>>> attach(c)\n>>> c.extra\n>>> c.add()  # <-",
    "enum": f"{SKIP}>>> Color.RED, Color.__members__\n>>> Color.BLUE  # <-",
    "loaded already": f"{SKIP}>>> json.lods  # <-\n>>> math.root  # <-\n>>> os.startfile",
    "in a body": f"{SKIP}>>> def pay(Cart):\n...     Cart.anything\n...     total()  # <-",
    "unmet requirement": ">>> total()  # doctest: +REQUIRES(env:TILL==open)  # <-\n>>> 1",
    "after an exception": ">>> total()\n>>> total()  # <-",
    "after skipping itself": ">>> import pytest; pytest.skip()\n>>> total()  # <-",
    "abridged": f"{SKIP}>>> total(...)\n>>> total(..., 1, 2)\n>>> total(*a)\n>>> total(**a)",
    "dynamic": f"{SKIP}>>> ops.anything\n>>> Open().anything\n>>> Filled(a=1).a\n>>> Till(1, 2)",
    "decorated": f"{SKIP}>>> renamed(1, vat=2)",
    "other build": f"{SKIP}>>> import shop\n>>> shop.on_gpu()",
    "expected error": f"{SKIP}>>> total(){RAISES}",
    "caught": f"{SKIP}>>> try:\n...     total()\n... except TypeError: pass",
    "tested for": f"{SKIP}>>> if hasattr(Cart, name): Cart.new",
    "missing module": ">>> # doctest: +REQUIRES(module:nowhere)\n>>> total()",
    "rebound": f"{SKIP}>>> c = Cart()\n>>> if a: c = b\n>>> c.pop()\n>>> total = c\n>>> total()",
    "patched": f"{SKIP}>>> Cart.pop = 1\n>>> setattr(Cart, 'put', 1)\n>>> Cart.pop, Cart.put",
    "unknown star": f"{SKIP}>>> from nowhere import *\n>>> total()",
    "suppressed": f"{SKIP}>>> total()  # doccheck: ignore[unknown-api]",
}


def reported(result, rule="unknown-api"):
    return [found for found in result.report["diagnostics"] if found["rule"] == rule]


def test_what_is_reported(project):
    source = SHOP + module_with(*EXAMPLES.values())
    project.write("shop/__init__.py", source)
    project.write("shop/lazy.py", "def pay(): ...")
    found = reported(project.call("check", "shop"))
    lines = enumerate(source.split("\n"), 1)
    assert [finding["line"] for finding in found] == [at for at, line in lines if "# <-" in line]
    assert found[0]["message"] == "`shop` has no `totl`; did you mean 'total'?"


def test_only_check_reports_it_and_only_where_it_is_on(project):
    project.write("shop.py", SHOP + documented(f"{SKIP}>>> total()"))
    assert [project.call(command).code for command in ("lint", "run", "check")] == [0, 0, 1]
    assert project.call("check", "--ignore", "unknown-api").code == 0
    assert project.call("check", "--select", "undefined-name").code == 0


def test_the_blocks_of_a_page_share_their_imports(project):
    project.write("shop/__init__.py", SHOP)
    project.write("README.md", "```python\nimport shop\n```\n\n```python\nshop.Basket()\n```\n")
    [finding] = reported(project.call("check", "README.md", "--allow-empty"))
    assert (finding["path"], finding["line"]) == ("README.md", 6)


def test_neither_the_example_nor_another_package_nor_a_script_runs(project):
    touch = f"open({str(project.folder / 'ran')!r}, 'w')"
    project.write("till.py", touch)
    project.write("train.py", f'"""\n```python\nfit()\n```\n"""\n{touch}\n')
    project.write("shop.py", SHOP + documented(f"{SKIP}>>> import till\n>>> till.x\n>>> {touch}"))
    project.write("manage.py", f"log = {touch}\n")
    project.write("README.md", "```python\nimport manage, train\nmanage.x()\n```\n")
    assert reported(project.call("check", "--exclude", "till.py")) == []
    assert not (project.folder / "ran").exists()


def test_an_import_that_dies_costs_only_its_file(project):
    project.write("shop/__init__.py", "")
    project.write("shop/a.py", "import os; os._exit(3)\n" + documented(f"{SKIP}>>> f(1)"))
    project.write("shop/b.py", documented(f"{SKIP}>>> f(1)"))
    assert [found["path"] for found in reported(project.call("check"))] == ["shop/b.py"]


def test_the_baseline_accepts_it_until_it_is_gone(project):
    project.write("shop.py", SHOP + module_with(f"{SKIP}>>> total()", PASSING))
    project.configure("baseline = 'known.json'")
    assert project.call("check", "--write-baseline").code == 0
    assert project.call("lint", "--write-baseline").code == 0
    assert project.call("check", "-k", "f1", "--write-baseline").code == 0
    assert project.call("check").code == 0
    project.write("shop.py", SHOP + module_with(f"{SKIP}>>> total(1)", PASSING))
    assert project.call("check", "--write-baseline").code == 0
    assert json.loads((project.folder / "known.json").read_text())["findings"] == []


def test_changed_looks_again_only_after_a_change(project):
    example = documented(f"{SKIP}>>> from shop import pay\n>>> pay(tip=1)")
    project.write("m.py", example)
    project.write("shop.py", "def pay(): ...\n")
    asked = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Lookup, "_ask", lambda *call, ask=Lookup._ask: asked.append(1) or ask(*call))
        assert [len(reported(project.call("check", "--changed"))) for _ in "ab"] == [1, 1]
        assert len(asked) == 1
        project.write("shop.py", "def pay(tip): ...\n")
        assert reported(project.call("check", "--changed")) == []


def test_changed_sees_an_attribute_that_a_method_starts_to_assign(project):
    project.write("m.py", documented(f"{SKIP}>>> from shop import Cart\n>>> Cart().items"))
    for name, findings in (("things", 1), ("items", 0)):
        project.write(
            "shop.py", f"class Cart:\n    def __init__(self):\n        self.{name} = []\n"
        )
        assert len(reported(project.call("check", "--changed"))) == findings


@pytest.mark.parametrize(
    ("siblings", "example", "is_reported"),
    [
        ("def fft2(x): ...", ">>> import m\n>>> m.fft2([1])", True),
        ("def fft2(x): ...", ">>> fft3(fft2([1]))", False),
        ("def fft2(x): return fft3(x)", ">>> fft2([1])", False),
        ("def fft2(x): ...", ">>> fft2 = len\n>>> fft2([1])", False),
        ("def plot(x): ...", ">>> plot([1])", False),
        ("from other import fft2", ">>> fft2([1])", False),
    ],
)
def test_wrong_subject(project, siblings, example, is_reported):
    project.write("m.py", f"{siblings}\n{documented(example, 'fft3')}")
    assert reported(project.call("lint"), "wrong-subject") == []
    found = reported(project.call("lint", "--select", "wrong-subject"), "wrong-subject")
    assert len(found) == is_reported
