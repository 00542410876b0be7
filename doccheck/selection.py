"""Which examples a call takes: those that its PATH arguments name, narrowed by its flags."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import islice, takewhile
from pathlib import Path

from doccheck.changed.fingerprints import Change, fingerprint
from doccheck.collect.discover import Target, pattern_rule, walk
from doccheck.collect.files import UnreadableError, collect_file, read_bytes
from doccheck.collect.modules import module_of
from doccheck.config import Settings, parse_shard
from doccheck.errors import UsageError, did_you_mean
from doccheck.formats import format_of
from doccheck.git import GitError, git, listed_by
from doccheck.model import Example, Finding, Module, ParsedFile
from doccheck.worker.origins import is_installed

# Outside a repository the working folder may be a whole disk, so the search has to end somewhere.
_MOST_FILES_SEARCHED = 50_000


# Flags


@dataclass
class Selection:
    """The examples to run, of those that were `found`.

    Attributes:
        left_out: How many each flag left out.
        digest: It identifies the examples that the shards of one job divide.
    """

    examples: list[Example]
    found: int
    left_out: dict[str, int] = field(default_factory=dict)
    digest: str = ""

    @property
    def is_mistaken(self) -> bool:
        """Whether there was no example, or `-k` matched none. Other flags may rightly keep none."""
        return self.left_out.get("-k", 0) == self.found

    def keep(self, flag: str, kept: Collection[Example]) -> None:
        self.left_out[flag] = len(self.examples) - len(kept)
        self.examples = list(filter(set(kept).__contains__, self.examples))


def select(
    examples: Sequence[Example],
    settings: Settings,
    *,
    keywords: str | None = None,
    since: str | None = None,
    failed: Collection[str] = (),
) -> Selection:
    """With ids in `failed`, only those are kept, unless none of them is among `examples`."""
    selection = Selection(list(examples), len(examples))
    if keywords:
        selection.keep("-k", _matching(keywords, examples))
    if since:
        kept, why_all = _affected(since, selection.examples, settings)
        selection.keep(f"--since {since}{why_all and f' ({why_all})'}", kept)
    if again := [example for example in selection.examples if example.id in failed]:
        selection.keep("--last-failed", again)
    if settings.shard:
        number, count = parse_shard(settings.shard)
        ordered = sorted(selection.examples, key=lambda example: example.id)
        listing = "".join(f"{example.id} {example.source.digest}\n" for example in ordered)
        selection.digest = hashlib.sha256(listing.encode(errors="replace")).hexdigest()[:16]
        selection.keep(f"--shard {settings.shard}", ordered[number - 1 :: count])
    return selection


def _matching(expression: str, examples: Sequence[Example]) -> set[Example]:
    """Those that fit a `-k` expression: parts of names, with `and`, `or`, `not` and brackets."""
    texts = {example: f"{example.id} {example.path}".lower() for example in examples}
    # The next word stands last, and an empty one marks the end.
    unread = ["", *reversed(re.findall(r"[()]|[^\s()]+", expression.lower()))]

    def take(word: str) -> bool:
        return unread[-1] == word and bool(unread.pop())

    def alternatives() -> set[Example]:
        found = conditions()
        while take("or"):
            found |= conditions()
        return found

    def conditions() -> set[Example]:
        found = condition()
        while take("and"):
            found &= condition()
        return found

    def condition() -> set[Example]:
        word = unread.pop()
        if word in ("and", "or", ")", ""):
            raise UsageError("-k: a name is missing from the expression")
        if word == "not":
            return texts.keys() - condition()
        if word != "(":
            return {example for example, text in texts.items() if word in text}
        found = alternatives()
        if not take(")"):
            raise UsageError("-k: a bracket is never closed")
        return found

    matching = alternatives()
    if unread[-1]:
        raise UsageError(f"-k: expected 'and' or 'or' before '{unread[-1]}'")
    return matching


def _affected(
    ref: str, examples: Sequence[Example], settings: Settings
) -> tuple[list[Example], str]:
    """For `--since`: the examples that the changes since the work left `ref` can affect.

    A change to documentation affects its own file. Any other affects all examples, and then the
    second result names it.
    """
    real = {path: path.resolve() for path in {example.path for example in examples}}
    try:
        start = os.path.commonpath([file.parent for file in real.values()] or [Path.cwd()])
        top = Path(git(Path(start), "rev-parse", "--show-toplevel").strip())
        base = git(top, "merge-base", "--end-of-options", ref, "HEAD").strip()
    except GitError as error:
        advice = "a shallow clone needs the history fetched"
        raise UsageError(f"--since {ref}: {error} ({advice})") from None
    changed = listed_by(
        top, "diff", "--name-only", "--no-renames", "--ignore-submodules=none", base
    )
    changed |= listed_by(top, "ls-files", "--others", "--exclude-standard")
    is_data = pattern_rule(settings.root, settings.data_files)
    for name in sorted(name for name in changed if "__pycache__/" not in name):
        if is_data(str(top / name)) or not _is_documentation(top, base, name, settings):
            return list(examples), f"{name} may affect any example"
    unchanged = {
        top / name for name in listed_by(top, "ls-files", "--recurse-submodules") - changed
    }
    return [example for example in examples if real[example.path] not in unchanged], ""


def _is_documentation(top: Path, base: str, name: str, settings: Settings) -> bool:
    """Whether a change is only to a page, or only to the docstrings and comments of a module."""
    file = top / name
    if file.suffix != ".py":
        # Inside a package a page may be data, and so may a file of a kind that is not searched.
        kind = format_of(file)
        is_page = file.suffix.lower() in kind.suffixes and not kind.is_module
        return is_page and not any(os.path.isfile(above / "__init__.py") for above in file.parents)
    # Under `import-docs` a docstring may be copied into that of another module.
    if not settings.import_docs:
        with suppress(GitError, UnreadableError):  # It is new, or it is gone.
            old = fingerprint(os.fsencode(git(top, "cat-file", "blob", f"{base}:{name}")))
            new = fingerprint(data := read_bytes(file))
            # A module that names `__doc__` may use its docstrings as data.
            harmless = Change.TEXT if b"__doc__" in data else Change.PROSE
            return bool(old and new and old.change_to(new) <= harmless)
    return False


# PATH arguments


def named_examples(targets: Sequence[Target], examples: Sequence[Example]) -> list[Example]:
    """Of all examples in the targets' files, those that are asked for."""
    narrowed = {target.path: target.only for target in targets if target.only}
    for path, names in narrowed.items():
        _check_names(path, names, [example for example in examples if example.path == path])
    return [
        example
        for example in examples
        if any(_names_example(name, example) for name in narrowed.get(example.path, [""]))
    ]


