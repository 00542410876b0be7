"""The record of earlier passes, each with the state of all that it depended on."""

import contextlib
import os
import platform
import stat
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from doccheck.changed.fingerprints import Change, Fingerprint, fingerprint
from doccheck.changed.inputs import UNKNOWN, Input, Observed, States, status_of
from doccheck.config import Settings
from doccheck.frameworks import VARIABLE_PREFIXES
from doccheck.model import Example, Outcome, Status
from doccheck.parallel import parallel_map
from doccheck.state.cache import CacheFile, digest, names_in, own_source, read_history, settings_but
from doccheck.worker.origins import is_installed

_Value = TypeVar("_Value")
# An answer that belongs to no file is never known to be needless, so the oldest ones go.
_MOST_ANSWERS = 5000
# These cannot change the verdict on an example that is run, or do so only through its steps.
_NOT_FOR_VERDICTS = (
    *("root", "import_roots", "python", "use_venv", "jobs", "shard", "exclude", "include", "skip"),
    *("preset", "allow_empty", "allow_unmet", "baseline", "output_format", "convert"),
    *("known_requirements", "select", "extend_select", "ignore", "per_file_ignores", "banned_api"),
)
# Compiled code reads variables unseen, so those of Python and of well-known libraries always count.
_READ_BY_COMPILED_CODE = (
    *("PYTHON", "LANG", "LC_", "TZ", "LD_", "DYLD_", "OMP_", "MKL_", "OPENBLAS_", "ONEDNN_"),
    *("DNNL_", "CUDA", "CUBLAS", "CUDNN", "NVIDIA_", "HIP_", "ARROW_", "HDF5_", "POLARS_"),
    *VARIABLE_PREFIXES,
)
# The search path counts in the place of the first, and the others change no verdict.
_HARMLESS = ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")


class _Pass(NamedTuple):
    """A result with what it depends on.

    Attributes:
        path: The pass is dropped once this file is gone.
        key: A digest of what was run.
        tolerance: The largest `Change` that cannot alter the result.
    """

    path: str
    key: str
    result: Any
    tolerance: int
    observed: Observed


