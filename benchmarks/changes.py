"""Times `run --changed` on copies of real packages without their failing examples."""

from __future__ import annotations

import ast
import json
import random
import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from checker import Case, main
from corpora import CORPORA, DOCCHECK, installed, offline

CACHE = ".doccheck_cache"


def without_failures(name: str, path: str) -> list[str]:
    """The command that checks a corpus at `path`, with settings that skip what does not pass."""
    folder = Path(name.replace("/", "_"))
    folder.mkdir(exist_ok=True)
    settings, report = folder / "doccheck.toml", folder / "report.json"
    settings.touch()
    command = [*offline(), *DOCCHECK, "run", path, "--config", str(settings), *CORPORA[name].flags]
    subprocess.run([*command, "--json", str(report)], capture_output=True, check=False)
    examples = json.loads(report.read_text())["examples"]
    skipped = (example["id"] for example in examples if example["failures"])
    settings.write_text("[skip]\n" + "".join(f'"{example}" = "fails"\n' for example in skipped))
    return command


def edit_a_function(package: Path, generator: random.Random) -> None:
    """Adds a statement without effect to the body of a function, each with the same chance."""
    functions = [
        (file, node)
        for file in sorted(package.rglob("*.py"))
        if "tests" not in file.parts
        for node in ast.walk(ast.parse(file.read_bytes()))
        if type(node) is ast.FunctionDef and node.body[0].lineno > node.lineno
    ]
    file, function = generator.choice(functions)
    lines = file.read_text().split("\n")
    lines.insert(function.end_lineno or 0, " " * function.body[0].col_offset + "pass")
    file.write_text("\n".join(lines))


def cases() -> Iterator[Case]:
    copy = shutil.copytree(installed("networkx"), "networkx/networkx")
    for name, path in (("networkx", copy), ("torch/nn", str(installed("torch/nn")))):
        plain, peer = without_failures(name, path), CORPORA[name].theirs()
        changed, cache = [*plain, "--changed"], Path(name.replace("/", "_"), CACHE)

        def forget(cache: Path = cache) -> None:
            for record in cache.glob("passes-*"):
                record.unlink()

        yield Case(
            f"first run, {name}",
            changed,
            "a plain run",
            plain,
            1.15,
            prepare=forget,
            prepares_peer=False,
        )
        subprocess.run(changed, capture_output=True, check=False)
        yield Case(f"nothing changed, {name}", changed, "xdoctest", peer, 0.2)
        if name == "networkx":
            edit = partial(edit_a_function, Path(copy), random.Random(0))
            yield Case(
                f"one function edited, {name}",
                changed,
                "xdoctest",
                peer,
                0.3,
                edit,
                rounds=20,
                prepares_peer=False,
            )


if __name__ == "__main__":
    main(cases)
