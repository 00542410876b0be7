"""The rules that read an example's code. Tables pair code with the text to be underlined."""

import pytest

from lint_support import lint, marked, prompted
from support import documented


def table(*rows):
    return pytest.mark.parametrize(("code", "expected"), rows)


@table(
    ("total = (1 +", 1),
    ("# doctest: +REQUIRES(env:GPU)\nprint 'old'", 1),
    ("return 3", 1),
    ("dict(a=1, a=2)", 1),
    ("for n in []:\n    pass\nbreak", 1),
    ("def g(a, a):\n    pass", 1),
    ("%timeit 1", 1),
    ("x = " + "(" * 300 + ")" * 300, 1),
    ("import asyncio\nawait asyncio.sleep(0)", 0),
    ("1 +\n=Traceback (most recent call last):\n=SyntaxError: invalid syntax", 0),
    ("pattern = '\\d'", 0),
    ("x = " + " + ".join(["1"] * 400), 0),
)
def test_invalid_syntax(code, expected):
    assert len(marked(prompted(code), "invalid-syntax")) == expected


@table(
    ("print(size, size)", ["size"]),
    ("'é' + größe", ["größe"]),
    ("print(late)\nlate = 1", ["late"]),
    ("count += 1", ["count"]),
    ("count = count + 1", ["count"]),
    ("width: int\nprint(width)", ["width"]),
    ("a = 1\ndel a\nprint(a)", ["a"]),
    ("[n for n in range(2)]\nprint(n)", ["n"]),
    ("class A:\n    size = 1\n    def get(self):\n        return size", ["size"]),
    ("class Tree:\n    root = Tree()", ["Tree"]),
    ("def a(x):\n    return x\ndef b():\n    return x", ["x"]),
    ("from math import *\nprint(pi, tau, phi)", ["phi"]),
    ("from os.path import *\nprint(join, jion)", ["jion"]),
    ("print(f'{missing}')", ["missing"]),
    ("from no_such_module import *\nprint(anything)", []),
    ("def g():\n    return later\nlater = 1", []),
    ("def g():\n    global made\n    made = 1\ng()\nmade", []),
    ("try:\n    1 / 0\nexcept ZeroDivisionError as error:\n    print(error)", []),
    ("try:\n    unicode\nexcept NameError:\n    pass", []),
    ("absent\n=Traceback (most recent call last):\n=NameError: name 'absent' is not defined", []),
    ("def g(x: 'batch width'):\n    return x\ndef h(x: 'Later'):\n    return x", []),
    ("for n in range(3):\n    if n:\n        print(previous)\n    previous = n", []),
    ("if (found := 1):\n    pass\nfound", []),
    ("match 1:\n    case other:\n        pass\nother", []),
    ("model = = 1\nmodel", []),
    ("1 + 1\n=2\n_, f, __name__", []),
    ("import typing\nif typing.TYPE_CHECKING:\n    reveal_type(1)", []),
    ("exec('made = 1')\nmade", []),
)
def test_undefined_name(code, expected):
    assert marked(prompted(code), "undefined-name") == expected


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        ("import os as name\n", []),
        ("try:\n    import name\nexcept ImportError:\n    pass\n", []),
        ("def make():\n    global name\n    name = 1\n", []),
        ("globals().update(name=1)\n", []),
        ("from helpers import *\n", []),
        ("from listed import *\n", ["name"]),
        ("from circle import *\n", ["name"]),
        ("def make():\n    name = 1\n", ["name"]),
        ("name = 1\ndel name\n", ["name"]),
        ("name = 1\nif other:\n    del name\n", []),
        ("import typing\nif typing.TYPE_CHECKING:\n    import name\n", ["name"]),
        ("if __name__ == '__main__':\n    name = 1\n", ["name"]),
    ],
)
def test_module_globals(project, module, expected):
    project.write("helpers.py", "from deeper import *\n")
    project.write("deeper.py", "name = 1\n")
    project.write("listed.py", "__all__ = ['other']\nname = other = 1\n")
    project.write("circle.py", "from circle import *\n")
    assert marked(module + prompted("name"), "undefined-name") == expected


def test_setup_and_namespace_decide_what_is_given():
    source = "import os\n" + prompted("os, np")
    assert marked(source, "undefined-name", setup="import numpy as np") == []
    assert marked(source, "undefined-name", setup="import numpy as np", namespace="empty") == ["os"]


