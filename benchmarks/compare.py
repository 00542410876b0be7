"""Runs real packages under doccheck and xdoctest, and lists every example on which they disagree.

Exits 1 if a disagreement has no explanation, or a package passes fewer examples than it should.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from corpora import CORPORA, DOCCHECK, Corpus, installed, offline

LEAST_PASSED = {"torch/nn": 188, "networkx": 708, "more_itertools": 159}
LEAST_PADDLE_SHARE = 0.94
REALLY_BROKEN = ("paddle.tensor.random.gaussian_:0", "paddle.tensor.creation.create_global_var:0")
Record = dict[str, Any]


def xdoctest_verdicts(corpus: Corpus) -> list[Record]:
    """xdoctest's verdicts as it runs examples, in one process, and when each has its own."""
    from xdoctest import core

    examples = list(
        core.parse_doctestables(str(installed(corpus.name)), style="auto", analysis="auto")
    )
    exec(corpus.setup.replace("\\n", "\n"), {})

    def verdict(example: Any) -> str:
        example.mode = "native"
        example.config["global_exec"] = corpus.setup
        example.config["default_runtime_state"] = (
            {corpus.options[1:]: True} if corpus.options else {}
        )
        if example.is_disabled():
            return "skipped"
        summary = example.run(verbose=0, on_error="return")
        return next(status for status in ("failed", "skipped", "passed") if summary[status])

    def alone(example: Any) -> str:
        statuses = ["passed", "failed", "skipped"]
        if not (pid := os.fork()):
            os._exit(statuses.index(verdict(example)))
        return dict(enumerate(statuses)).get(
            os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), "failed"
        )

    def record(example: Any, verdict_alone: str) -> Record:
        status = verdict(example)
        error = example.exc_info[1] if example.exc_info else None
        got, want = (getattr(error, name, "") for name in ("got", "want"))
        facts = {
            "has_prompt": ">>>" in example.docsrc,
            "wants_more": bool(got) and want.startswith(got),
        }
        return {
            "path": str(example.fpath),
            "name": example.callname,
            "status": status,
            "alone": verdict_alone,
            **facts,
        }

    return list(map(record, examples, [alone(example) for example in examples]))


def joined(statuses: list[str]) -> str:
    """One verdict for a docstring, since the two tools may divide it differently."""
    found = {status if status in ("passed", "skipped") else "failed" for status in statuses}
    return next(
        (status for status in ("failed", "passed", "skipped") if status in found), "not collected"
    )


def explanation(corpus: Corpus, ours: list[Record], theirs: list[Record]) -> str | None:
    """Which deliberate difference accounts for a disagreement. Some take a run to confirm."""
    verdict, alone = (
        joined([record["status"] for record in ours]),
        joined([record["alone"] for record in theirs]),
    )
    if not theirs:
        return "xdoctest does not collect it"
    if not ours and not any(record["has_prompt"] for record in theirs):
        return "a section without a prompt is no example to run; lint reports it"
    if verdict == alone:
        return "xdoctest agrees once the example has a process of its own"
    if verdict == "failed" and len(ours) > len(theirs):
        return "xdoctest collects only some of the docstring's examples"
    if verdict == "passed" and alone == "skipped" and any(record["requires"] for record in ours):
        return "doccheck probes the requirement, and xdoctest only reads the variable"
    if verdict == "passed" and alone == "failed":
        Path("exact.toml").write_text('flags = ["-FLOAT_CMP"]')
        names = [f"{record['path']}::{record['id']}" for record in ours]
        command = [
            *offline(),
            *DOCCHECK,
            "run",
            *names,
            "--no-cache",
            "--config",
            "exact.toml",
            *corpus.flags,
        ]
        if subprocess.run(command, capture_output=True, check=False).returncode == 1:
            return "equal by value, not as text"
        if any(record["wants_more"] for record in theirs):
            return "expected output may be printed text followed by the value"
        if any("place=" in line for record in ours for line in source_lines(record)):
            return "device tags are neutral"
    return None


def source_lines(example: Record) -> list[str]:
    return Path(example["path"]).read_text().split("\n")[example["line"] - 1 : example["end_line"]]


def compare(corpus: Corpus) -> list[str]:
    """Prints the comparison, and returns what is wrong with it."""
    subprocess.run(corpus.ours("--json", "ours.json"), capture_output=True, check=False)
    one_thread = {**os.environ, "OMP_NUM_THREADS": "1"}  # A thread pool would hang the forks.
    subprocess.run(
        [*offline(), sys.executable, __file__, "--peer", corpus.name],
        capture_output=True,
        env=one_thread,
        check=True,
    )
    ours, theirs = (
        json.loads(Path("ours.json").read_text())["examples"],
        json.loads(Path("theirs.json").read_text()),
    )
    docstrings: defaultdict[tuple[str, str], tuple[list[Record], list[Record]]] = defaultdict(
        lambda: ([], [])
    )
    for record in ours:
        name = record["id"].removeprefix(record["module"]).rpartition(":")[0].lstrip(".")
        docstrings[record["path"], name or "__doc__"][0].append(record)
    for record in theirs:
        docstrings[record["path"], record["name"]][1].append(record)
    counts = Counter(record["status"] for record in ours)
    peer_counts = Counter(record["status"] for record in theirs)
    print(f"\n{corpus.name}\n  doccheck: {dict(counts)}\n  xdoctest: {dict(peer_counts)}")
    causes = defaultdict(list)
    for (path, name), pair in docstrings.items():
        mine, other = (joined([record["status"] for record in side]) for side in pair)
        if mine != other:
            causes[explanation(corpus, *pair)].append(
                f"{Path(path).name}::{name}: {mine}; under xdoctest {other}"
            )
    for cause, lines in causes.items():
        print(f"  {len(lines)} docstrings: {cause or 'UNEXPLAINED'}", *lines, sep="\n    ")
    faults = [f"{corpus.name}: unexplained: {line}" for line in causes[None]]
    if counts["passed"] < LEAST_PASSED.get(
        corpus.name, LEAST_PADDLE_SHARE * (len(ours) - counts["skipped"])
    ):
        faults.append(f"{corpus.name}: only {counts['passed']} examples pass")
    return faults + [
        f"{record['id']} should fail"
        for record in ours
        if record["id"] in REALLY_BROKEN and record["status"] != "failed"
    ]


def main() -> None:
    if sys.argv[1:2] == ["--peer"]:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            Path("theirs.json").absolute().write_text(
                json.dumps(xdoctest_verdicts(CORPORA[sys.argv[2]]))
            )
        return
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        faults = [fault for name in sys.argv[1:] or CORPORA for fault in compare(CORPORA[name])]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
