"""How the ranks of an example find each other: their variables, their ports and their group."""

from __future__ import annotations

import contextlib
import random
import socket
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace

from doccheck import frameworks
from doccheck.config import Settings
from doccheck.run.plan import Job

_HOST = "127.0.0.1"
# No common system uses these for outgoing connections, so one stays free until an example binds it.
_PORTS = range(20_000, 32_768)
_TRIES = 1000
_taken: set[int] = set()  # The ports of the examples that are running.
_lock = threading.Lock()


def identity(rank: int, size: int, *, has_gpu: bool) -> dict[str, str]:
    """What is the same for this rank in every example, so a warm process can import under it."""
    variables = {name.removeprefix("env:"): "1" for name in frameworks.RANKS_REQUIREMENTS}
    for ranks in frameworks.RANKS:
        variables |= ranks.variables(rank, size, _HOST, has_gpu)
    return variables


def addresses(rank: int, ports: Sequence[int]) -> dict[str, str]:
    """Where the ranks of one example meet."""
    variables: dict[str, str] = {}
    for ranks in frameworks.RANKS:
        variables |= ranks.addresses(rank, _HOST, ports)
    return variables


def with_group(settings: Settings, job: Job, store: str, *, has_gpus: bool) -> Settings:
    """For `join-group`: a setup that ends by joining the group. The ranks meet in `store`."""
    code = "\n".join(planned.step.source for planned in job.steps)
    function = "__import__('sys').modules['_doccheck.worker.rank'].provide_group"
    call = f"{function}(globals(), {store!r}, {code!r}, {has_gpus})"
    return replace(settings, setup=f"{settings.setup}\n{call}")


@contextlib.contextmanager
def free_ports(count: int) -> Iterator[list[int]]:
    """Ports that nothing is bound to. No other example of this run is given them meanwhile."""
    _check_loopback()
    ports: list[int] = []
    try:
        with _lock:
            while len(ports) < count:
                ports.append(_free_port())
                _taken.add(ports[-1])
        yield ports
    finally:
        with _lock:
            _taken.difference_update(ports)


def _check_loopback() -> None:
    """Ranks that cannot reach each other would only time out, as in a new network namespace."""
    try:
        with socket.create_server((_HOST, 0)) as server:
            socket.create_connection(server.getsockname(), timeout=5).close()
    except OSError as error:
        raise OSError(f"{_HOST} cannot be reached: {error.strerror or error}") from None


def _free_port() -> int:
    # A random choice keeps runs on one machine apart. The global generator may have been seeded.
    choices = (random.SystemRandom().choice(_PORTS) for _ in range(_TRIES))
    for port in (port for port in choices if port not in _taken):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((_HOST, port))
            return port
    raise OSError(f"no port from {_PORTS[0]} to {_PORTS[-1]} is free")