def test_examples_under_separate_headers_share_no_names():
    source = documented(">>> a = 1").replace(
        '    """\n', '\n    Example:\n        >>> a\n    """\n'
    )
    assert marked(source, "undefined-name") == ["a"]


@table(
    ("x = torch.ones(1, device='cuda:1')", ["torch.ones(1, device='cuda:1')"]),
    ("x.to('cuda')\nx.cuda()", ["x.to('cuda')"]),
    ("where = torch.device('cuda')\nx.to(where)", ["x.to(where)"]),
    ("x.to(f'cuda:{rank}')", ["x.to(f'cuda:{rank}')"]),
    ("from torch import cuda as c\nc.Stream()", ["c.Stream()"]),
    ("print(torch.cuda.is_available())\nx.cuda()", ["x.cuda()"]),
    ("# doctest: +REQUIRES(module:torch)\nx.cuda()", ["x.cuda()"]),
    ("x.cuda()  # doctest: +REQUIRES(env:GPU)\ny.cuda()", ["y.cuda()"]),
    ("def g():\n    return x.cuda()\ng()", ["x.cuda()"]),
    ("paddle.device.set_device('gpu:0')", ["paddle.device.set_device('gpu:0')"]),
    ("place = paddle.CUDAPlace(0)", ["paddle.CUDAPlace(0)"]),
    ("import cupy as cp\ncp.zeros(2)", ["cp.zeros(2)"]),
    ("jax.devices('gpu')", ["jax.devices('gpu')"]),
    ("torch.ones(1, device=0)", ["torch.ones(1, device=0)"]),
    ("import torch\nload(device='cuda')", ["load(device='cuda')"]),
    ("class M:\n    def forward(self):\n        return x.cuda()\nM()()", ["x.cuda()"]),
    ("import torch\ndict(device='cuda'), TrainConfig(device='cuda')", []),
    ("torch.device('cuda')", []),
    ("torch.cuda.device_count(), paddle.version.cuda()", []),
    ("options = dict(device='cuda')\nprint('cuda')  # x.cuda()", []),
    ("if torch.cuda.is_available():\n    x.cuda()", []),
    ("ready = paddle.is_compiled_with_cuda()\nif ready:\n    paddle.set_device('gpu')", []),
    ("where = 'cuda'\nif not torch.cuda.is_available():\n    where = 'cpu'\nx.to(where)", []),
    ("if not torch.cuda.is_available():\n    sys.exit()\nx.cuda()", []),
    ("try:\n    x.cuda()\nexcept RuntimeError:\n    pass", []),
    ("def unused():\n    return x.cuda()", []),
    ("with torch.autocast('cuda'):\n    pass", []),
    ("# doctest: +SKIP('slow')\nx.cuda()", []),
    ("# doctest: +REQUIRES(env:DISTRIBUTED)\nx.cuda()", []),
)
def test_undeclared_device(code, expected):
    assert marked(prompted(code), "undeclared-device") == expected


@table(
    ("x = torch.ones(1)  # on the GPU", 1),
    ("x = torch.ones(1).cuda()", 0),
    ("paddle.set_device('gpu')", 0),
    ("import cupy as cp\ncp.ones(1)", 0),
)
def test_unused_device(code, expected):
    assert (
        len(marked(prompted(f"# doctest: +REQUIRES(env:GPU)\n{code}"), "unused-device")) == expected
    )


