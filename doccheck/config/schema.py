"""Every setting, with its default.

Values are checked against the annotations, and `docs/settings.md` is made from the comments.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from doccheck.frameworks import PROBES
from doccheck.model import DEFAULT_FLAGS, DEVICES


class Replacement(NamedTuple):
    """The dotted name that takes the place of a banned one, and the advice to show."""

    replacement: str
    advice: str = ""


@dataclass(frozen=True)
class Settings:
    """The settings of a project. `load_settings` makes them, with presets and checked values."""

    # The folder of the settings file, or the working folder. Patterns and the cache start here.
    root: Path = field(default_factory=Path.cwd)

    # -- General
    #: A [preset](#presets), or a list of them.
    preset: str | tuple[str, ...] | None = None
    #: Modules to load as [plug-ins](plugins.md).
    plugins: tuple[str, ...] = ()
    #: The file of [accepted findings](linting.md#the-baseline).
    baseline: Path | None = None
    #: How results are [shown](reports.md).
    output_format: Literal["full", "concise", "json", "github", "junit", "sarif"] = "full"
    #: Exit with 0 when no example is found.
    allow_empty: bool = False
    #: Neither read nor write `.doccheck_cache`.
    no_cache: bool = False

    # -- Finding examples
    #: Gitignore patterns of further files to search.
    include: tuple[str, ...] = ()
    #: Gitignore patterns of files to leave out, even if they are named.
    exclude: tuple[str, ...] = ()
    #: A reason for each id, name or path to skip. Wildcards work, and a name may leave out
    #: private modules.
    skip: dict[str, str] = field(default_factory=dict)
    #: The folders that module names start at.
    import_roots: tuple[Path, ...] = ()
    #: Also take docstrings from [imported objects](sources.md#imported-docstrings).
    import_docs: bool = False
    #: Where a [new example](sources.md#where-an-example-starts) starts.
    split: Literal["section", "code-block", "docstring"] = "section"
    #: Run the [blocks of Python that have no prompts](sources.md#blocks-without-prompts).
    run_fences: bool = False
    #: Which prompts of a page run. The second choice leaves out those in code blocks, and the
    #: third also those without markup.
    page_prompts: Literal["all", "doctest-blocks", "directives"] = "all"
    #: The known markup directive that each of your own stands for.
    block_aliases: dict[str, str] = field(default_factory=dict)
    #: The directives that each doctest flag of your own stands for.
    directive_aliases: dict[str, str] = field(default_factory=dict)
    #: Directives for each statement that holds a text. A text that starts with `#` may also stand
    #: in the output.
    markers: dict[str, str] = field(default_factory=dict)

    # -- Running
    #: Code to run before each example, as a string or a list of them.
    setup: str = ""
    #: Whether an example sees the globals of its module.
    namespace: Literal["module", "empty"] = "module"
    #: The seconds that an example may take.
    timeout: float = 60.0
    #: How many examples run at once. The default is one for each core.
    jobs: int | None = None
    #: The interpreter or virtual environment for examples, in place of doccheck's own. It needs
    #: Python 3.9 or later, and no doccheck.
    python: str | None = None
    #: Without `python`, use `.venv` if there is one.
    use_venv: bool = False
    #: How examples are [kept apart](running.md#isolation).
    isolation: Literal["fork", "spawn", "shared"] = "fork"
    #: The MiB that an example may allocate beyond its imports. This works on Linux only.
    memory_limit: int | None = None
    #: Modules to import once, [before the forks](running.md#isolation).
    preload: tuple[str, ...] = ()
    #: Environment variables for examples.
    env: dict[str, str] = field(default_factory=dict)
    #: Warning filters, written as for pytest.
    filterwarnings: tuple[str, ...] = ()
    #: Gitignore patterns of files to copy into each example's folder.
    data_files: tuple[str, ...] = ()
    #: `"K/N"` runs only the Kth of N equal shares.
    shard: str | None = None

    # -- Devices and other requirements
    #: Whether [GPU examples run](devices.md#which-example-gets-which-device).
    device: Literal["auto", "cpu", "gpu"] = "auto"
    #: Use the [CPU stand-in](devices.md#without-a-gpu) for a missing GPU.
    emulate_gpu: bool = False
    #: The frameworks to ask about devices.
    frameworks: tuple[str, ...] = tuple(PROBES)
    #: Requirements to count as met.
    capability: tuple[str, ...] = ()
    #: For each name of a requirement, code that decides it.
    probes: dict[str, str] = field(default_factory=dict)
    #: Names of requirements that stand for a device.
    device_aliases: dict[str, str] = field(default_factory=dict)
    #: Requirements that [the gate](devices.md#proving-that-each-one-ran-somewhere) excuses.
    allow_unmet: tuple[str, ...] = ()
    #: Run `REQUIRES(env:DISTRIBUTED)` examples on that many [ranks](ranks.md).
    ranks: int | None = None
    #: On ranks, [join the process group](ranks.md#a-group-that-is-taken-for-granted) for an
    #: example that does not.
    join_group: bool = False

    # -- Comparing output
    #: Drop the [leniencies](examples.md#how-output-is-compared) of the comparison.
    strict: bool = False
    #: [Comparison flags](examples.md#directives) to turn on, or off with a `-`.
    flags: tuple[str, ...] = ()
    #: How far a float may be off, as a share of the expected one. Without this and `atol`, its
    #: [written digits](examples.md#how-output-is-compared) decide.
    rtol: float | None = None
    #: How far a float may be off, whatever its size.
    atol: float | None = None

    # -- Lint and format
    #: Only these [rules](rules.md). `ALL` means every one.
    select: tuple[str, ...] | None = None
    #: These rules as well.
    extend_select: tuple[str, ...] = ()
    #: Not these rules.
    ignore: tuple[str, ...] = ()
    #: For each gitignore pattern, the rules to leave out where it matches.
    per_file_ignores: dict[str, tuple[str, ...]] = field(default_factory=dict)
    #: Dotted names for the rule `banned-api`. Each has its advice, or a table of `replacement`
    #: and `advice`.
    banned_api: dict[str, str | Replacement] = field(default_factory=dict)
    #: Your own names of requirements, for the rule `unknown-requirement`.
    known_requirements: tuple[str, ...] = ()
    #: [Which blocks](migrating.md#which-blocks-are-converted) get prompts.
    convert: Literal["examples", "all", "never"] = "examples"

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
