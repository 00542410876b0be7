"""Times `--isolation shared` beside the libraries' own runners, on the trees of `runners.py`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path

from checker import Case, main
from corpora import DOCCHECK, offline
from runners import TREES, lay_out


def cases() -> Iterator[Case]:
    for tree in (TREES["pandas"], TREES["sklearn"]):
        (folder := Path(tree.package).absolute()).mkdir()
        lay_out(tree, folder)
        start = [*offline(), "env", "-C", str(folder), f"PYTHONPATH={folder}", "OMP_NUM_THREADS=1"]
        ours = [*start, *DOCCHECK, "run", *tree.paths, "--no-cache"]
        theirs = [*start, sys.executable, *tree.pytest_words, *tree.paths]
        yield Case(f"run {tree.package}", ours, "pytest", theirs)
        yield Case(
            f"shared {tree.package}", [*ours, "--isolation", "shared"], "pytest", theirs, 1.0
        )


if __name__ == "__main__":
    main(cases)
