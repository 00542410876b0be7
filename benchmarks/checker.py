"""Times doccheck beside its peers: whole processes, in turn, on two cores. Prints a Markdown table.

Peak memory is the largest proportional set size of all the command's processes together, sampled
in a separate run.
"""

from __future__ import annotations

import argparse
import compileall
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import psutil
from corpora import CORPORA, DOCCHECK, XDOCTEST, Corpus, installed

ORDINARY_FILE = "paddle/nn/layer/distance.py"
COPY = "to_format"
# What the summary of a run without `preload` advises.
NETWORKX_PRELOAD = [
    "numpy",
    "scipy.linalg",
    "scipy.optimize",
    "scipy.sparse",
    "scipy.sparse.linalg",
    "scipy.spatial",
]
POLARS = Corpus("polars/series", ("--setup", "import polars as pl"))


class Case(NamedTuple):
    name: str
    ours: list[str]
    peer_name: str
    peer: list[str]
    target: float | None = None
    prepare: Callable[[], object] = lambda: None
    rounds: int | None = None
    prepares_peer: bool = True


def copy_sources(name: str, folder: str) -> str:
    """Leaves out compiled modules, at the first of which xdoctest's static analysis gives up."""
    shutil.rmtree(folder, ignore_errors=True)
    return shutil.copytree(
        installed(name), folder, ignore=shutil.ignore_patterns("__pycache__", "*.so*", "include")
    )


def fresh_copy() -> None:
    copy_sources("paddle/nn", COPY)


def generated(count: int, lines: int = 1) -> list[str]:
    """A command that checks `count` examples, each with a statement of `lines` lines."""
    folder = Path(f"generated_{count}_{lines}")
    folder.mkdir()
    statement = "    >>> a = [\n" + "    ...     1,\n" * lines + "    ... ]\n"
    function = f'def f{{}}():\n    """Do.\n\n{statement}    >>> len(a)\n    {lines}\n    """\n'
    for number in range(0, count, 50):
        (folder / f"m{number}.py").write_text("".join(map(function.format, range(min(count, 50)))))
    return [*DOCCHECK, "check", str(folder), "--no-cache"]


def run_cases() -> Iterator[Case]:
    """The default isolation and shared workers, each with its target."""
    Path("networkx.toml").write_text(f"preload = {NETWORKX_PRELOAD}")
    for name, flags, target, shared_target in (
        ("torch/nn", (), 1.0, 0.9),
        ("networkx", ("--config", "networkx.toml"), 1.5, 0.8),
        ("paddle/tensor", (), 1.3, 0.9),
    ):
        corpus = CORPORA[name]
        yield Case(f"default {name}", corpus.ours(*flags), "xdoctest", corpus.theirs(), target)
        shared = corpus.ours("--isolation", "shared")
        yield Case(f"shared {name}", shared, "xdoctest", corpus.theirs(), shared_target)
    shared = POLARS.ours("--isolation", "shared")
    yield Case("default polars/series", POLARS.ours(), "--isolation shared", shared, 4.0)


