"""Times the language server beside ruff's, and `format` with `code-layout` beside `format` without.

A server's time runs from sending a change to receiving its findings. Each change types another
undefined name into an example, and replaces the whole text.
"""

from __future__ import annotations

import asyncio
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from checker import Case, copy_sources, main
from corpora import DOCCHECK, installed
from pygls.client import JsonRPCClient

CHANGES = 40


async def milliseconds(command: list[str], file: Path, text: str) -> list[float]:
    """The time to the findings for each change. doccheck's must hold the name that was typed."""
    # pygls's typed client cannot read the capabilities that ruff announces.
    client, published = JsonRPCClient(), asyncio.Queue()
    client.feature("textDocument/publishDiagnostics")(lambda sent: published.put_nowait(sent))
    await client.start_io(*command)
    ask, tell = client.protocol.send_request_async, client.protocol.notify
    await ask("initialize", {"capabilities": {}})
    tell("initialized", {})
    opened = {"uri": file.as_uri(), "languageId": "python", "version": 0, "text": text}
    tell("textDocument/didOpen", {"textDocument": opened})
    await published.get()
    times = []
    for version in range(1, CHANGES + 1):
        typed = text.replace(">>> import paddle", f">>> import paddle; typed{version}", 1)
        document = {"uri": file.as_uri(), "version": version}
        began = time.perf_counter()
        tell(
            "textDocument/didChange",
            {"textDocument": document, "contentChanges": [{"text": typed}]},
        )
        found = (await published.get()).diagnostics
        times.append((time.perf_counter() - began) * 1000)
        assert "ruff" in command or any(f"typed{version}" in each.message for each in found)
    await ask("shutdown")
    tell("exit")
    await client.stop()
    return times


def time_servers() -> None:
    texts = {file: file.read_text("utf-8") for file in installed("paddle/tensor").glob("*.py")}
    lines = {file: text.count("\n") for file, text in texts.items() if ">>> import paddle" in text}
    ordinary = min((file for file in lines if lines[file] >= 1000), key=lines.__getitem__)
    largest = max(lines, key=lambda file: len(texts[file]))
    print("| File | Lines | Median ms | Slowest ms | ruff's median ms | Ratio | Target ms |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for file, target in ((ordinary, 50), (largest, 300)):
        ours, ruffs = (
            asyncio.run(asyncio.wait_for(milliseconds(command, file, texts[file]), 60))
            for command in (
                [*DOCCHECK, "server", "--preset", "paddle"],
                [sys.executable, "-m", "ruff", "server"],
            )
        )
        median, peer = statistics.median(ours), statistics.median(ruffs)
        print(
            f"| paddle/tensor/{file.name} | {lines[file]} | {median:.0f} | {max(ours):.0f} "
            f"| {peer:.0f} | {median / peer:.1f} "
            f"| {target} ({'met' if median <= target else 'missed'}) |"
        )


def layout_cases() -> Iterator[Case]:
    for name, preset in (("paddle", "paddle"), ("torch", "pytorch")):
        plain = [*DOCCHECK, "format", "--preset", preset, "--no-cache", name]
        yield Case(
            f"format {name} with code-layout",
            [*plain, "--extend-select", "code-layout"],
            "without it",
            plain,
            target=2.0,
            prepare=lambda name=name: copy_sources(name, name),
        )


if __name__ == "__main__":
    time_servers()
    print()
    main(layout_cases)
