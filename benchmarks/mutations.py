"""Changes the code of real packages at random, and compares `--changed` with a real run.

Exits 1 if an example whose pass was reused does not pass when it is run.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from corpora import CORPORA, DOCCHECK, installed, offline

KINDS = ("body", "constant", "default", "decorator", "class body", "import")
COUNTS = {"more_itertools": 120, "networkx": 80}
CACHE = Path(".doccheck_cache")
Mutation = tuple[str, int, Callable[[], object]]


def change_constant(node: ast.Constant) -> None:
    value = node.value
    node.value = (
        f"{value}x"
        if isinstance(value, str)
        else value + 1
        if type(value) in (int, float)
        else not value
    )


def mutations_in(node: ast.AST, place: str = "constant") -> Iterator[Mutation]:
    """Each possible change below a node, with its kind and line. A constant's kind is `place`."""
    if isinstance(node, ast.Constant) and not isinstance(node.value, bytes):
        yield place, node.lineno, partial(change_constant, node)
    for name, value in ast.iter_fields(node):
        children = value if isinstance(value, list) else [value]
        inner = "default" if name in ("defaults", "kw_defaults") else place
        if name == "body" and isinstance(node, ast.FunctionDef | ast.ClassDef):
            inner = "class body" if isinstance(node, ast.ClassDef) and place != "body" else "body"
        for at, child in enumerate(children):
            if name == "decorator_list":
                yield "decorator", child.lineno, partial(children.remove, child)
            elif isinstance(child, ast.Import | ast.ImportFrom | ast.Return):
                kind = "body" if isinstance(child, ast.Return) else "import"
                yield kind, child.lineno, partial(children.__setitem__, at, ast.Pass())
            is_docstring = isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)
            if isinstance(child, ast.AST) and not is_docstring:
                yield from mutations_in(child, inner)


def run(package: str, *words: str) -> dict[str, dict]:
    # A change may leave a loop without an end.
    limits = ["--timeout", "20", "--memory-limit", "2000"]
    command = [
        *offline(),
        *DOCCHECK,
        "run",
        *CORPORA[package].flags,
        *limits,
        "--json",
        "report.json",
        *words,
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        raise SystemExit(f"error: doccheck exited {done.returncode}:\n{done.stderr}")
    return {
        example["id"]: example
        for example in json.loads(Path("report.json").read_text())["examples"]
    }


def check(package: str, count: int, generator: random.Random) -> list[str]:
    shutil.copytree(installed(package), package, ignore=shutil.ignore_patterns("tests"))
    before = run(package, package, "--changed")
    shutil.copytree(CACHE, "first")
    places = defaultdict(list)
    for file in sorted(Path(package).rglob("*.py")):
        for number, (kind, _, _) in enumerate(mutations_in(ast.parse(file.read_bytes()))):
            places[kind].append((file, number))
    faults, totals = [], Counter()
    for turn in range(count):
        # Half of the changes are to bodies, which is where most passes are reused.
        file, number = generator.choice(places[KINDS[0] if turn % 2 else KINDS[1 + turn // 2 % 5]])
        original = file.read_bytes()
        kind, line, apply = list(mutations_in(tree := ast.parse(original)))[number]
        apply()
        file.write_text(ast.unparse(tree), encoding="utf-8")
        # Bytecode is cached by the second, and two changes can follow each other faster than that.
        shutil.rmtree(file.parent / "__pycache__", ignore_errors=True)
        after = run(package, package, "--changed")
        reused = [name for name, example in after.items() if example["cached"]]
        # The other verdicts come from real runs already.
        real = run(package, package, "--no-cache") if reused else after
        wrong = [name for name in reused if real[name]["status"] != after[name]["status"]]
        broken = sum(
            example["status"] != before.get(name, example)["status"]
            for name, example in after.items()
        )
        counts = f"{len(reused)} reused, {broken} broken, {len(wrong)} wrongly reused"
        print(f"{file}:{line}: {kind}: {counts}", flush=True)
        faults += [f"{file}:{line}: {name} is {real[name]['status']}" for name in wrong]
        totals.update(
            {"reuse a pass": bool(reused), "break an example": bool(broken), "differ": bool(wrong)}
        )
        file.write_bytes(original)
        shutil.rmtree(file.parent / "__pycache__", ignore_errors=True)
        shutil.rmtree(CACHE)
        shutil.copytree("first", CACHE)
    print(
        f"{package}: of {count} changes, "
        + ", ".join(f"{number} {what}" for what, number in totals.items())
    )
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE[:COUNT]", default=COUNTS)
    faults = []
    for package, _, count in (word.partition(":") for word in parser.parse_args().packages):
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            faults += check(
                package, int(count or COUNTS[package]), random.Random(os.environ.get("SEED", "0"))
            )
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