def named_findings(
    parsed: ParsedFile, findings: Sequence[Finding], names: Sequence[str]
) -> list[Finding]:
    """Those in the docstrings that `names` stand for. No name stands for the whole file."""
    if not names or parsed.problem:
        return list(findings)
    return [
        finding
        for finding in findings
        if any(_names_owner(name, parsed.module, finding.owner) for name in names)
    ]


def check_static_names(
    parsed: ParsedFile, findings: Sequence[Finding], names: Sequence[str]
) -> None:
    """Lint and format also take the name of something that has no example that can run."""
    owners = [documented.docstring.name for documented in parsed.docstrings]
    owners += [finding.owner for finding in findings]
    for name in names:
        if ":" in name or not any(_names_owner(name, parsed.module, owner) for owner in owners):
            _check_names(parsed.source.path, [name], parsed.examples)


def _check_names(path: Path, names: Iterable[str], examples: Sequence[Example]) -> None:
    for name in names:
        if not any(_names_example(name, example) for example in examples):
            hint = did_you_mean(name, (example.id for example in examples))
            raise UsageError(f"{name}: no such example in {path}{hint}")


def _names_example(name: str, example: Example) -> bool:
    """Whether `name` is its id or that of something that holds it, with or without the module."""
    if not name or example.docstring is None:  # A file's own error stands for whatever is in it.
        return True
    spellings = example.id.rpartition("::")[2], example.short_name
    return any(f"{spelling}:".startswith((f"{name}:", f"{name}.")) for spelling in spellings)


def _names_owner(name: str, module: Module, owner: str) -> bool:
    prefix = f"{name.rpartition(':')[0] or name}."
    return f"{module.name}.{owner}.".startswith(prefix) or f"{owner}.".startswith(prefix)


# Ids


def with_unique_ids(examples: Iterable[Example], settings: Settings) -> Iterator[Example]:
    """Puts the path before each id that an earlier file has too, as two `conftest.py` would.

    The earlier file need not be among those asked for, so an id does not depend on the paths given.
    """
    top_of, files_in = cache(_top_folder), cache(partial(_files_by_last_name, settings))

    @cache
    def ids_before(path: Path, module: Module) -> set[str]:
        """The ids in the earlier files that have the same module name."""
        file = Path(os.path.abspath(path))
        if (top := top_of(file.parent)) is None:
            return set()
        # A file at the top or in `src` comes first, so that a copy in `build` never takes its ids.
        root = next(filter(file.is_relative_to, module.roots), file.parent)
        name = file.relative_to(root) if module.is_importable else module.name
        candidates = list(filter(os.path.isfile, (top / name, top / "src" / name)))
        if file not in candidates:
            candidates += files_in(top).get(_last_name(file), [])
        ids: set[str] = set()
        for other in takewhile(file.__ne__, candidates):
            if module_of(other, settings).name == module.name and not other.samefile(file):
                parsed = collect_file(other, settings)
                ids.update(example.id for example in (parsed.examples if parsed else ()))
        return ids

    taken: set[str] = set()
    for example in examples:
        if example.id in taken or example.id in ids_before(example.path, example.module):
            yield replace(example, id=f"{example.path.as_posix()}::{example.id}")
        else:
            taken.add(example.id)
            yield example


def _files_by_last_name(settings: Settings, top: Path) -> dict[tuple[str, ...], list[Path]]:
    files = defaultdict(list)
    for file in islice(walk(top, settings), _MOST_FILES_SEARCHED):
        files[_last_name(file)].append(file)
    return files


def _top_folder(folder: Path) -> Path | None:
    """Where files of the same name are looked for: the repository, or else the working folder."""
    if is_installed(str(folder)):
        return None
    for above in (folder, *folder.parents):
        if os.path.exists(above / ".git"):
            return above
    return Path.cwd() if folder.is_relative_to(Path.cwd()) else None


def _last_name(file: Path) -> tuple[str, ...]:
    """The end of a path that two files must share to have the same module name."""
    return file.parts[-2:] if file.stem == "__init__" else file.parts[-1:]
