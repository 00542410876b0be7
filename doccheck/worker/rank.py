"""Makes a worker one of the ranks of an example."""

from __future__ import annotations

import os
import signal
import sys
from typing import Any

from .. import frameworks
from . import Message, scratch


def enter(request: Message) -> Message:
    """Moves to the folders that all ranks share. The reply names a signal that dumps the stack."""
    scratch.enter({**request, "variables": [name for name in scratch.variables if name != "PWD"]})
    os.environ.update(request["addresses"])
    if (gpu := request["gpu"]) is not None:
        for ranks in frameworks.RANKS:
            ranks.select_gpu(gpu)
    if sys.platform == "win32":
        return {}
    import faulthandler

    # Unlike a handler in Python, this one also runs while the process waits in a collective.
    faulthandler.register(
        signal.SIGURG, os.open(request["stack"], os.O_WRONLY | os.O_CREAT, 0o600), all_threads=False
    )
    return {"signal": signal.SIGURG}


def provide_group(namespace: dict[str, Any], store: str, code: str, gpus: bool) -> None:
    """Under `join-group`, the setup ends with a call of this."""
    for ranks in frameworks.RANKS:
        ranks.provide_group(namespace, store, code, gpus)
