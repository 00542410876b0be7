"""Every setting, with its default. The annotations double as the rules that `load` checks values by."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from doccheck.frameworks import PROBES
from doccheck.model.dialect import DEFAULT_FLAGS, DEVICES

# Libraries whose import does not change what other code does, so that loading them early is unobservable.
PRELOAD = (
    "matplotlib",
    "mpmath",
    "networkx",
    "numpy",
    "paddle",
    "pandas",
    "scipy",
    "sympy",
    "torch",
    "triton",
)


class Replacement(NamedTuple):
    """The dotted name that takes the place of a banned one, and the advice to show."""

    replacement: str
    advice: str = ""


@dataclass(frozen=True)
class Settings:
    """The settings of one call. Make them with `load_settings`, which applies presets and checks values."""

    # The folder of the settings file, or the working folder. Patterns and the cache are relative to it.
    root: Path = field(default_factory=Path.cwd)
    preset: str | tuple[str, ...] | None = None
    no_cache: bool = False
    allow_empty: bool = False
    output_format: Literal["full", "concise", "json", "github", "junit"] = "full"
    baseline: Path | None = None

    # Collecting
    exclude: tuple[str, ...] = ()
    import_roots: tuple[Path, ...] = ()
    import_docs: bool = False
    split: Literal["section", "code-block", "docstring"] = "section"
    run_fences: bool = False
    block_aliases: dict[str, str] = field(default_factory=dict)

    # Running
    setup: str = ""
    namespace: Literal["module", "empty"] = "module"
    timeout: float = 60.0
    jobs: int | None = None
    python: str | None = None
    use_venv: bool = False
    isolation: Literal["fork", "spawn", "shared"] = "fork"
    memory_limit: int | None = None
    preload: tuple[str, ...] = PRELOAD
    env: dict[str, str] = field(default_factory=dict)
    shard: str | None = None
    filterwarnings: tuple[str, ...] = ()
    data_files: tuple[str, ...] = ()

    # Devices and other requirements
    device: Literal["auto", "cpu", "gpu"] = "auto"
    emulate_gpu: bool = False
    frameworks: tuple[str, ...] = tuple(PROBES)
    capability: tuple[str, ...] = ()
    probes: dict[str, str] = field(default_factory=dict)
    device_aliases: dict[str, str] = field(default_factory=dict)

    # Matching
    strict: bool = False
    flags: tuple[str, ...] = ()
    rtol: float = 1e-5
    atol: float = 1e-7

    # Lint and format
    select: tuple[str, ...] | None = None
    extend_select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    per_file_ignores: dict[str, tuple[str, ...]] = field(default_factory=dict)
    banned_api: dict[str, str | Replacement] = field(default_factory=dict)
    known_requirements: tuple[str, ...] = ()
    convert: Literal["examples", "all", "never"] = "examples"

    plugins: tuple[str, ...] = ()

    # What was written for other runners
    include: tuple[str, ...] = ()
    page_prompts: Literal["all", "doctest-blocks", "directives"] = "all"
    skip: dict[str, str] = field(default_factory=dict)
    directive_aliases: dict[str, str] = field(default_factory=dict)
    markers: dict[str, str] = field(default_factory=dict)

    ranks: int | None = None
    join_group: bool = False
    allow_unmet: tuple[str, ...] = ()

    @property
    def processes(self) -> int:
        """`jobs`, or else the number of cores that this process may use."""
        return self.jobs or (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )

    @property
    def default_flags(self) -> frozenset[str]:
        """The comparison flags that an example starts with."""
        flags = set(DEFAULT_FLAGS - {"NORMALIZE_REPR"} if self.strict else DEFAULT_FLAGS)
        for flag in self.flags:
            (flags.discard if flag.startswith("-") else flags.add)(flag.lstrip("+-").upper())
        return frozenset(flags)

    def device_of(self, requirement: str) -> str | None:
        """The device that a REQUIRES argument asks for, if it asks for one.

        Example:
            >>> Settings().device_of("env:gpu"), Settings().device_of("env:HOME")
            ('GPU', None)
        """
        if not requirement.startswith("env:"):
            return None
        name = requirement.removeprefix("env:").removesuffix("==1")
        name = self.device_aliases.get(name, name).upper()
        return name if name in DEVICES else None
