"""The real packages that doccheck is measured on, and the commands that check them."""

from __future__ import annotations

import importlib.util
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

DOCCHECK = [sys.executable, "-m", "doccheck"]
XDOCTEST = [sys.executable, "-m", "xdoctest"]


@cache
def offline() -> list[str]:
    """A prefix that takes the network away from other people's examples."""
    for prefix in (["unshare", "-n"], ["unshare", "-rn"]):
        if subprocess.run([*prefix, "true"], capture_output=True, check=False).returncode == 0:
            return prefix
    raise SystemExit(
        "error: `unshare -n` is not allowed here, and these examples must not reach the network"
    )


def installed(name: str) -> Path:
    top, *parts = name.split("/")
    spec = importlib.util.find_spec(top)
    if spec is None or spec.origin is None:
        raise SystemExit(
            f"error: {top} is not installed; `tox -e corpus` and `tox -e bench` install it"
        )
    return Path(spec.origin).parent.joinpath(*parts)


@dataclass(frozen=True)
class Corpus:
    """`flags` are doccheck's. `setup` and `options` give xdoctest the same start."""

    name: str
    flags: tuple[str, ...] = ()
    setup: str = ""
    options: str = ""

    def ours(self, *more: str) -> list[str]:
        return [
            *offline(),
            *DOCCHECK,
            "run",
            str(installed(self.name)),
            "--no-cache",
            *self.flags,
            *more,
        ]

    def theirs(self) -> list[str]:
        extras = [
            f"--{flag}={text}"
            for flag, text in (("global-exec", self.setup), ("options", self.options))
            if text
        ]
        return [
            *offline(),
            *XDOCTEST,
            str(installed(self.name)),
            "all",
            "--verbose=1",
            "--nocolor",
            *extras,
        ]


NETWORKX = "import networkx as nx"
CORPORA = {
    corpus.name: corpus
    for corpus in (
        Corpus(
            "torch/nn",
            ("--preset", "pytorch"),
            r"import torch\nfrom torch import nn\nimport torch.nn.functional as F",
        ),
        Corpus("networkx", ("--setup", NETWORKX), NETWORKX),
        Corpus("more_itertools"),
        Corpus(
            "paddle/tensor",
            ("--preset", "paddle"),
            r"import paddle\npaddle.set_device('cpu')",
            "+IGNORE_WHITESPACE",
        ),
    )
}
