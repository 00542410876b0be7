"""Answers questions about the interpreter and the devices.

Asking for a GPU starts CUDA, so the process is thrown away afterwards.
"""

from __future__ import annotations

import ast
import importlib.machinery
import importlib.util
import os
import platform
import re
import shutil
import sys
from contextlib import suppress
from types import ModuleType

from ..frameworks import ALL, PROBES
from . import Message
from .imports import installed_version, search_first

# The lines of a framework's version file that name a toolkit which it was built with.
_TOOLKIT = re.compile(
    r"^(?:cuda|hip|xpu|cuda_version|hip_version|xpu_xre_version)\b[^=\n]*=\s*(.*)", re.MULTILINE
)


def _interpreter(request: Message) -> Message:
    """What is required and is no module may be a distribution. The controller compares versions."""
    usual, answers, versions = sys.path[:], [], {}
    for name, roots in request["modules"]:
        search_first(roots)
        answers.append(_look_for(name))
        sys.path[:] = usual
        if not answers[-1]:
            versions[name] = installed_version(name)
    return {
        "version": platform.python_version(),
        "tags": [sys.platform, os.name, platform.python_implementation().lower(), "py3"],
        "path": sys.path,
        "modules": answers,
        "versions": versions,
    }


def _probe(request: Message) -> Message:
    """Runs a probe from the settings, whose last expression is its answer."""
    *statements, last = ast.parse(request["code"]).body
    assert isinstance(last, ast.Expr)
    namespace: Message = {}
    exec(compile(ast.Module(statements, []), "<probe>", "exec"), namespace)
    return {"holds": bool(eval(compile(ast.Expression(last.value), "<probe>", "eval"), namespace))}


def _look_for(name: str) -> bool | str:
    """Whether a module is there. Nothing is imported, not even its parents.

    If the name leads into an extension, the answer is the name of that extension.
    """
    if name in sys.modules:
        return True
    parts, folders = name.split("."), None
    for length in range(1, len(parts) + 1):
        # Given its full name, a namespace package would look for its parent in sys.modules.
        finders = sys.meta_path if length == 1 else [importlib.machinery.PathFinder]
        specs = (finder.find_spec(parts[length - 1], folders) for finder in finders)
        spec = next(filter(None, specs), None)
        if spec is None:
            return False
        is_compiled = (
            isinstance(spec.loader, importlib.machinery.ExtensionFileLoader)
            or spec.origin == "built-in"
        )
        if is_compiled and length < len(parts) and all(part.isidentifier() for part in parts):
            return ".".join(parts[:length])
        locations = spec.submodule_search_locations or []
        folders = list(getattr(locations, "_path", locations))
    return True


def _submodule(request: Message) -> Message:
    name, extension = request["name"], request["extension"]
    search_first(request["roots"])
    value: object = importlib.import_module(extension)
    # Not every binding library enters its submodules in sys.modules.
    for part in name[len(extension) + 1 :].split("."):
        value = getattr(value, part, None)
    is_loaded = isinstance(value, ModuleType) or name in sys.modules
    return {"exists": is_loaded or bool(importlib.util.find_spec(name))}


def _installed(request: Message) -> Message:
    """Which frameworks there are to ask, and whether each may have a device. None is imported."""
    builds = {name: not _is_cpu_build(name) for name in request["frameworks"] if _folder_of(name)}
    others = [framework.name for framework in ALL if framework.uses_gpus and not framework.probe]
    return {"builds": builds, "has_other_user": any(map(_folder_of, others))}


def _folder_of(package: str) -> str:
    spec = importlib.util.find_spec(package)
    return os.path.dirname(spec.origin) if spec and spec.origin else ""


def _is_cpu_build(name: str) -> bool:
    """Whether the framework's version file rules out a GPU. That spares a slow import."""
    path = os.path.join(_folder_of(name), PROBES[name].version_file)
    if sys.platform == "darwin" or not os.path.isfile(path):  # No file tells of Apple's GPUs.
        return False
    with open(path, encoding="utf-8", errors="replace") as file:
        toolkits = _TOOLKIT.findall(file.read())
    # A value that starts with Cuda or hip_ is only derived from another of these lines.
    absent = ("None", "'False'", "Cuda", "hip_")
    return len(toolkits) >= 3 and all(value.startswith(absent) for value in toolkits)


def _count(request: Message) -> Message:
    """How many GPUs a framework sees, and which other kinds of device."""
    framework, module = PROBES[request["framework"]], importlib.import_module(request["framework"])
    kinds = []
    for kind, is_there in framework.kinds.items():
        with suppress(AttributeError):  # Each of these is missing from some release.
            kinds += [kind] if is_there(module) else []
    return {"gpus": framework.count_gpus(module), "kinds": kinds}


def _compute(request: Message) -> Message:
    """Uses the first visible GPU, and gives its model."""
    framework, module = PROBES[request["framework"]], importlib.import_module(request["framework"])
    if not framework.count_gpus(module):
        raise RuntimeError("it is not there when it is the only visible one")
    model = ""
    with suppress(AttributeError):
        model = framework.gpu_model(module)
    with suppress(AttributeError):
        framework.compute_on_gpu(module)
    return {"model": model}


def _listing(request: Message) -> Message:
    """What the driver lists, whichever GPUs are visible."""
    if not shutil.which("nvidia-smi"):
        return {"failure": "not installed"}
    import subprocess

    done = subprocess.run(
        ["nvidia-smi", "-L"], capture_output=True, text=True, errors="replace", check=False
    )
    gpus = re.findall(r"^GPU \d+: ([^(\n]*)(?:.*\(UUID: ([^)\n]+))?", done.stdout, re.MULTILINE)
    if done.returncode and not gpus:
        said = f"{done.stdout}\n{done.stderr}".strip().partition("\n")[0]
        return {"failure": said or f"exited with code {done.returncode}"}
    return {"gpus": gpus, "instances": re.findall(r"\(UUID: (MIG-[^)\n]+)", done.stdout)}


QUESTIONS = {
    "interpreter": _interpreter,
    "submodule": _submodule,
    "probe": _probe,
    "installed": _installed,
    "count": _count,
    "compute": _compute,
    "listing": _listing,
}
