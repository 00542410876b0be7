"""Makes a worker one of the ranks of an example."""

from __future__ import annotations

import functools
import importlib
import inspect
import os
import pathlib
import signal
import sys
from typing import Any

from . import scratch
from .after_import import after_import
from .channel import Message


def enter(request: Message) -> Message:
    """Moves to the folders that all ranks share. The reply names the signal that makes it write down its stack."""
    scratch.enter({**request, "variables": [name for name in scratch.variables if name != "PWD"]})
    os.environ.update(request["addresses"])
    if (gpu := request["gpu"]) is not None:
        if "torch" in sys.modules:
            sys.modules["torch"].cuda.set_device(gpu)
        else:
            after_import("torch", lambda torch: torch.cuda.set_device(gpu))
    if sys.platform == "win32":
        return {}
    import faulthandler

    # Unlike a handler in Python, this one also runs while the process waits in a collective.
    faulthandler.register(
        signal.SIGURG, os.open(request["stack"], os.O_WRONLY | os.O_CREAT, 0o600), all_threads=False
    )
    return {"signal": signal.SIGURG}


def provide_group(namespace: dict[str, Any], store: str, backend: str | None) -> None:
    """Gives an example the names that PyTorch's documentation takes for granted and, with a backend, the group."""
    dist = importlib.import_module("torch.distributed")
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    for name, value in (("dist", dist), ("rank", rank), ("world_size", size)):
        namespace.setdefault(name, value)
    if backend and not dist.is_initialized():
        # Meeting in a file leaves MASTER_PORT to the example.
        dist.init_process_group(backend, pathlib.Path(store).as_uri(), rank=rank, world_size=size)
        _give_way(dist)


def _give_way(dist: Any) -> None:
    """Lets a function that the example calls make a group of its own, which torch refuses while ours is there."""
    real, ours = dist.init_process_group, [dist.group.WORLD]

    @functools.wraps(real)
    def init_process_group(*arguments: object, **options: object) -> object:
        if ours and ours.pop() is dist.group.WORLD:
            dist.barrier()  # Another rank may still be connecting to this one.
            dist.destroy_process_group()
        return real(*arguments, **options)

    for module in list(sys.modules.values()):
        if (
            inspect.getattr_static(module, "init_process_group", None) is real
        ):  # This wakes no lazy module.
            vars(module)["init_process_group"] = init_process_group
