"""Compiles the C++ files into a module, once for each user, Python, torch and kind of CPU."""

import hashlib
import importlib.util
import logging
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import ModuleType

import torch

_PACKAGE = Path(__file__).parents[1]
_TORCH = Path(torch.__file__).parent
_BINDING = _PACKAGE / "native" / "module.cpp"
_KEPT_UNUSED_SECONDS = 30 * 24 * 3600


class BuildError(RuntimeError):
    """The native kernels cannot be built here."""


class MissingToolError(BuildError):
    """The build cannot start, for lack of a compiler or of Python's headers."""


def load() -> ModuleType:
    """Return the module from the cache, after building it if it is missing or damaged."""
    try:
        name = f"native-{_fingerprint()}.so"
        with suppress(ImportError, RuntimeError):
            return _imported(_cache_folder() / name)
        compiler = _compiler()
        with _folder_to_build_in(name) as folder:
            # Another process may have built it while this one waited for the lock.
            with suppress(ImportError):
                return _imported(folder / name)
            # Without a word, the wait would look like a hang. It is logged, since a warning can
            # be made an error.
            logging.getLogger(__name__).warning(
                "doccheck_ops is compiling its CPU kernels into %s", folder
            )
            _build(compiler, folder / name)
            _checksum_file(folder / name).write_bytes(_checksum(folder / name))
            return _imported(folder / name)
    except (OSError, ImportError) as error:
        raise BuildError(str(error)) from error


@contextmanager
def _folder_to_build_in(name: str) -> Iterator[Path]:
    """Lock the build in the cache, since the ranks of a job start together and one serves all."""
    from filelock import FileLock  # Only a build needs it, and it is slow to import.

    with ExitStack() as stack:
        try:
            folder = _cache_folder()
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / f"{name}.lock"))
        except (OSError, RuntimeError):
            # Without a cache that we can write to, each process builds for itself.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        yield folder


def _checksum_file(library: Path) -> Path:
    return library.with_name(f"{library.name}.sha256")


def _checksum(library: Path) -> bytes:
    return hashlib.sha256(library.read_bytes()).hexdigest().encode()


def _prune_beside(library: Path) -> None:
    """Mark this build as used, and remove the builds that have not been used for long."""
    last_used: dict[Path, float] = {}
    with suppress(OSError):
        library.touch()
        for path in library.parent.glob("native-*"):
            # A build's checksum and lock stay for as long as its library does.
            owner = path.with_name(path.name.partition(".")[0] + ".so")
            last_used[path] = (owner if owner.exists() else path).stat().st_mtime
    for path, moment in last_used.items():
        if moment < time.time() - _KEPT_UNUSED_SECONDS:
            with suppress(OSError):
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


def _imported(path: Path) -> ModuleType:
    # The loader maps a truncated library without a check, and the process then dies of SIGBUS.
    try:
        is_whole = _checksum(path) == _checksum_file(path).read_bytes()
    except OSError:
        is_whole = False
    if not is_whole:
        raise ImportError(f"{path} is missing or damaged")
    _prune_beside(path)
    spec = importlib.util.spec_from_file_location("doccheck_ops_native", path)
    if spec is None:
        raise ImportError(f"Python cannot import {path.name} on {sys.platform}")
    return importlib.util.module_from_spec(spec)


def _cache_folder() -> Path:
    """Raises ``RuntimeError`` if it depends on a home folder and the user has none."""
    return (
        Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "doccheck_ops"
    )


def _fingerprint() -> str:
    versions = sysconfig.get_config_var("EXT_SUFFIX"), torch.__version__, torch.version.git_version
    digest = hashlib.sha256(
        repr([versions, os.environ.get("CXX"), _common_flags(), _kernel_flags()]).encode()
    )
    for path in sorted([*_PACKAGE.glob("*/*.cpp"), *_PACKAGE.glob("*/*.h")]):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _compiler() -> list[str]:
    if named := shlex.split(os.environ.get("CXX", "")):
        if not shutil.which(named[0]):
            raise MissingToolError(f"the compiler that CXX names, {named[0]}, was not found")
        return named
    for name in ("c++", "g++", "clang++"):
        if shutil.which(name):
            return [name]
    raise MissingToolError("no C++ compiler was found: install g++ or clang++, or set CXX")


def _common_flags() -> list[str]:
    return [
        "-std=c++20",
        "-fPIC",
        "-fvisibility=hidden",
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
    ]


def _kernel_flags() -> list[str]:
    # torch's own choice of instructions is followed, which ATEN_CPU_CAPABILITY can lower.
    has_avx2 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return [
        "-O3",
        "-fno-math-errno",
        "-ffp-contract=fast",
        *(("-mavx2", "-mfma", "-mf16c") if has_avx2 else ()),
    ]


def _binding_flags() -> list[str]:
    python = Path(sysconfig.get_path("include"))
    if not (python / "Python.h").exists():
        raise MissingToolError(
            f"Python.h is not in {python}: install Python's headers, such as python3-dev"
        )
    return [
        "-O1",
        "-DNDEBUG",
        "-DAT_PER_OPERATOR_HEADERS",
        f"-I{python}",
        f"-I{_TORCH / 'include'}",
    ]


def _build(compiler: list[str], target: Path) -> None:
    # The binding takes as long as all the kernels, so it goes first.
    kernels = sorted(set(_PACKAGE.glob("*/*.cpp")) - {_BINDING})
    sources = [(_BINDING, _binding_flags()), *((path, _kernel_flags()) for path in kernels)]
    scratch = tempfile.TemporaryDirectory(prefix="native-unfinished-", dir=target.parent)
    with scratch as folder, ThreadPoolExecutor(2) as threads:
        objects = [f"{folder}/{index}.o" for index in range(len(sources))]
        commands = [
            [*compiler, *_common_flags(), *flags, "-c", str(source), "-o", output]
            for (source, flags), output in zip(sources, objects, strict=True)
        ]
        list(threads.map(_run, commands))
        libraries = [f"-L{_TORCH / 'lib'}", "-lc10", "-ltorch_cpu", "-ltorch_python"]
        if sys.platform == "darwin":
            libraries += ["-undefined", "dynamic_lookup"]
        _run([*compiler, "-shared", *objects, *libraries, "-o", f"{folder}/linked"])
        # The rename is atomic, so no other process sees half a file.
        Path(folder, "linked").replace(target)


def _run(command: list[str]) -> None:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode:
        raise BuildError(f"{shlex.join(command)} failed:\n{result.stderr.strip()[:2000]}")