def cases() -> Iterator[Case]:
    yield from run_cases()
    paddle = copy_sources("paddle", "sources/paddle")
    lint, listing = (
        [*DOCCHECK, "lint", "--preset", "paddle"],
        [*XDOCTEST, paddle, "list", "--analysis", "static"],
    )
    yield Case(
        "lint paddle, no cache", [*lint, paddle, "--no-cache"], "xdoctest list", listing, 0.4
    )
    yield Case("lint paddle, nothing changed", [*lint, paddle], "xdoctest list", listing, 0.1)
    one_file = [*lint, str(installed(ORDINARY_FILE)), "--no-cache"]
    yield Case(
        "lint one file",
        one_file,
        "import libcst",
        [sys.executable, "-c", "import libcst"],
        1.0,
        rounds=21,
    )
    for name in ("more_itertools", "paddle/tensor"):
        spawn = CORPORA[name].ours("--isolation", "spawn")
        yield Case(
            f"fork against spawn, {name}",
            CORPORA[name].ours(),
            "--isolation spawn",
            spawn,
            rounds=1,
        )
    fresh_copy()
    formatter = [*DOCCHECK, "format", "--preset", "paddle", "--no-cache", COPY]
    ruff = [
        sys.executable,
        "-m",
        "ruff",
        "format",
        "--no-cache",
        "--config=format.docstring-code-format=true",
        COPY,
    ]
    blacken = [
        sys.executable,
        "-m",
        "blacken_docs",
        "--skip-errors",
        *map(str, Path(COPY).rglob("*.py")),
    ]
    yield Case("format paddle/nn", formatter, "ruff format", ruff, prepare=fresh_copy)
    yield Case("format paddle/nn", formatter, "blacken-docs", blacken, prepare=fresh_copy)
    yield Case(
        "scale: check 25,000 examples",
        generated(25_000),
        "2,500 examples",
        generated(2_500),
        rounds=1,
    )
    yield Case(
        "scale: a statement of 8,000 lines", generated(1, 8_000), "800 lines", generated(1, 800)
    )


def start(command: list[str]) -> subprocess.Popen[bytes]:
    with open("out", "wb") as out, open("errors", "wb") as errors:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=errors)


def finish(process: subprocess.Popen[bytes]) -> None:
    code, errors = process.wait(), Path("errors").read_text(errors="replace")
    # 1 means findings, but Python also exits so on a missing module or a crash.
    if code not in (0, 1) or errors.startswith(sys.executable) or 'File "<frozen runpy>"' in errors:
        raise SystemExit(f"error: {process.args!r} exited {code}:\n{errors[-2000:]}")


def seconds(command: list[str]) -> float:
    began = time.perf_counter()
    finish(start(command))
    return time.perf_counter() - began


def peak_megabytes(command: list[str]) -> tuple[float, float]:
    """Of all its processes, and of the first alone."""
    process, total, first = start(command), 0, 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            parent = psutil.Process(process.pid)
            family = parent, *parent.children(recursive=True)
            sizes = [member.memory_full_info().pss for member in family]
            total, first = max(total, sum(sizes)), max(first, sizes[0])
        time.sleep(0.01)
    finish(process)
    return total / 1e6, first / 1e6


def row(case: Case, rounds: int) -> str:
    def prepared(command: list[str]) -> list[str]:
        if command is case.ours or case.prepares_peer:
            case.prepare()
        return command

    # This also warms the file cache, and doccheck's own where the case uses it.
    memory = peak_megabytes(prepared(case.ours))
    peer_memory = "" if case.rounds == 1 else f"{peak_megabytes(prepared(case.peer))[0]:.0f}"
    pairs = [
        (seconds(prepared(case.ours)), seconds(prepared(case.peer)))
        for _ in range(case.rounds or rounds)
    ]
    ours, peer = (statistics.median(times) for times in zip(*pairs, strict=True))
    ratios = [own / other for own, other in pairs]
    ratio = statistics.median(ratios)
    spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
    target = (
        ""
        if case.target is None
        else f"{case.target} ({'met' if ratio <= case.target else 'missed'})"
    )
    cells = (
        case.name,
        f"{ours:.2f}",
        case.peer_name,
        f"{peer:.2f}",
        f"{ratio:.2f}{spread}",
        target,
    )
    return f"| {' | '.join(cells)} | {memory[0]:.0f} ({memory[1]:.0f}) | {peer_memory} |"


def main(cases: Callable[[], Iterator[Case]]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the cases whose name holds one of these")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    # As an installation would, since the peers have their bytecode too.
    compileall.compile_dir(installed("doccheck"), quiet=1)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    print("| Work | Seconds | Peer | Its seconds | Ratio | Target", end=" ")
    print("| Peak MB (controller) | Peer's MB |")
    print("|---|--:|---|--:|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for case in cases():
            if not arguments.names or any(name in case.name for name in arguments.names):
                print(row(case, arguments.rounds), flush=True)


if __name__ == "__main__":
    main(cases)
