"""Writes the tables of docs/settings.md from the comments and defaults of `doccheck.Settings`."""

from __future__ import annotations

import inspect
import json
import typing
from pathlib import Path

from doccheck import Settings
from doccheck.config import setting_types

PAGE = Path(__file__).resolve().parent.parent / "docs" / "settings.md"
START = "<!-- From here to the presets, this page is made by `python .ci/settings_page.py`. -->\n"
END = "\n## Presets\n"


def page() -> str:
    """The page as it is, with new tables."""
    text = PAGE.read_text("utf-8")
    return text[: text.index(START)] + START + _tables() + text[text.index(END) :]


def _tables() -> str:
    text, comment = "", []
    for line in map(str.strip, inspect.getsource(Settings).splitlines()):
        name = line.partition(":")[0]
        if line.startswith("# -- "):
            text += f"\n## {line[5:]}\n\n| Setting | Default | Meaning |\n|---|---|---|\n"
        elif line.startswith("#: "):
            comment.append(line[3:])
        elif name in setting_types():
            if not comment:
                raise SystemExit(f"error: the setting {name} has no `#:` comment")
            text += _row(name, " ".join(comment))
            comment = []
    return text


def _row(name: str, meaning: str) -> str:
    default, kind = getattr(Settings(), name), setting_types()[name]
    if typing.get_origin(kind) is typing.Literal:
        *choices, last = (f"`{choice}`" for choice in typing.get_args(kind))
        meaning = f"{', '.join(choices)} or {last}. {meaning}"
    shown = "" if default in (None, "") else f"`{json.dumps(default)}`"
    return f"| `{name.replace('_', '-')}` | {shown} | {meaning} |\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
