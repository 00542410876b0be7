"""Provides the process group that the examples of `torch.distributed` take for granted."""

from __future__ import annotations

import functools
import importlib
import inspect
import io
import os
import pathlib
import sys
import tokenize
from contextlib import suppress
from typing import Any


def provide_group(namespace: dict[str, Any], store: str, code: str, gpus: bool) -> None:
    dist = importlib.import_module("torch.distributed")
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    for name, value in (("dist", dist), ("rank", rank), ("world_size", size)):
        namespace.setdefault(name, value)
    if not (_makes_its_own_group(code) or dist.is_initialized()):
        backend = "cpu:gloo,cuda:nccl" if gpus else "gloo"
        # Meeting in a file leaves MASTER_PORT to the example.
        dist.init_process_group(backend, pathlib.Path(store).as_uri(), rank=rank, world_size=size)
        _allow_another_group(dist)


def _makes_its_own_group(code: str) -> bool:
    """Comments and strings do not count: they often say that the group is taken for granted."""
    with suppress(SyntaxError, tokenize.TokenError):
        tokens = tokenize.generate_tokens(io.StringIO(code).readline)
        return any(token.string == "init_process_group" for token in tokens)
    return False


def _allow_another_group(dist: Any) -> None:
    """A function that the example calls may make a group, which torch refuses beside ours."""
    real, ours = dist.init_process_group, [dist.group.WORLD]

    @functools.wraps(real)
    def init_process_group(*arguments: object, **options: object) -> object:
        if ours and ours.pop() is dist.group.WORLD:
            dist.barrier()  # Another rank may still be connecting to this one.
            dist.destroy_process_group()
        return real(*arguments, **options)

    for module in list(sys.modules.values()):
        # Unlike getattr, this does not make a lazy module load.
        if inspect.getattr_static(module, "init_process_group", None) is real:
            vars(module)["init_process_group"] = init_process_group
