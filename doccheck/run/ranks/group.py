"""The `join-group` setting: joins the process group for an example that takes it for granted."""

from __future__ import annotations

from dataclasses import replace

from doccheck.config import Settings
from doccheck.run.plan import Job


def with_group(settings: Settings, job: Job, store: str, *, has_gpus: bool) -> Settings:
    """The settings with a setup that ends by providing the group. The ranks meet in the file `store`."""
    code = "\n".join(planned.step.source for planned in job.steps)
    function = "__import__('sys').modules['_doccheck.worker.rank'].provide_group"
    call = f"{function}(globals(), {store!r}, {code!r}, {has_gpus})"
    return replace(settings, setup=f"{settings.setup}\n{call}")
