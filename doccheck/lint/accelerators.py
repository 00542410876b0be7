"""Recognises code that cannot work without a GPU or a similar device."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from doccheck.frameworks import ALL, any_of
from doccheck.lint.code import ExampleCode, Statement, strings_in
from doccheck.syntax.names import dotted

_DEVICE_NAME = re.compile(r"(cuda|gpu|xpu|mps)(?::\d*)?")
_AVAILABILITY = re.compile(
    r"available|device_count|compiled_with|is_built|cuda|gpu|xpu|mps|accel|backend", re.IGNORECASE
)
_DEVICE_KEYWORDS = ("device", "map_location", "place", "backend", "platform")
_CALLS = [framework.device_calls for framework in ALL]
_NEEDING = {pattern: device for calls in _CALLS for pattern, device in calls.needing.items()}
_HARMLESS = re.compile(any_of(calls.harmless for calls in _CALLS))
_TAKES_DEVICE = re.compile(any_of([r".*\.to(?:_empty)?", *(calls.taking_name for calls in _CALLS)]))
_NAMES_DEVICE = re.compile(any_of(calls.naming for calls in _CALLS))
_FRAMEWORKS = [framework.name for framework in ALL if framework.device_calls.taking_name]
_NUMBER_THEIR_GPUS = [package for calls in _CALLS for package in calls.numbering]
_HOLDS_SETTINGS = re.compile(
    r"dict|partial|format|update|GradScaler|\w*(?:Config|Options|Args|Arguments|Namespace|Spec)"
)
_STOPS = re.compile(r"(?:.*\.)?(?:exit|quit|skip|importorskip)")


class Use(NamedTuple):
    node: ast.expr | ast.stmt
    device: str


class DeviceUses:
    """Goes through the statements of one example in order, remembering what its variables hold."""

    def __init__(self, code: ExampleCode, imports: Mapping[str, str]) -> None:
        self._imports = imports
        self._read = {name for statement in code.statements for name in statement.snippet.reads}
        self._own = code.bound_names - code.imports.keys()
        libraries = (*_FRAMEWORKS, *_NUMBER_THEIR_GPUS)
        self._has_framework = code.mentions(libraries) or any(name in imports for name in libraries)
        self._devices: dict[str, str] = {}
        self._tests: set[str] = set()
        self._is_ensured = False

    def first_in(self, statement: Statement) -> Use | None:
        """The first use that nothing guards."""
        uses = [use for node in statement.snippet.body for use in self._uses(node)]
        return uses[0] if uses and not statement.expects("Traceback") else None

    def _uses(self, top: ast.stmt) -> Iterator[Use]:
        stack: list[ast.AST] = [top]
        while stack and not self._is_ensured:
            node = stack.pop()
            if self._is_guard(node):
                stored = (part for part in ast.walk(node) if isinstance(part, ast.Name))
                for name in (part.id for part in stored if isinstance(part.ctx, ast.Store)):
                    self._devices.pop(name, None)
                self._is_ensured = _stops(node)
                continue
            if (
                node is top
                and isinstance(node, ast.FunctionDef | ast.ClassDef)
                and node.name not in self._read
            ):
                continue
            if isinstance(node, ast.Assign):
                self._remember(node)
            if isinstance(node, ast.expr | ast.stmt) and (device := self._needed_by(node)):
                yield Use(node, device)
            stack += reversed([*ast.iter_child_nodes(node)])

    def _is_guard(self, node: ast.AST) -> bool:
        if isinstance(node, ast.If | ast.IfExp | ast.While | ast.Assert):
            return self._is_test(node.test)
        if isinstance(node, ast.For | ast.ListComp):
            return "device_count" in _words(
                node.iter if isinstance(node, ast.For) else node.generators[0].iter
            )
        if isinstance(node, ast.BoolOp):
            return self._is_test(node.values[0])
        if isinstance(node, ast.With):
            return any(
                re.search("FakeTensorMode|suppress|raises", _words(item)) for item in node.items
            )
        return isinstance(node, ast.Try) and bool(node.handlers)

    def _is_test(self, node: ast.expr) -> bool:
        words = _words(node)
        return bool(_AVAILABILITY.search(words)) or not self._tests.isdisjoint(words.split())

    def _remember(self, node: ast.Assign) -> None:
        device = self._device_in(node.value)
        for name in (target.id for target in node.targets if isinstance(target, ast.Name)):
            self._devices.pop(name, None)
            if device:
                self._devices[name] = device
            elif re.search("available|device_count|compiled_with", _words(node.value)):
                self._tests.add(name)

    def _device_in(self, node: ast.expr) -> str | None:
        """The device that an expression names. Naming one needs none; handing the name to a framework does."""
        if (
            isinstance(node, ast.Call)
            and node.args
            and _NAMES_DEVICE.fullmatch(dotted(node.func, self._imports))
        ):
            node = node.args[0]
        if isinstance(node, ast.Name):
            return self._devices.get(node.id)
        if isinstance(node, ast.BinOp):
            node = node.left
        elif isinstance(node, ast.JoinedStr) and node.values:
            node = node.values[0]
        text = (
            node.value.removesuffix("%d")
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
            else ""
        )
        named = _DEVICE_NAME.fullmatch(text)
        return _requirement(named[1]) if named else None

    def _needed_by(self, node: ast.expr | ast.stmt) -> str | None:
        if isinstance(node, ast.With):
            contexts = (
                item.context_expr for item in node.items if isinstance(item.context_expr, ast.Call)
            )
            return next(filter(None, map(self._device_in, contexts)), None)
        if not isinstance(node, ast.Call):
            return None
        name = dotted(node.func, self._imports)
        package, last = name.partition(".")[0], name.rpartition(".")[2]
        if _HARMLESS.fullmatch(name):
            return None
        for pattern, device in _NEEDING.items():
            if re.fullmatch(pattern, name):
                return device
        if last in ("cuda", "xpu") and "." in name and package not in _FRAMEWORKS:
            return _requirement(last)
        if last == "init_process_group" and "nccl" in strings_in(node):
            return "GPU"
        values = node.args[:2] if _TAKES_DEVICE.fullmatch(name) else []
        is_setting = package in self._own or _HOLDS_SETTINGS.fullmatch(last)
        if package in _FRAMEWORKS or not is_setting:
            takes_number = package in _NUMBER_THEIR_GPUS or name == "pipeline"
            if takes_number and any(
                one.arg == "device" and _is_gpu_number(one.value) for one in node.keywords
            ):
                return "GPU"
            if mapped := next(filter(None, map(self._mapped_to, node.keywords)), None):
                return mapped
        # Away from a framework, `device="cuda"` may be no more than a setting.
        is_foreign = self._has_framework and not is_setting
        if is_foreign or last.startswith(("to", "new_")):
            values += [
                keyword.value for keyword in node.keywords if keyword.arg in _DEVICE_KEYWORDS
            ]
        return next(filter(None, map(self._device_in, values)), None)

    def _mapped_to(self, keyword: ast.keyword) -> str | None:
        """The device in a `device_map`, which is one device or a table of them. "auto" makes do with what there is."""
        if keyword.arg != "device_map":
            return None
        values = keyword.value.values if isinstance(keyword.value, ast.Dict) else [keyword.value]
        return next(
            filter(
                None, ("GPU" if _is_gpu_number(one) else self._device_in(one) for one in values)
            ),
            None,
        )


def _requirement(name: str) -> str:
    return "GPU" if name == "cuda" else name.upper()


def _is_gpu_number(node: ast.expr) -> bool:
    """-1, which stands for the CPU, is an operation and not a constant."""
    return isinstance(node, ast.Constant) and type(node.value) is int


def _words(node: ast.AST) -> str:
    names = [getattr(part, "id", None) or getattr(part, "attr", "") for part in ast.walk(node)]
    return " ".join([*names, *strings_in(node)])


def _stops(node: ast.AST) -> bool:
    """Whether a test ends the example where it does not hold."""
    if not isinstance(node, ast.If):
        return isinstance(node, ast.Assert)
    last = node.body[-1]
    called = (
        dotted(last.value.func)
        if isinstance(last, ast.Expr) and isinstance(last.value, ast.Call)
        else ""
    )
    return isinstance(last, ast.Raise | ast.Return) or bool(_STOPS.fullmatch(called))
