"""The contents of ``ops.yaml``."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import yaml

NAMESPACE = "doccheck_ops"


@dataclass(frozen=True)
class Declaration:
    """One entry of ``ops.yaml``, whose header explains the fields."""

    name: str
    package: str
    args: str
    outputs: Sequence[str]
    intermediate: Sequence[str] = ()
    backward: str | None = None
    same_gradient: Mapping[str, str] = field(default_factory=dict)
    set_for_backward: str | None = None
    tags: Sequence[str] = ()

    @property
    def arguments(self) -> list[str]:
        return [argument.split()[-1].partition("=")[0] for argument in self.args.split(",")]

    @property
    def defaults(self) -> tuple[object, ...]:
        """The default of each argument, or ``None`` for one that has none."""
        texts = [argument.partition("=")[2] or "None" for argument in self.args.split(",")]
        return tuple(map(ast.literal_eval, texts))

    @property
    def tensors(self) -> list[str]:
        return [argument.split()[-1] for argument in self.args.split(",") if "Tensor" in argument]

    @property
    def optional_tensors(self) -> list[str]:
        return [argument.split()[-1] for argument in self.args.split(",") if "Tensor?" in argument]

    @property
    def is_backward(self) -> bool:
        return any(other.backward == self.name for other in DECLARATIONS.values())

    @property
    def in_place(self) -> bool:
        return "!" in self.args

    @property
    def schema(self) -> str:
        # The back end is an argument so that a compiled graph records it and a backward inherits
        # it.
        returns = ", ".join(f"Tensor {output}" for output in self.outputs)
        return f'{self.name}({self.args}, *, str backend="auto") -> ({returns})'


def _load() -> dict[str, Declaration]:
    entries = yaml.safe_load(Path(__file__).with_name("ops.yaml").read_text(encoding="utf-8"))
    return {name: Declaration(name, **fields) for name, fields in entries.items()}


DECLARATIONS = _load()
