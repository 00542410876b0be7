"""The first run on a library written for pytest's doctests, and the run after its advice."""

import importlib.metadata
import importlib.util
import json
import re
import subprocess

import pytest

from support import COMMAND


def check(folder):
    command = [*COMMAND, "check", "torchmetrics", "--device", "cpu", "--json", "report.json"]
    done = subprocess.run(
        command,
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    statuses = [
        example["status"]
        for example in json.loads((folder / "report.json").read_text())["examples"]
    ]
    return (
        done.stdout,
        statuses.count("passed"),
        len(statuses) - statuses.count("passed") - statuses.count("skipped"),
    )


def test_the_first_run_on_torchmetrics_is_short_and_its_advice_works(tmp_path):
    if (
        not importlib.util.find_spec("torchmetrics")
        or importlib.metadata.version("torchmetrics") != "1.9.0"
    ):
        pytest.skip("needs torchmetrics 1.9.0")
    output, passed_at_first, failed_at_first = check(tmp_path)
    assert output.count("\n") < 300
    (tmp_path / "pyproject.toml").write_text(
        re.search(r"^\[tool\.doccheck\]\n(.+\n)+", output, re.MULTILINE)[0]
    )
    _, passed, failed = check(tmp_path)
    print(
        f"{output.count(chr(10))} lines and {failed_at_first} failures at first,",
        f"then {failed} of {passed + failed}",
    )
    assert failed <= 10
    assert passed > passed_at_first, "the advice must make examples pass, not only skip them"
