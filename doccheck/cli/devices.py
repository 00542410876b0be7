"""`doccheck devices`."""

from __future__ import annotations

import argparse
import json

from doccheck.cli import flags
from doccheck.commands import Checker
from doccheck.config import Settings
from doccheck.model.dialect import DEVICES
from doccheck.report.destinations import check_writable
from doccheck.report.terminal import Terminal
from doccheck.state.report import FORMAT_VERSION
from doccheck.version import VERSION


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_settings(parser)
    flags.add_machine(parser)
    flags.add_json(parser)


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    interpreter, machine = Checker(settings).machine()
    rows = [
        (
            name,
            name in machine.devices,
            f"found by {machine.devices[name]}" if name in machine.devices else "",
        )
        for name in DEVICES
    ]
    rows += [
        (name, to.upper() in machine.devices, f"the same as {to}")
        for name, to in settings.device_aliases.items()
    ]
    rows += [
        (name, name in machine.probed, f"probed with `{code}`")
        for name, code in settings.probes.items()
    ]
    rows += [(name, True, "declared as a capability") for name in settings.capability]
    if settings.ranks:
        backend = (
            "NCCL under --device gpu, else gloo"
            if len(machine.gpus) >= max(settings.ranks, 2)
            else "gloo"
        )
        rows.append(("DISTRIBUTED", True, f"on {settings.ranks} ranks, with {backend}"))
    if arguments.json:
        found = {name: {"present": present, "how": how} for name, present, how in rows}
        report = {
            "version": FORMAT_VERSION,
            "doccheck": VERSION,
            "examples": [],
            "diagnostics": [],
            "capabilities": found,
        }
        text = (
            json.dumps(
                {
                    **report,
                    "gpus": machine.gpus,
                    "warnings": machine.warnings,
                    "python": interpreter,
                },
                indent=1,
            )
            + "\n"
        )
        if str(arguments.json) == "-":
            Terminal().raw(text)
            return 0
        check_writable("json", arguments.json)
        arguments.json.write_text(text)
    terminal, width = Terminal(), max(len(name) for name, _, _ in rows)
    terminal.line(f"Python {machine.version} at {interpreter}")
    for note in (
        ("not probed, because of --device cpu",) if settings.device == "cpu" else machine.notes
    ):
        terminal.line(note)
    for warning in machine.warnings:
        terminal.line(("warning: ", "bold yellow"), warning)
    terminal.line(f"Visible GPUs: {', '.join(machine.gpus) or 'none'}")
    terminal.line()
    for name, present, how in rows:
        answer = ("yes", "bold green") if present else ("no " if how else "no", "yellow")
        terminal.line((f"{name:<{width}}  ", "bold"), answer, (f"  {how}" if how else "", "dim"))
    return 0