@table(
    ("x = torch.randn(2)\ny = x * 2\nprint(y)\n=tensor([0.1234, 1.5])", ["torch.randn(2)"]),
    ("from random import randint\nrandint(1, 6)\n=4", ["randint(1, 6)"]),
    ("import random\nrandom.choice(['a', 'b'])\n='a'", ["random.choice(['a', 'b'])"]),
    ("import random\nx = [1, 2]\nrandom.shuffle(x)\nx\n=[2, 1]", ["random.shuffle(x)"]),
    ("np.random.seed(0)\ntorch.rand(1)\n=tensor([0.4963])", ["torch.rand(1)"]),
    ("x = paddle.rand([1])\npaddle.seed(1)\nx\n=[0.4963]", ["paddle.rand([1])"]),
    ("rng = np.random.default_rng()\nrng.integers(9)\n=3", ["np.random.default_rng()"]),
    ("m = nn.Linear(1, 1)\nm(torch.ones(1))\n=tensor([0.4963])", ["nn.Linear(1, 1)"]),
    ("torch.empty(1).uniform_()\n=tensor([0.4963])", ["torch.empty(1).uniform_()"]),
    ("torch.randint(0, 9, ()) + 1\n=tensor(4)", ["torch.randint(0, 9, ())"]),
    ("torch.rand(3).sum().item()\n=1.35", ["torch.rand(3)"]),
    ("import random\nprint(random.choice(names))\n=red", ["random.choice(names)"]),
    ("for x in torch.rand(1):\n    x.backward()\n    print(rate)\n=0.01", []),
    ("torch.rand(1) * 0\n=tensor([0.])", []),
    ("torch.manual_seed(0)\ntorch.rand(1)\n=tensor([0.4963])", []),
    ("seed_everything(0)\nnp.random.rand()\n=0.5488", []),
    ("np.random.default_rng(0).random()\n=0.6369", []),
    ("torch.rand(1, generator=g)\n=tensor([0.4963])", []),
    ("x = torch.rand(2, 3)\nx.shape\n=torch.Size([2, 3])\nlen(x)\n=2", []),
    ("torch.rand(3).softmax(0).sum()\n=tensor(1.0000)", []),
    ("import random\n0 <= random.random() < 1\n=True", []),
    ("import random\nrandom.random()\n=0...", []),
    ("x = torch.rand(1)\nx = torch.tensor(0.1234)\nx\n=tensor(0.1234)", []),
    ("x = torch.rand(1)\nx.fill_(0.1234)\nx\n=tensor([0.1234])", []),
    ("nn.Linear(1, 1)\n=Linear(in_features=1, out_features=1, bias=True)", []),
    ("torch.rand(1)  # doctest: +IGNORE_WANT\n=tensor([0.4963])", []),
    ("x = torch.rand(1)\n# doctest: +SKIP('random')\nx\n=tensor([0.4963])", []),
    ("from numpy import random\nrandom.seed(0)\nrandom.rand()\n=0.5488", []),
)
def test_unseeded_random(code, expected):
    assert marked(prompted(code), "unseeded-random") == expected


def test_a_seed_in_the_setup_counts():
    source = prompted("torch.rand(1)\n=tensor([0.4963])")
    assert marked(source, "unseeded-random", setup="import torch; torch.manual_seed(0)") == []


@table(
    ("subprocess.run([sys.executable, '-m', 'pip', '-q', 'install', 'six'])", 1),
    ("from os import system\nsystem('conda install -y six')", 1),
    ("command = 'uv add six'.split()\nsubprocess.call(command)", 1),
    ("pip.main(['install', 'six'])", 1),
    ("!pip install six", 1),
    ("%pip install six", 1),
    ("# pip install six\nprint('run pip install six')", 0),
    ("subprocess.run(['pip', 'list'])\nhooks.install()", 0),
)
def test_installs_package(code, expected):
    assert len(marked(prompted(code), "installs-package")) == expected


@table(
    ("from paddle import fluid\nfluid.layers", ["from paddle import fluid"]),
    ("from paddle.fluid.layers import fc", ["from paddle.fluid.layers import fc"]),
    ("import paddle as p\np.fluid.layers.fc()", ["p.fluid"]),
    ("import paddle.fluid_dynamics\nfluid = 1  # paddle.fluid\nprint(fluid, 'paddle.fluid')", []),
)
def test_banned_api(code, expected):
    assert marked(prompted(code), "banned-api", preset="paddle") == expected


def test_a_ban_follows_the_module_and_gives_its_advice():
    (found,) = lint(
        "from os import system as sh\n" + prompted("sh('ls')"), banned_api={"os.system": "use run"}
    )
    assert (found.message, found.help) == ("`os.system` is banned", "use run")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def a(): pass\ndef _b(): pass\nclass C: pass\n", ["a", "C"]),
        ("__all__ = ['b']\ndef a(): pass\ndef b(): pass\n", ["b"]),
        ("@overload\ndef a(): pass\n", []),
        ('class C:\n    """>>> 1"""\n    def m(self): pass\n', []),
        (
            'class C:\n    def a(self): ">>> 1"\n'
            "    def b(self): pass\n    @property\n    def c(self): pass\n",
            ["b"],
        ),
    ],
)
def test_missing_example(source, expected):
    assert marked(source, "missing-example") == expected
    assert marked(source, "missing-example", name="test_sample.py") == []
