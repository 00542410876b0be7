"""Examples whose code and requirements disagree about a GPU."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from doccheck.codemods.scope import only_imports
from doccheck.formats.edits import insert_text
from doccheck.frameworks import FRAMEWORKS
from doccheck.lint.code import ExampleCode
from doccheck.lint.file import CheckedFile
from doccheck.lint.repairs import Repairs
from doccheck.lint.rule import rule
from doccheck.model import Edit, Finding, Step
from doccheck.syntax.names import dotted

# The text of an example that uses a device holds one of these.
_HINTS = ("cuda", "CUDAP", "gpu", "xpu", "XPUP", "mps", "cupy", "nccl", "device_map")
_DEVICE_NUMBER = re.compile(r"device *= *\d")
# This matches anything that could be a use of a device, which is more than what proves one.
_POSSIBLE_USE = re.compile(
    r"cuda|gpu|xpu|\bmps\b|cupy|nccl|triton|cudnn|accelerat|pin_memory|init_parallel_env|fleet\.init|jax|device *= *\d"
    r"|device_map",
    re.IGNORECASE,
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

    It fails on every machine that has none. The rule knows how torch, Paddle, CuPy and JAX put work on a GPU, an XPU or
    MPS, also through a variable such as `device = "cuda"`. Code is fine behind an availability test, in a `try`, in a
    function that is never called, under a SKIP, or under a REQUIRES that names a variable or flag.

    The fix adds the requirement above the first use. It is unsafe because the rest then no longer runs on a CPU.
    """
    has_cupy = file.mentions(["cupy"])
    for code in file.examples:
        if not (code.mentions(_HINTS) or _DEVICE_NUMBER.search(code.text)) and not (
            has_cupy and _names_cupy(file, code)
        ):
            continue
        from doccheck.lint.accelerators import DeviceUses  # Most files never need its tables.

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


def _names_cupy(file: CheckedFile, code: ExampleCode) -> bool:
    """Whether it uses a name under which its module or the setup imports CuPy."""
    imports = file.imports(code)
    return any(
        imports.get(name, "").startswith("cupy")
        for found in code.statements
        for name in found.snippet.reads
    )


def _is_declared(step: Step) -> bool:
    """A project's own variable or flag, such as DISTRIBUTED, may well stand for a machine with GPUs."""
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

    It is skipped on a CPU for no gain, or it runs on the CPU of a GPU machine and shows nothing about the GPU. The rule
    is off by default, because a library may choose the device inside the functions that the example calls.

    The fix makes it the default device of torch or Paddle, from the requirement on.
    """
    for code in file.examples:
        written = (
            (step, directive) for step in code.example.steps for directive in step.directives
        )
        for step, directive in written:
            wants = directive.name == "REQUIRES" and directive.enable and not code.has_hole(step)
            devices = (
                list(filter(None, map(file.settings.device_of, directive.arguments)))
                if wants
                else []
            )
            if devices and _may_select_device(file, code):
                break
            if devices:
                message = f"the example requires {devices[0]}, but never selects it"
                help, repairs = "select the device, or drop the requirement", Repairs(file, code)
                finding = Finding(code.docstring.span(*directive.span), message, help)
                need = _selection(code, step, repairs.scope.framework, devices[0])
                yield from repairs.attach("unused-device", [(finding, need)], repairs.add_calls)
                break


def _selection(
    code: ExampleCode, step: Step, framework: str | None, device: str
) -> tuple[Step, str, str] | None:
    """The first statement under a requirement, and the call that selects the device for it."""
    calls = FRAMEWORKS[framework].device_calls if framework else None
    if step.has_code or not calls or device not in calls.names:
        return None  # A requirement at the end of a statement would not cover the call.
    below = (
        one.step
        for one in code.statements
        if one.step.line > step.line and not only_imports(one.step)
    )
    user = next((one for one in below if set(step.requires) <= set(one.requires)), None)
    return (user, calls.set_default, f"{{}}('{calls.names[device]}')") if user else None


def _may_select_device(file: CheckedFile, code: ExampleCode) -> bool:
    if _POSSIBLE_USE.search(file.settings.setup) or any(map(code.has_hole, code.example.steps)):
        return True
    imports = file.imports(code)
    for statement in code.statements:
        names = [
            dotted(node, imports)
            for node in statement.nodes()
            if isinstance(node, ast.Name | ast.Attribute)
        ]
        if _POSSIBLE_USE.search(" ".join([_COMMENT.sub("", statement.text), *names])):
            return True
    return False
