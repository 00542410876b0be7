"""What the rule `unknown-api` finds in real packages, and what it adds to the time of `check`.

Exits 1 if it flags too few examples, or adds more than a tenth.
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from corpora import DOCCHECK, installed, offline

PRESETS = {"torch": "pytorch", "paddle": "paddle"}
LEAST_FLAGGED, MOST_ADDED = 38, 0.1


def check(name: str, *flags: str) -> tuple[float, int]:
    """The seconds that `check` takes on a package or a part of it, and the examples flagged."""
    options = ["--preset", PRESETS[name.partition("/")[0]], "--no-cache", "--timeout", "15"]
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [*DOCCHECK, "check", str(installed(name)), *options, *flags, "--json", report]
        started = time.perf_counter()
        subprocess.run([*offline(), *command], cwd=folder, capture_output=True, check=False)
        seconds = time.perf_counter() - started
        data = json.loads(report.read_text())
    flagged = set()
    for finding in data["diagnostics"]:
        if finding["rule"] == "unknown-api":
            lines = [
                found["line"] for found in data["examples"] if found["path"] == finding["path"]
            ]
            flagged.add((finding["path"], max(line for line in lines if line <= finding["line"])))
    return seconds, len(flagged)


def main() -> None:
    """Arguments such as `torch/nn` choose parts, for which only the time counts."""
    faults, flagged = [], 0
    for name in sys.argv[1:] or PRESETS:
        without, _ = check(name, "--ignore", "unknown-api")
        seconds, examples = check(name)
        flagged += examples
        added = seconds / without - 1
        print(f"{name}: {examples} examples are flagged", end="; ")
        print(f"{seconds:.1f} s against {without:.1f} s without the rule ({added:+.0%})")
        faults += [f"{name}: the rule adds {added:.0%}"] if added > MOST_ADDED else []
    if not sys.argv[1:] and flagged < LEAST_FLAGGED:
        faults.append(f"only {flagged} examples are flagged")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
