"""Runs real libraries under their own doctest runners, and under doccheck as `init` sets it up.

Then it changes expected outputs at random and runs both again. Exits 1 if fewer than 99% of a
library's verdicts agree, if a disagreement has no explanation, or if doccheck misses a change that
the library's runner catches.
"""

from __future__ import annotations

import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from corpora import DOCCHECK, installed, offline

LEAST_AGREEMENT = 0.99
CHANGES_PER_TREE = 40
HERE = Path(__file__).resolve().parent
Record = dict[str, Any]


@dataclass(frozen=True)
class Tree:
    """`pytest` is the configuration that its wheel leaves out. `unused` are plug-ins to block."""

    package: str
    parts: tuple[str, ...]
    pytest: str
    unused: tuple[str, ...]
    exported: tuple[
        str, ...
    ] = ()  # What pytest needs to find the classes that claim another module.

    @property
    def paths(self) -> list[str]:
        return [f"{self.package}/{part}" for part in self.parts]

    @property
    def pytest_words(self) -> list[str]:
        off = [f"-pno:{name}" for name in (*self.unused, "xdoctest", "cacheprovider")]
        return [
            "-m",
            "pytest",
            "-q",
            "-c",
            "pytest.ini",
            *off,
            "--continue-on-collection-errors",
            *self.exported,
        ]


MODULES = "addopts = --doctest-modules"
PUBLIC = f"{MODULES} --doctest-collect=api"
PLUS, SCIPY = "pytest_doctestplus", "scipy_doctest"
TREES = {
    tree.package: tree
    for tree in (
        Tree("numpy", ("linalg", "fft", "random", "polynomial/polynomial.py"), PUBLIC, (PLUS,)),
        Tree("scipy", ("linalg", "special"), PUBLIC, (PLUS,)),
        Tree("sklearn", ("preprocessing", "metrics", "linear_model"), MODULES, (PLUS,)),
        Tree("astropy", ("units", "stats", "utils"), "doctest_plus = enabled", (SCIPY,)),
        Tree(
            "pandas",
            ("core/strings", "core/series.py"),
            f"{MODULES}\n"
            "doctest_optionflags = NORMALIZE_WHITESPACE IGNORE_EXCEPTION_DETAIL ELLIPSIS",
            (PLUS, SCIPY),
            ("pandas/__init__.py", "-k", "pandas.Series or strings"),
        ),
    )
}
# Known disagreements, by the end of the example's name. All are in other parts than those above.
EXPLAINED = {
    **dict.fromkeys(
        (
            "fmin_powell",
            "basinhopping",
            "cubature",
            "RigidTransform.inv",
            "Rotation.approx_equal",
            "isreal",
        ),
        "the expected shape is wrong, which scipy_doctest hides by broadcasting",
    ),
    "goodness_of_fit": "scipy_doctest compares only the named tuple within this output",
    "repack_fields": "the two spellings of this type are equal only when they are evaluated",
    "float_power": "a list is expected where a range is shown",
}

# Each kind of change is a pattern and what replaces one of its matches.
CHANGES = {
    "first digit": (r"(?<![\w.])[1-8]", lambda found: str(int(found[0]) + 1)),
    "last digit": (r"[0-8](?![\d.])", lambda found: str(int(found[0]) + 1)),
    "second decimal": (r"(?<=\.\d)\d", lambda found: str((int(found[0]) + 3) % 10)),
    "sign": (r"(?<![\w.+-])-?(?=\d)", lambda found: "" if found[0] else "-"),
    "float to integer": (r"(?<=\d)\.0?(?![\d.e])", lambda found: ""),
    "truth": (r"True|False", lambda found: str(found[0] == "False")),
    "word": (r"[A-Za-z]{3,}", lambda found: f"{found[0]}x"),
    "lost element": (r", +[-\w.]+(?=[],)])", lambda found: ""),
    "brackets": (r"\[[^][]*\]", lambda found: f"[{found[0]}]"),
    "lost line": (r"\n.*", lambda found: ""),
    "no output": (r"(?s).+", lambda found: ""),
}


def lay_out(tree: Tree, folder: Path) -> None:
    """Makes the folder a project with a copy of the library, and runs `doccheck init` in it."""

    def link(source: str, target: str) -> None:
        try:
            os.link(source, target)
        except OSError:
            shutil.copy2(source, target)

    package = installed(tree.package)
    for source in (package, *package.parent.glob("*.libs")):
        shutil.copytree(
            source, folder / source.name, copy_function=link, ignore=shutil.ignore_patterns("tests")
        )
    for tests in package.rglob("tests"):  # Only the runners' own helpers are needed from there.
        if tests.parent == package:
            shutil.copytree(tests, folder / tree.package / "tests", copy_function=link)
    (folder / "pytest.ini").write_text(f"[pytest]\n{tree.pytest}\n")
    subprocess.run([*DOCCHECK, "init"], cwd=folder, capture_output=True, check=True)


def verdicts(tree: Tree, folder: Path) -> tuple[list[Record], list[Record]]:
    """doccheck's, and those of the library's runner."""
    variables = {**os.environ, "PYTHONPATH": f"{folder}{os.pathsep}{HERE}", "OMP_NUM_THREADS": "1"}
    pytest = [*tree.pytest_words, "-p", "peer_verdicts"]
    for name, words in (("ours", [str(HERE / "peer_verdicts.py")]), ("theirs", pytest)):
        (folder / f"{name}.json").unlink(missing_ok=True)
        command = [*offline(), sys.executable, *words, *tree.paths]
        done = subprocess.run(
            command, cwd=folder, env=variables, capture_output=True, text=True, check=False
        )
        if not (folder / f"{name}.json").exists():
            raise SystemExit(
                f"error: {' '.join(command)} gave no verdicts:\n{done.stdout[-2000:]}{done.stderr}"
            )
    return json.loads((folder / "ours.json").read_text()), json.loads(
        (folder / "theirs.json").read_text()
    )


