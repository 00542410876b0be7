"""The unsafe fixes that change an example's code. Each table pairs code with what it becomes."""

import subprocess
import sys

import pytest

from doccheck import UsageError, load_settings
from doccheck.fix.draft import fix_all
from lint_support import collected, linter_for, prompted

GPU = "# doctest: +REQUIRES(env:GPU)\n"
BANS = {
    "lib.old": {"replacement": "lib.new"},
    "lib.moved": {"replacement": "other.here"},
    "lib.legacy": {"replacement": "lib.core"},
    "lib.legacy.Place": {"replacement": "lib.Place"},
    "lib.legacy.gone": "it has no successor",
    "lib.float": {"replacement": "float"},
}


def check(old, new, rule, **options):
    settings = load_settings(config=None, select=[rule], **options)
    draft = fix_all(
        collected(prompted(old), settings), linter_for(settings).findings, settings, unsafe=True
    )
    assert draft.parsed.source.text == prompted(new or old)


def table(*rows):
    return pytest.mark.parametrize(("old", "new"), rows)


@table(
    (
        "import re\n# Add.\nnp.add(os.sep)",
        "import re\nimport numpy as np\nimport os\n# Add.\nnp.add(os.sep)",
    ),
    (GPU + "pd.array()", GPU + "import pandas as pd\npd.array()"),
    ("import paddle\nF.relu()", "import paddle\nimport paddle.nn.functional as F\nF.relu()"),
    ("import re  # doctest: +SKIP\nos.sep", "import re  # doctest: +SKIP\nimport os\nos.sep"),
    ("os.sep  # noqa\nre.A", "import re\nos.sep  # noqa\nre.A"),
    ("F.relu()", None),
    ("print(time)", None),
    ("np.pi\nnp = 1", None),
)
def test_a_well_known_import_is_added(old, new):
    check(old, new, "undefined-name")


@table(
    ("import lib\nlib.old(old=(lib.old)).old", "import lib\nlib.new(old=(lib.new)).old"),
    ("from lib import old  # Why.\nold()\n=1", "from lib import new  # Why.\nnew()\n=1"),
    ("from lib import a, old as o\no()", "from lib import a\nfrom lib import new as o\no()"),
    ("from lib import old\nnew = old()", "from lib import new as old\nnew = old()"),
    ("import lib\nlib.moved()", "import other\nother.here()"),
    ("import lib as l\nl.moved(l.old)", "import lib as l\nimport other\nother.here(l.new)"),
    ("import lib\nimport lib.legacy as legacy\nlegacy.Place()", "import lib\nlib.Place()"),
    ("import lib.legacy as legacy\nlegacy.run()", "import lib.core as core\ncore.run()"),
    ("import lib.legacy\nlib.legacy.run()", "import lib.core\nlib.core.run()"),
    ("from lib.legacy import *", "from lib.core import *"),
    ("from lib import float as real\nreal(1)", "from builtins import float as real\nreal(1)"),
    ("import lib\nlib.float(lib.pi)", "import lib\nfloat(lib.pi)"),
    (
        "from lib import old\ndef g(old):\n    return old\nold()",
        "from lib import new\ndef g(old):\n    return old\nnew()",
    ),
    ("from lib import legacy\nlegacy.gone()", None),
)
def test_a_banned_api_is_renamed(old, new):
    check(old, new, "banned-api", banned_api=BANS)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"replacment": "a"}, "did you mean 'replacement'"),
        ({"replacement": "use a"}, "dotted name"),
        (1, "a string"),
    ],
)
def test_a_faulty_replacement_is_named(entry, message):
    with pytest.raises(UsageError, match=message):
        load_settings(banned_api={"old": entry})


@table(
    (
        "import torch\ntorch.rand(1)\n=0.1",
        "import torch\n_ = torch.manual_seed(0)\ntorch.rand(1)\n=0.1",
    ),
    (
        "import paddle\npaddle.rand(1)\n=0.1\n_",
        "import paddle\ngenerator = paddle.seed(0)\npaddle.rand(1)\n=0.1\n_",
    ),
    (
        "f()\nimport numpy\nnumpy.random.rand()\n=0.1",
        "f()\nimport numpy\nnumpy.random.seed(0)\nnumpy.random.rand()\n=0.1",
    ),
    (
        "import random\nrandom.Random().random()\n=0.1",
        "import random\nrandom.Random(0).random()\n=0.1",
    ),
    ("import uuid\nuuid.uuid4().hex\n='1a'", None),
)
def test_a_seed_is_added(old, new):
    check(old, new, "unseeded-random")


@table(
    ("out = f()\n# [1, 2]\ng()", "out = f()\nprint(out)\n# [1, 2]\ng()"),
    ("out = f()  # [1.5,\n# 2.5]", "out = f()\nprint(out)\n# [1.5,\n# 2.5]"),
    ("print(f())  # [1, 2]", None),
)
def test_a_print_is_added_above_the_comment(old, new):
    check(old, new, "output-in-comment")


@table(
    (
        f"import paddle\nf()\n{GPU}g()",
        f"import paddle\nf()\n{GPU}paddle.device.set_device('gpu')\ng()",
    ),
    (
        f"{GPU}from torch import nn\nnn.f()",
        f"{GPU}from torch import nn\nimport torch\ntorch.set_default_device('cuda')\nnn.f()",
    ),
    (f"import torch\nf()  {GPU}g()", None),
    (f"{GPU}import mine\nmine.f()", None),
)
def test_the_device_is_selected(old, new):
    check(old, new, "unused-device")


def test_reporting_a_fix_does_not_import_libcst(project):
    project.write("a.py", prompted("np.pi\nout = abs(1)\n# [1]"))
    code = (
        "import sys; from doccheck.cli import main; main(['lint']); print('libcst' in sys.modules)"
    )
    out = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert out.splitlines()[-2:] == [
        "2 can be fixed with `doccheck lint --fix --unsafe-fixes`.",
        "False",
    ]
