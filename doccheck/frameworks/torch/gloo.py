"""The CPU stand-in for a GPU on several ranks: each has the GPU of its number, and gloo takes the place of NCCL."""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any

OWN_GPU, GPU_COUNT = map(int, os.environ.get("DOCCHECK_RANK", "0/1").split("/"))
_MAKERS = ("init_process_group", "new_group", "new_subgroups", "new_subgroups_by_enumeration")


def stand_in_for_nccl(torch: Any) -> None:
    dist = getattr(torch, "distributed", None)
    for name in (name for name in _MAKERS if hasattr(dist, name)):
        setattr(dist, name, _on_gloo(getattr(dist, name)))


def _on_gloo(real: Callable[..., object]) -> Callable[..., object]:
    @functools.wraps(real)
    def make(*arguments: object, **options: object) -> object:
        call = inspect.signature(real).bind(*arguments, **options)
        # A backend may be given for each device, as in "cpu:gloo,cuda:nccl".
        parts = str(call.arguments.get("backend")).lower().split(",")
        if any(part.rpartition(":")[2] == "nccl" or part.startswith("cuda:") for part in parts):
            call.arguments["backend"] = "gloo"
            call.arguments.pop("pg_options", None)
        call.arguments.pop("device_id", None)
        return real(*call.args, **call.kwargs)

    return make