def by_docstring(records: list[Record]) -> dict[str, Record]:
    """For each docstring that ran, a failure of it if there is one."""
    ran = sorted(
        (record for record in records if record["status"] != "skipped"),
        key=lambda record: record["status"] == "failed",
    )
    return {record["key"]: record for record in ran}


def compare(tree: Tree, ours: dict[str, Record], theirs: dict[str, Record]) -> list[str]:
    both = sorted(ours.keys() & theirs.keys())
    differing = [ours[key] for key in both if ours[key]["status"] != theirs[key]["status"]]
    share = 1 - len(differing) / len(both) if both else 0
    agreeing = len(both) - len(differing)
    print(f"  both run {len(both)} docstrings, and agree on {agreeing} ({share:.1%})")
    faults = [f"{tree.package}: only {share:.1%} agree"] if share < LEAST_AGREEMENT else []
    for record in differing:
        cause = next(
            (cause for name, cause in EXPLAINED.items() if record["name"].endswith(f"{name}:0")),
            None,
        )
        print(
            f"    {record['name']} {record['status']} only under doccheck: "
            f"{cause or record['failures'][:1]}"
        )
        faults += [] if cause else [f"{tree.package}: unexplained: {record['name']}"]
    for side, other, tool in ((ours, theirs, "doccheck"), (theirs, ours, "its runner")):
        alone = [record for key, record in side.items() if key not in other]
        failed = [record["name"] for record in alone if record["status"] == "failed"]
        print(
            f"  only {tool} runs {len(alone)}, of which {len(failed)} fail",
            *failed[:10],
            sep="\n    ",
        )
    return faults


def change_outputs(
    candidates: list[Record], folder: Path, generator: random.Random
) -> dict[str, str]:
    """Makes one change in each of some docstrings, and says what it was, by the docstring's key."""
    edits: defaultdict[str, list[tuple[int, int, str]]] = defaultdict(list)
    made = {}
    for record in generator.sample(candidates, min(CHANGES_PER_TREE, len(candidates))):
        start, end = generator.choice(record["outputs"])
        old = (folder / record["path"]).read_bytes().decode()[start:end]
        kind = generator.choice(
            [kind for kind, (pattern, _) in CHANGES.items() if re.search(pattern, old)]
        )
        found = generator.choice(list(re.finditer(CHANGES[kind][0], old)))
        new = CHANGES[kind][1](found)
        edits[record["path"]].append((start + found.start(), start + found.end(), new))
        made[record["key"]] = f"{record['name']}: {kind}, {found[0][:40]!r} to {new[:40]!r}"
    for path, changes in edits.items():
        text = (folder / path).read_bytes().decode()
        for start, end, new in sorted(changes, reverse=True):
            text = text[:start] + new + text[end:]
        (folder / path).unlink()  # It is a link to the installed file.
        (folder / path).write_bytes(text.encode())
    return made


def check(tree: Tree, folder: Path) -> list[str]:
    print(f"\n{tree.package}: {', '.join(tree.parts)}")
    lay_out(tree, folder)
    records = verdicts(tree, folder)
    ours, theirs = map(by_docstring, records)
    faults = compare(tree, ours, theirs)
    # A docstring that another one repeats could hide its change behind that one's verdict.
    repeated = {
        key for key, count in Counter(record["key"] for record in records[0]).items() if count > 1
    }
    passing = [
        key
        for key in sorted(ours.keys() & theirs.keys())
        if ours[key]["status"] == theirs[key]["status"] == "passed"
    ]
    candidates = [ours[key] for key in passing if ours[key]["outputs"] and key not in repeated]
    # scipy compiles this file's texts in, so its runner would see no change to them.
    candidates = [
        record for record in candidates if record["path"] != "scipy/special/_add_newdocs.py"
    ]
    made = change_outputs(
        candidates, folder, random.Random(os.environ.get("SEED", "0") + tree.package)
    )
    ours, theirs = (
        {key for key, record in by_docstring(side).items() if record["status"] == "failed"}
        for side in verdicts(tree, folder)
    )
    caught, found = made.keys() & theirs, made.keys() & ours
    print(
        f"  of {len(made)} changes its runner catches {len(caught)}, "
        f"doccheck {len(caught & found)} of those",
        end="",
    )
    print(
        f" and {len(found - caught)} more",
        *(made[key] for key in sorted(found - caught)),
        sep="\n    ",
        flush=True,
    )
    return faults + [f"missed: {made[key]}" for key in caught - found]


def main() -> None:
    """Arguments such as `scipy` or `scipy:stats,signal` choose libraries and their parts."""
    faults = []
    for name, _, parts in (argument.partition(":") for argument in sys.argv[1:] or TREES):
        tree = (
            replace(TREES[name], parts=tuple(parts.split(",")), exported=TREES[name].exported[:1])
            if parts
            else TREES[name]
        )
        with tempfile.TemporaryDirectory() as scratch:
            faults += check(tree, Path(scratch))
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
