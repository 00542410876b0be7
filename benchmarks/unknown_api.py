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


def check(name: str, *flags: str) -> tuple[float, list[dict[str, object]]]:
    """The seconds that `check` takes on a package or a part of it, and the rule's findings."""
    options = ["--preset", PRESETS[name.partition("/")[0]], "--no-cache", "--timeout", "15"]
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [*DOCCHECK, "check", str(installed(name)), *options, *flags, "--json", report]
        started = time.perf_counter()
        subprocess.run([*offline(), *command], cwd=folder, capture_output=True, check=False)
        seconds = time.perf_counter() - started
        findings = json.loads(report.read_text())["diagnostics"]
    return seconds, [finding for finding in findings if finding["rule"] == "unknown-api"]


def main() -> None:
    """Arguments such as `torch/nn` choose parts, for which only the time counts."""
    faults, flagged = [], 0
    for name in sys.argv[1:] or PRESETS:
        without, _ = check(name, "--ignore", "unknown-api")
        seconds, findings = check(name)
        docstrings = {(finding["path"], finding["owner"]) for finding in findings}
        flagged += len(docstrings)
        added = seconds / without - 1
        print(f"{name}: {len(findings)} findings in {len(docstrings)} docstrings", end="; ")
        print(f"{seconds:.1f} s against {without:.1f} s without the rule ({added:+.0%})")
        faults += [f"{name}: the rule adds {added:.0%}"] if added > MOST_ADDED else []
    if not sys.argv[1:] and flagged < LEAST_FLAGGED:
        faults.append(f"only {flagged} docstrings are flagged")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
