"""Has ruff's formatter lay out many pieces of code in one call."""

from __future__ import annotations

import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from doccheck.errors import UsageError

_SEPARATOR = "__doccheck_separator__"
_FENCE = "~" * 40


class Excerpt(NamedTuple):
    """Some code, with the quotes of its docstring and its column there. A page's has neither."""

    code: str
    quotes: str = ""
    column: int = 0


def lay_out(excerpts: Iterable[Excerpt], path: Path) -> dict[Excerpt, str]:
    """The code of each excerpt, laid out under the ruff settings that hold for `path`."""
    results = {excerpt: excerpt.code for excerpt in excerpts}
    batches = defaultdict(list)
    for excerpt in results:
        if any(mark and mark in excerpt.code for mark in (excerpt.quotes, _FENCE, _SEPARATOR)):
            continue
        # ruff would pass over the whole of a docstring in which a line ends in a backslash.
        batches["" if "\\\n" in f"{excerpt.code}\n" else excerpt.quotes].append(excerpt)
    for quotes, batch in batches.items():
        codes = _in_docstring(batch, quotes, path) if quotes else _at_top_level(batch, path)
        for excerpt, code in zip(batch, codes, strict=True):
            if not excerpt.quotes or excerpt.quotes not in code:
                results[excerpt] = code
    return results


def _in_docstring(excerpts: Sequence[Excerpt], quotes: str, path: Path) -> list[str]:
    """Lays out each excerpt as a fence in one made-up docstring.

    ruff then chooses the line length and the quotes as it does in the real one.
    """
    # The other kind of quotes keeps ruff from changing these, and the second line sets the margin.
    lines = [f"r{quotes}" + ("'''" if quotes == '"""' else '"""'), "margin"]
    for code, _, column in excerpts:
        fence = [f"{_FENCE}python", *code.split("\n"), _FENCE]
        lines += [line and " " * column + line for line in fence]
    text = _run_ruff("\n".join([*lines, quotes]), path, "format.docstring-code-format = true")
    bodies = [body.split("\n")[1:-1] for body in text.split(_FENCE)[1::2]]
    return [
        "\n".join(line[excerpt.column :] for line in body)
        for excerpt, body in zip(excerpts, bodies, strict=True)
    ]


def _at_top_level(excerpts: Sequence[Excerpt], path: Path) -> list[str]:
    text = _run_ruff("".join(f"{_SEPARATOR}\n{excerpt.code}\n" for excerpt in excerpts), path)
    return [code.strip("\n") for code in text.split(f"{_SEPARATOR}\n")[1:]]


def _run_ruff(code: str, path: Path, *options: str) -> str:
    command = [_find_ruff(), "format", "--stdin-filename", str(path.absolute().with_suffix(".py"))]
    for option in ('format.line-ending = "lf"', *options):
        command += ["--config", option]
    done = subprocess.run(command, input=code.encode(), capture_output=True, check=False)
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())
        raise UsageError(f"{path}: code-layout: {cause}")
    return done.stdout.decode()


@cache
def _find_ruff() -> str:
    """The ruff that is installed beside doccheck, or else the one on the PATH."""
    try:
        from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

        return str(find_ruff_bin())
    except (ImportError, FileNotFoundError):
        if found := shutil.which("ruff"):
            return found
    raise UsageError("the rule code-layout needs ruff: pip install 'doccheck[layout]'")
