"""The commands that help to set a project and a machine up: `init` and `devices`."""

import json
import os
import shlex
import sys
from argparse import Namespace
from pathlib import Path

from doccheck.cli.examples import settings_from
from doccheck.commands import Result
from doccheck.config import SETTINGS_FILE, Settings, nearest_file
from doccheck.init import appended, draft_for, project_folder, save
from doccheck.model import DEVICES
from doccheck.report.destinations import check_destination
from doccheck.report.rewrites import Verbs, show_rewrite
from doccheck.report.terminal import Terminal
from doccheck.run.machine import Machine
from doccheck.run.runner import Runner
from doccheck.state.report import FORMAT_VERSION
from doccheck.version import VERSION

_NOTHING_FOUND = """
Nothing here asks for other settings than the defaults, which are xdoctest's dialect.
If your examples are written for doctest or pytest, add `preset = "doctest"`.
"""
_NEXT_STEPS = """
For .pre-commit-config.yaml, with the URL and the commit that you get doccheck from:

  - repo: URL
    rev: COMMIT
    hooks:
      - id: doccheck-lint
      - id: doccheck-changed

For CI, and to try now:

  doccheck run{paths}

To accept what fails today, add `--baseline doccheck-baseline.json`, the first time with
`--write-baseline`."""


def init(arguments: Namespace) -> int:
    settings_from(arguments)(Path.cwd())  # Settings that are there already must be valid.
    terminal = Terminal(sys.stderr if arguments.diff else None)
    if found := nearest_file(Path.cwd()):
        # A second table below it would take its place, not add to it.
        terminal.line(
            f"{os.path.relpath(found)} has [tool.doccheck] already, so it is left as it is"
        )
        if found.parent != Path.cwd():
            terminal.line("It holds in this folder too, and a table here would hide it.")
        return 0
    draft = draft_for(project_folder(Path.cwd()))
    file = Path(os.path.relpath(draft.root / SETTINGS_FILE))
    rewrite = appended(file, draft.text())
    if arguments.diff:
        show_rewrite(terminal, rewrite, Verbs("extend", "extended"), diff=True, verbose=False)
        return Result.FINDINGS
    save(rewrite)
    terminal.line(("added to ", "green"), f"{file}:")
    terminal.line()
    for line in draft.text().splitlines():
        terminal.line((line and f"  {line}", "dim" if line.startswith("#") else ""))
    paths = "".join(f" {shlex.quote(os.path.relpath(draft.root / path))}" for path in draft.paths)
    advice = ("" if draft.values else _NOTHING_FOUND) + _NEXT_STEPS.format(paths=paths)
    for line in advice.splitlines():
        terminal.line((line, "bold" if line.startswith(" ") else ""))
    return 0


def devices(arguments: Namespace) -> int:
    settings = settings_from(arguments)(Path.cwd())
    with Runner(settings) as runner:
        machine = runner.examine()
    rows = _capabilities(settings, machine)
    terminal = Terminal()

    if arguments.json:
        report = {
            "version": FORMAT_VERSION,
            "doccheck": VERSION,
            "examples": [],
            "diagnostics": [],
            "capabilities": {name: {"present": present, "how": how} for name, present, how in rows},
            "gpus": machine.gpus,
            "warnings": machine.warnings,
            "python": machine.interpreter,
        }
        text = json.dumps(report, indent=1) + "\n"
        if str(arguments.json) == "-":
            terminal.raw(text)
            return 0
        check_destination("json", arguments.json)
        arguments.json.write_text(text)

    terminal.line(f"Python {machine.version} at {machine.interpreter}")
    notes = ["not probed, because of --device cpu"] if settings.device == "cpu" else machine.notes
    for note in notes:
        terminal.line(note)
    for warning in machine.warnings:
        terminal.line(("warning: ", "bold yellow"), warning)
    terminal.line(f"Visible GPUs: {', '.join(machine.gpus) or 'none'}")
    terminal.line()
    width = max(len(name) for name, _, _ in rows)
    for name, present, how in rows:
        answer = ("yes", "bold green") if present else ("no " if how else "no", "yellow")
        terminal.line((f"{name:<{width}}  ", "bold"), answer, (f"  {how}" if how else "", "dim"))
    return 0


def _capabilities(settings: Settings, machine: Machine) -> list[tuple[str, bool, str]]:
    """Each name that an example can require, whether the machine has it, and how that is known."""
    rows = []
    for name in DEVICES:
        finder = machine.devices.get(name)
        rows.append((name, bool(finder), f"found by {finder}" if finder else ""))
    for name, device in settings.device_aliases.items():
        rows.append((name, device.upper() in machine.devices, f"the same as {device}"))
    for name, code in settings.probes.items():
        rows.append((name, name in machine.probed, f"probed with `{code}`"))
    rows += [(name, True, "declared as a capability") for name in settings.capability]
    if settings.ranks:
        has_gpu_each = len(machine.gpus) >= max(settings.ranks, 2)
        backend = "NCCL under --device gpu, else gloo" if has_gpu_each else "gloo"
        rows.append(("DISTRIBUTED", True, f"on {settings.ranks} ranks, with {backend}"))
    return rows