class Record:
    """The passes for one interpreter, its packages, these settings and this doccheck.

    Args:
        version: That of the examples' Python. `tags` and `search_path` are its own too.
        variables: The examples' environment.
        common_files: Those that every pass depends on, although no worker sees them read.
        started: When the run began. A file that was changed after that is not trusted.

    Attributes:
        doubts: For each reason, how many passes could not be recorded.
        seen: The inputs of this run's examples, in the states in which the run met them.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        version: str,
        tags: Sequence[str],
        search_path: Sequence[str],
        variables: Mapping[str, str],
        common_files: Sequence[str],
        started: float,
    ) -> None:
        self._settings, self._variables, self._started = settings, variables, started
        self._common = [("file", path, "", None) for path in common_files]
        # A file is looked into only if both Pythons know its syntax.
        major, minor = map(int, version.split(".")[:2])
        self._syntax = min((major, minor), sys.version_info[:2])
        self._tops = [os.path.join(top, "") for top in (settings.root, settings.root.resolve())]
        context = (
            (version, tags, platform.machine()),
            [(self._portable(path), is_installed(path) and names_in(path)) for path in search_path],
            [digest(file.read_bytes()) for file in own_source()],
            settings_but(settings, _NOT_FOR_VERDICTS),
            [*map(self._portable, common_files)],
            sorted(
                (name, value)
                for name, value in variables.items()
                if name.startswith(_READ_BY_COMPILED_CODE) and name not in _HARMLESS
            ),
        )
        self._file = CacheFile(settings, "passes", context)
        self._failed = read_history(settings).failed
        self._digests: dict[str, list[str]] = {}
        self._fingerprints: dict[str, Fingerprint | None] = {}
        self._passes = self._parse(self._file.read())
        self._stored = dict(self._digests), set(self._fingerprints)
        self._states = States(variables, self._digests)
        self._change_of = cache(self._find_change)
        self._changes: dict[Observed, Change] = {}
        self._places: dict[Example, tuple[str, str, str]] = {}  # A name, a path and a key.
        self._fresh: dict[str, _Pass] = {}
        self.doubts: Counter[str] = Counter()
        self.seen: set[Input] = set()

    def earlier(self, passed: Outcome, work: object) -> Outcome | None:
        """The pass that still holds for an example, if there is one.

        Args:
            passed: Its verdict if it passes, but for what only a run can count.
            work: What it runs and expects, as plain data.
        """
        example, module = passed.example, passed.example.module
        path = self._portable(os.path.abspath(example.path))
        name = f"{path}::{example.id}"
        key = digest((work, module.name, [*map(self._portable, module.roots)]))
        self._places[example] = name, path, key
        counts = example.id not in self._failed and self._get(name, key)
        return replace(passed, cached=True, **counts) if counts else None

    def note(self, outcome: Outcome, observed: Observed | None) -> None:
        """Takes note of the verdict on an example that `earlier` had no pass for."""
        has_passed = outcome.status in (Status.PASSED, Status.EMULATED)
        counts = {name: getattr(outcome, name) for name in ("checked_outputs", "skipped_steps")}
        self._put(*self._places[outcome.example], counts if has_passed else None, observed)

    def answer(
        self,
        question: object,
        roots: Sequence[str],
        ask: Callable[[], tuple[Any, Observed | None]],
    ) -> Any:
        """A worker's answer, which is kept like a pass: asking may take the import of a framework.

        `question` is all that is asked, as plain data, and the answer is any JSON but null.
        """
        key = digest((question, [*map(self._portable, roots)]))
        if (result := self._get(key, key)) is None:
            result, observed = ask()
            self._put(key, "", key, result, observed)
        return result

    def _get(self, name: str, key: str) -> Any:
        """The result under this name, if it was for this key and its inputs are as they were."""
        known = self._passes.get(name)
        if not known or known.key != key:
            return None
        change = _fold(known.observed, self._changes, self._largest_change)
        return known.result if change <= known.tolerance else None

    def _put(self, name: str, path: str, key: str, result: Any, observed: Observed | None) -> None:
        """Takes note of a result. That of a failure is None, which drops the earlier pass."""
        if observed:
            tolerance = Change.TEXT if observed.reads_prose else Change.PROSE
            tolerance = Change.NONE if observed.whole_files else tolerance
            self._fresh[name] = _Pass(path, key, result, tolerance, observed)

    def save(self) -> None:
        passes = dict(self._recordable())
        self._take_fingerprints([seen for seen in self.seen if seen.kind == "code"])
        is_news = any(passes.values()) or passes.keys() & self._passes.keys()
        if is_news or self._stored != (self._digests, set(self._fingerprints)):
            # The file is read again, because another call may have added to it.
            self._file.update(lambda data: self._render(self._parse(data) | passes))

    def _recordable(self) -> Iterator[tuple[str, _Pass | None]]:
        """Each new result with the states of its inputs, or None if it must not be reused."""
        # States that were looked up before the examples ran may be out of date by now.
        self._states = States(self._variables, self._digests)
        with_state = cache(self._with_state)
        done: dict[Observed, Observed] = {}

        def with_states(parent: Observed | None, observed: Observed) -> Observed:
            rows = [*observed.inputs, *(() if parent else self._common)]
            inputs = set(filter(None, starmap(with_state, rows)))
            doubt = observed.doubt or (parent.doubt if parent else "")
            if not doubt and any(found.state == UNKNOWN for found in inputs):
                doubt = "read a file that changed during the run"
            return Observed(parent, list(inputs), doubt)

        for name, fresh in self._fresh.copy().items():
            # The inputs of a failure are looked up too, so that `--watch` learns of them.
            observed = _fold(fresh.observed, done, with_states)
            has_passed = fresh.result is not None
            if has_passed and observed.doubt and fresh.path:
                self.doubts[observed.doubt] += 1
            is_reusable = has_passed and not observed.doubt
            yield name, fresh._replace(observed=observed) if is_reusable else None

    def _largest_change(self, inherited: Change | None, observed: Observed) -> Change:
        return max([inherited or Change.NONE, *map(self._change_of, observed.inputs)])

    def _find_change(self, old: Input) -> Change:
        self.seen.add(new := self._states.now(old))
        if new == old:
            return Change.NONE
        if old.kind != "code":
            return Change.CODE
        self._take_fingerprints([new])
        before, after = self._fingerprints.get(old.state), self._fingerprints[new.state]
        return before.change_to(after, old.detail) if before and after else Change.CODE

    def _take_fingerprints(self, sources: Sequence[Input]) -> None:
        """They are taken now, because a file's old text will not be there after an edit."""
        paths = {new.state: new.name for new in sources if new.state not in self._fingerprints}
        work = partial(_fingerprint_of, version=self._syntax)
        found = parallel_map(work, list(paths.items()), self._settings.processes)
        self._fingerprints.update(zip(paths, found, strict=True))

    def _with_state(self, kind: str, name: str, detail: object, inode: int | None) -> Input | None:
        root = self._settings.root
        # Resolving a path asks about each folder above the project, and checkouts differ in those.
        if kind == "entry" and any(top.startswith(os.path.join(name, "")) for top in self._tops):
            return None
        found = self._states.now(Input(kind, str(root) if kind == "named" else name, detail))
        paths = self._states.files_named(str(root), str(detail)) if kind == "named" else [name]
        if found.is_path and not all(self._is_settled(kind, path, inode) for path in paths):
            found = found._replace(state=UNKNOWN)
        self.seen.add(found)
        return found

    def _is_settled(self, kind: str, path: str, inode: int | None) -> bool:
        """Whether this is still the file that the worker saw, unchanged since the run began."""
        status = status_of(path)
        if inode not in (None, status.st_ino if status else 0):
            return False
        if status is None:
            return kind != "code"
        # A folder's time changes with each file that is made in it, such as a cache.
        if not (kind == "folder" or stat.S_ISREG(status.st_mode)):
            return True
        # Installers such as uv link one file into many environments, which changes its ctime.
        times = [status.st_mtime, 0 if is_installed(path) else status.st_ctime]
        return not any(self._started <= changed <= time.time() + 1 for changed in times)

    def _portable(self, path: str) -> str:
        """A path in the project starts at its root, so that it holds in another checkout."""
        for top in self._tops:
            if os.path.join(path, "").startswith(top):
                return path[len(top) :]
        return path

    def _parse(self, data: dict[str, Any]) -> dict[str, _Pass]:
        root = str(self._settings.root)
        inputs = []
        for known in map(Input._make, data.get("inputs", ())):
            path = os.path.join(root, known.name) if known.name else root
            inputs.append(known._replace(name=path) if known.is_path else known)
        layers: list[Observed] = []
        for parent, numbers in data.get("layers", ()):
            own = [inputs[number] for number in numbers]
            layers.append(Observed(None if parent is None else layers[parent], own))
        for state, row in data.get("fingerprints", {}).items():
            self._fingerprints.setdefault(state, row and Fingerprint(*row))
        for path, row in data.get("digests", {}).items():
            self._digests.setdefault(path, row)
        rows = data.get("passes", {}).items()
        return {name: _Pass._make([*row[:-1], layers[row[-1]]]) for name, row in rows}

    def _render(self, passes: Mapping[str, _Pass | None]) -> dict[str, Any]:
        """Equal inputs and equal layers are written once, and referred to by their position."""
        root = self._settings.root
        inputs: dict[Input, int] = {}
        layers: dict[tuple[int | None, tuple[int, ...]], int] = {}
        positions: dict[Observed, int] = {}

        def position(parent: int | None, observed: Observed) -> int:
            numbers = sorted(inputs.setdefault(known, len(inputs)) for known in observed.inputs)
            return layers.setdefault((parent, tuple(numbers)), len(layers))

        answers = [name for name, kept in passes.items() if kept and not kept.path]
        outdated = set(answers[:-_MOST_ANSWERS])
        rows = {
            name: [*kept[:-1], _fold(kept.observed, positions, position)]
            for name, kept in passes.items()
            if kept and name not in outdated and os.path.exists(root / kept.path)
        }
        states = {known.state for known in (*inputs, *self.seen)}
        return {
            "passes": rows,
            "layers": list(layers),
            "inputs": [known._replace(name=self._portable(known.name)) for known in inputs],
            "fingerprints": {
                key: self._fingerprints[key] for key in states & {*self._fingerprints}
            },
            "digests": {
                path: self._digests[path] for path in filter(os.path.exists, self._digests)
            },
        }


def _fold(
    last: Observed,
    done: dict[Observed, _Value],
    step: Callable[[_Value | None, Observed], _Value],
) -> _Value:
    """Works out a value for each layer from that of its parent, and keeps them in `done`.

    It does not recurse, because a shared worker makes a chain as long as its list of examples.
    """
    waiting: list[Observed] = []
    layer: Observed | None = last
    while layer and layer not in done:
        waiting.append(layer)
        layer = layer.parent
    for layer in reversed(waiting):
        done[layer] = step(done[layer.parent] if layer.parent else None, layer)
    return done[last]


def _fingerprint_of(source: tuple[str, str], version: tuple[int, int]) -> Fingerprint | None:
    """None unless the file is still in the given state."""
    state, path = source
    with contextlib.suppress(OSError):
        if os.path.isfile(path) and digest(data := Path(path).read_bytes()) == state:
            return fingerprint(data, version)
    return None
