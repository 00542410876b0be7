"""Examples whose code and requirements disagree about a GPU."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from doccheck.fix.scope import only_imports
from doccheck.formats.edits import insert_text
from doccheck.frameworks import ALL, FRAMEWORKS, any_of
from doccheck.lint.accelerators import DeviceUses, may_use_device
from doccheck.lint.code import ExampleCode
from doccheck.lint.file import CheckedFile
from doccheck.lint.repairs import Repairs
from doccheck.lint.rule import rule
from doccheck.model import Directive, Edit, Finding, Step
from doccheck.syntax.parsing import dotted

# This matches anything that could be a use of a device, which is more than what proves one.
_POSSIBLE_USE = any_of(
    [
        r"cuda|gpu|xpu|\bmps\b|nccl|cudnn|device *= *\d",
        *(framework.device_calls.implicit for framework in ALL),
    ]
)
_COMMENT = re.compile(r"(?:^|\s)#.*")
_DEVICE_MODULE = re.compile(r"module:.*(?:cuda|cupy|triton|nvidia|apex)")


@rule(
    bad="""
    | >>> import torch
    | >>> weights = torch.ones(3, device="cuda")
    """,
    good="""
    | >>> # doctest: +REQUIRES(env:GPU)
    | >>> import torch
    | >>> weights = torch.ones(3, device="cuda")
    """,
    fix="unsafe",
)
def undeclared_device(file: CheckedFile) -> Iterator[Finding]:
    """An example uses a GPU without saying so.

    It fails on every machine that has none. The rule knows how torch, Paddle, CuPy and JAX put work
    on a GPU, an XPU or MPS, also through a variable such as `device = "cuda"`. Code is fine behind
    an availability test, in a `try`, in a function that is never called, under a SKIP, or under a
    REQUIRES that names a variable or flag.

    The fix adds the requirement above the first use. It is unsafe because the rest then no longer
    runs on a CPU.
    """
    for code in file.examples:
        if not may_use_device(code, file):
            continue
        uses = DeviceUses(code, file.imports(code))
        for statement in code.statements:
            if not _is_declared(statement.step) and (use := uses.first_in(statement)):
                directive = f"# doctest: +REQUIRES(env:{use.device})"
                device = "a GPU" if use.device == "GPU" else use.device
                message = f"this needs {device}, but the example does not require one"
                help = f"add `>>> {directive}`, or test whether the device is there"
                finding = Finding(code.span(statement, use.node), message, help)
                yield finding.fixed_by(_added(code, statement.step, directive), safe=False)
                break


def _is_declared(step: Step) -> bool:
    """A project's own variable or flag, such as DISTRIBUTED, may stand for a machine with GPUs."""
    named = any(
        name.startswith(("env:", "-")) or _DEVICE_MODULE.match(name) for name in step.requires
    )
    return named or step.skip is not None


def _added(code: ExampleCode, step: Step, directive: str) -> Iterator[Edit]:
    row = step.code[0].row
    start, prompt = code.docstring.lines[row].content_start, ">>> " if step.code[0].prompt else ""
    text = f"{prompt}{directive}\n{code.docstring.margin_of(row)}"
    return insert_text(code.docstring, start, text)


@rule(
    bad="""
    | >>> # doctest: +REQUIRES(env:GPU)
    | >>> import torch
    | >>> weights = torch.ones(3)
    """,
    good="""
    | >>> # doctest: +REQUIRES(env:GPU)
    | >>> import torch
    | >>> torch.set_default_device('cuda')
    | >>> weights = torch.ones(3)
    """,
    default=False,
    fix="unsafe",
)
def unused_device(file: CheckedFile) -> Iterator[Finding]:
    """An example requires a GPU and never selects it.

    It is skipped on a CPU for no gain, or it runs on the CPU of a GPU machine and shows nothing
    about the GPU. The rule is off by default, because a library may choose the device inside the
    functions that the example calls.

    The fix makes it the default device of torch or Paddle, from the requirement on.
    """
    for code in file.examples:
        required = next(_required_devices(code, file), None)
        if required and not _may_select_device(file, code):
            step, directive, device = required
            message = f"the example requires {device}, but never selects it"
            help, repairs = "select the device, or drop the requirement", Repairs(file, code)
            finding = Finding(code.docstring.span(*directive.span), message, help)
            need = _selection(code, step, repairs.scope.framework, device)
            yield from repairs.attach("unused-device", [(finding, need)], repairs.add_calls)


def _required_devices(
    code: ExampleCode, file: CheckedFile
) -> Iterator[tuple[Step, Directive, str]]:
    for step in code.example.steps:
        for directive in step.directives:
            if directive.name == "REQUIRES" and directive.enable:
                for device in filter(None, map(file.settings.device_of, directive.arguments)):
                    yield step, directive, device


def _selection(
    code: ExampleCode, step: Step, framework: str | None, device: str
) -> tuple[Step, str, str] | None:
    """The first statement under a requirement, and the call that selects the device for it."""
    calls = FRAMEWORKS[framework].device_calls if framework else None
    if step.has_code or not calls or device not in calls.names:
        return None  # A requirement at the end of a statement would not cover the call.
    for user, *_ in code.statements:
        is_covered = user.line > step.line and set(step.requires) <= set(user.requires)
        if is_covered and not only_imports(user):
            return user, calls.set_default, f"{{}}('{calls.names[device]}')"
    return None


def _may_select_device(file: CheckedFile, code: ExampleCode) -> bool:
    if re.search(_POSSIBLE_USE, file.settings.setup, re.IGNORECASE) or any(
        map(code.has_hole, code.example.steps)
    ):
        return True
    imports = file.imports(code)
    for statement in code.statements:
        names = [
            dotted(node, imports)
            for node in statement.nodes()
            if isinstance(node, ast.Name | ast.Attribute)
        ]
        if re.search(_POSSIBLE_USE, " ".join([_COMMENT.sub("", statement.text), *names]), re.I):
            return True
    return False
