"""The `join-group` setting: joins torch's default process group for an example that takes it for granted."""

from __future__ import annotations

import io
import tokenize
from contextlib import suppress
from dataclasses import replace

from doccheck.config import Settings
from doccheck.model import Step
from doccheck.run.plan import Job


def with_group(settings: Settings, job: Job, store: str, *, has_gpus: bool) -> Settings:
    """The settings with a setup that ends by providing the group. The ranks meet in the file `store`."""
    makes_its_own = any(_names_the_maker(planned.step) for planned in job.steps)
    backend = None if makes_its_own else "cpu:gloo,cuda:nccl" if has_gpus else "gloo"
    call = f"__import__('_doccheck.rank').rank.provide_group(globals(), {store!r}, {backend!r})"
    return replace(settings, setup=f"{settings.setup}\n{call}")


def _names_the_maker(step: Step) -> bool:
    """Comments and strings do not count: they often say that the group is taken for granted."""
    with suppress(SyntaxError, tokenize.TokenError):
        tokens = tokenize.generate_tokens(io.StringIO(step.source).readline)
        return any(token.string == "init_process_group" for token in tokens)
    return False
