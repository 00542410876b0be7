"""The record behind `--changed`: earlier passes, each with the state of all that it depended on."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from doccheck.atomic import locked
from doccheck.state.cache import FOLDER, drop_oldest, read_checked, write_checked
from doccheck.state.inputs import Input, Inputs

_RECORDS_KEPT = 4


@dataclass(frozen=True, eq=False)
class Layer:
    """What one process depended on, beyond what `parent` did. Examples share the layers of their imports."""

    parent: Layer | None
    inputs: tuple[Input, ...]


class Pass(NamedTuple):
    """A result that can be reused.

    Attributes:
        path: The file whose removal makes it needless.
        key: A digest of what was run.
        whole_files: Whether any edit to a source file counts, be it to a docstring.
    """

    path: str
    key: str
    result: Any
    whole_files: bool
    layer: Layer


def rebuilt(
    layer: Layer,
    done: dict[Layer, Layer | None],
    change: Callable[[Layer], tuple[Input, ...] | None],
) -> Layer | None:
    """A layer with `change` applied to it and to its parents, or None if that gives None for any of them."""
    for one in _not_yet(layer, done):
        parent = one.parent and done[one.parent]
        inputs = None if one.parent and not parent else change(one)
        is_same = parent is one.parent and inputs == one.inputs
        done[one] = None if inputs is None else one if is_same else Layer(parent, inputs)
    return done[layer]


def _not_yet(layer: Layer | None, done: Container[Layer]) -> list[Layer]:
    """A layer and its parents as far as they are not done, parents first. A shared worker makes long chains."""
    chain = []
    while layer and layer not in done:
        chain.append(layer)
        layer = layer.parent
    return chain[::-1]


class Passes:
    """One file for each `context`. A file that is damaged, read-only or in use elsewhere only costs time."""

    def __init__(self, root: Path, context: str, inputs: Inputs) -> None:
        self._root, self._inputs = root, inputs
        self._file = root / FOLDER / f"passes-{context}"
        self._passes = self._read()
        self._changes: dict[str, Pass | None] = {}
        self._renewed: dict[Layer, Layer | None] = {}

    def get(self, name: str, key: str) -> Any:
        """The result under this name, if it was for this key and none of its inputs has changed."""
        known = self._passes.get(name)
        layer = (
            rebuilt(known.layer, self._renewed, self._renew) if known and known.key == key else None
        )
        if not known or not layer or (known.whole_files and layer is not known.layer):
            return None
        if layer is not known.layer:
            self._changes[name] = known._replace(layer=layer)  # This spares later runs the parsing.
        return known.result

    def put(self, name: str, latest: Pass | None) -> None:
        if latest or name in self._passes:
            self._changes[name] = latest

    def save(self) -> None:
        if not (self._changes or (self._passes and self._inputs.has_new_digests)):
            return
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(exist_ok=True)
            # The file is read again, because another call may have added to it.
            with locked(self._file):
                passes = self._read() | self._changes
                self._write(
                    {
                        name: one
                        for name, one in passes.items()
                        if one and os.path.exists(self._root / one.path)
                    }
                )
                drop_oldest(self._file.parent.glob("passes-*"), _RECORDS_KEPT)

    def _renew(self, layer: Layer) -> tuple[Input, ...] | None:
        inputs = []
        for old in layer.inputs:
            if (new := self._inputs.renewed(old)) is None:
                return None
            inputs.append(new)
        return tuple(inputs)

    def _read(self) -> dict[str, Pass]:
        with contextlib.suppress(KeyError, IndexError, TypeError, ValueError, AttributeError):
            data = read_checked(self._file)
            inputs = [Input(*row) for row in data["inputs"]]
            layers: list[Layer] = []
            for parent, numbers in data["layers"]:
                layers.append(
                    Layer(
                        None if parent is None else layers[parent],
                        tuple([inputs[n] for n in numbers]),
                    )
                )
            self._inputs.sources.update(data["sources"])
            self._inputs.digests = data["digests"] | self._inputs.digests
            return {
                name: Pass(*row[:-1], layer=layers[row[-1]])  # type: ignore[misc]
                for name, row in data["passes"].items()
            }
        return {}

    def _write(self, passes: dict[str, Pass]) -> None:
        """Equal inputs and equal layers are written once, and referred to by their position."""
        inputs: dict[Input, int] = {}
        rows: dict[tuple[int | None, tuple[int, ...]], int] = {}
        positions: dict[Layer, int] = {}
        for one in passes.values():
            for layer in _not_yet(one.layer, positions):
                numbers = tuple(
                    sorted([inputs.setdefault(known, len(inputs)) for known in layer.inputs])
                )
                parent = positions[layer.parent] if layer.parent else None
                positions[layer] = rows.setdefault((parent, numbers), len(rows))
        paths, digests = (
            {os.path.join(self._root, one.name) for one in inputs},
            self._inputs.digests,
        )
        data = {
            "digests": {path: digests[path] for path in paths & digests.keys()},
            "passes": {name: [*one[:-1], positions[one.layer]] for name, one in passes.items()},
            "layers": list(rows),
            "inputs": list(inputs),
            "sources": {
                one.state: self._inputs.sources[one.state] for one in inputs if one.kind == "code"
            },
        }
        write_checked(self._file, data)
