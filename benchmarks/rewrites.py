"""Shows how the CPU time of rewriting grows with the size of a file. Prints a Markdown table.

Exits 1 if ten times the input takes more than twelve times as long.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from corpora import DOCCHECK

SMALL, LARGE, LARGEST_RATIO = 300, 3000, 12
FENCE = "Text\n\n```pycon\n{}\n```\n\n"
FUNCTION = 'def f{0}():\n    """Do.\n\n    >>> for i in range({0}):\n    >>>     pass\n    """\n'
# A command, the file that it rewrites, and the part of that file which is repeated.
CASES = [
    ("run --update", "page.md", FENCE.format(">>> {0}\n-1")),
    ("run --update --diff", "page.md", FENCE.format(">>> 1\n-1")),
    ("migrate", "page.md", FENCE.format(">>> print({0})  # {0}")),
    ("migrate --unsafe-fixes", "page.md", FENCE.format(">>> n = abs({0})  # {0}")),
    ("format --diff", "module.py", FUNCTION),
]


def seconds(command: str, name: str, part: str, count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        file, text = Path(folder, name), "".join(map(part.format, range(count)))
        file.write_text(text)
        before = os.times()
        done = subprocess.run([*DOCCHECK, *command.split(), name], cwd=folder, capture_output=True)
        after = os.times()
        if file.read_text() == text and not done.stdout.startswith(b"--- a/"):
            sys.exit(f"`{command}` has changed nothing:\n{done.stdout.decode()[-2000:]}")
    return sum(after[2:4]) - sum(before[2:4])


def main() -> int:
    print(f"| Command | {SMALL:,} places | {LARGE:,} places | Ratio |\n|---|--:|--:|--:|")
    ratios = []
    for command, name, part in CASES:
        small, large = (seconds(command, name, part, count) for count in (SMALL, LARGE))
        ratios.append(large / small)
        print(f"| `{command}` | {small:.2f} s | {large:.2f} s | {ratios[-1]:.1f} |", flush=True)
    return int(max(ratios) > LARGEST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
