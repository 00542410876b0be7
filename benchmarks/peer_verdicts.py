"""Writes verdicts for `runners.py`: pytest's as a plug-in, and doccheck's as a script."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

_RECORDS: dict[str, dict[str, Any]] = {}


def key_of(docstring: str) -> str:
    """The two tools name a docstring differently, so it is known by its prompts."""
    return "".join(
        "".join(line.split()) for line in docstring.split("\n") if line.lstrip().startswith(">>>")
    )


def pytest_runtest_makereport(item: Any, call: Any) -> None:
    import pytest

    if hasattr(item, "dtest") and (call.excinfo or call.when == "call"):
        status = (
            "skipped"
            if call.excinfo and call.excinfo.errisinstance(pytest.skip.Exception)
            else "failed"
        )
        record = {
            "name": item.name,
            "key": key_of(item.dtest.docstring),
            "status": status if call.excinfo else "passed",
        }
        _RECORDS.setdefault(item.nodeid, record)


def pytest_sessionfinish(session: Any) -> None:
    (session.config.invocation_params.dir / "theirs.json").write_text(
        json.dumps([*_RECORDS.values()])
    )


def _record(outcome: Any) -> dict[str, Any]:
    """`outputs` holds the place of each expected output that stands in the file as it reads."""
    example, docstring = outcome.example, outcome.example.docstring
    rows = [step.want_rows for step in example.steps if step.want and step.skip is None]
    spans = [
        docstring.span(docstring.lines[lines[0]].content_start, docstring.lines[lines[-1]].end)
        for lines in rows
    ]
    return {
        "name": example.id,
        "key": key_of(docstring.text) if docstring else example.id,
        "status": "failed" if outcome.status.is_bad else outcome.status.value,
        "path": str(example.path),
        "outputs": [
            span
            for span in spans
            if docstring.literals and "\\" not in example.source.text[slice(*span)]
        ],
        "failures": [[found.reason, found.want, found.got] for found in outcome.failures],
    }


if __name__ == "__main__":
    import doccheck

    settings = doccheck.load_settings(import_docs=True, no_cache=True)
    Path("ours.json").write_text(
        json.dumps([*map(_record, doccheck.run_examples(sys.argv[1:], settings))])
    )
