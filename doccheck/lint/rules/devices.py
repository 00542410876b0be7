"""Examples whose code and requirements disagree about a GPU."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from doccheck.fix.scope import Scope, only_imports
from doccheck.formats.edits import line_above
from doccheck.frameworks import ALL, FRAMEWORKS, any_of
from doccheck.lint.file import CheckedFile, ExampleCode, Statement
from doccheck.lint.rule import rule
from doccheck.model import Directive, Edit, Finding, Step
from doccheck.syntax.parsing import dotted, identifiers_in, keywords, names_in, strings_in

# This matches anything that could be a use of a device, which is more than what proves one.
_POSSIBLE_USE = any_of(
    [
        r"cuda|gpu|xpu|\bmps\b|nccl|cudnn|device *= *\d",
        *(framework.device_calls.implicit for framework in ALL),
    ]
)
_COMMENT = re.compile(r"(?:^|\s)#.*")
_DEVICE_MODULE = re.compile(r"module:.*(?:cuda|cupy|triton|nvidia|apex)")
_CALLS = [framework.device_calls for framework in ALL]
_NEEDING = {pattern: device for calls in _CALLS for pattern, device in calls.needing.items()}
_NUMBER_THEIR_GPUS = [package for calls in _CALLS for package in calls.numbering]
# The frameworks that are told which device to use, and those that always use a GPU.
_TAKE_DEVICES = [framework.name for framework in ALL if framework.device_calls.taking_name]
_ALWAYS_ON_GPU = tuple(name for name in FRAMEWORKS if re.fullmatch(any_of(_NEEDING), name))
_DEVICE_KEYWORDS = ("device", "map_location", "place", "backend", "platform")

# The text of an example that uses a device holds one of these, or gives a device's number.
_HINTS = ("cuda", "CUDAP", "gpu", "xpu", "XPUP", "mps", "nccl", "device_map", *_ALWAYS_ON_GPU)
# These are left for `re` to compile on first use, since most files never need them.
_DEVICE_NAME = r"(cuda|gpu|xpu|mps)(?::\d*)?"
_HARMLESS = any_of(calls.harmless for calls in _CALLS)
_TAKES_DEVICE = any_of([r".*\.to(?:_empty)?", *(calls.taking_name for calls in _CALLS)])
_NAMES_DEVICE = any_of(calls.naming for calls in _CALLS)
_COUNTS_DEVICES = "available|device_count|compiled_with"
_TESTS_FOR_DEVICE = rf"(?i){_COUNTS_DEVICES}|is_built|cuda|gpu|xpu|mps|accel|backend"
_HOLDS_SETTINGS = (
    r"dict|partial|format|update|GradScaler|\w*(?:Config|Options|Args|Arguments|Namespace|Spec)"
)
_STOPS = r"(?:.*\.)?(?:exit|quit|skip|importorskip)"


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
    may_import_gpu_library = file.mentions(_ALWAYS_ON_GPU)
    for code in file.examples:
        # These quick tests spare most examples the real work.
        has_hint = code.mentions(_HINTS) or re.search(r"device *= *\d", code.text)
        if not (has_hint or (may_import_gpu_library and _reads_gpu_library(code, file))):
            continue
        uses = _DeviceUses(code, file.imports(code))
        for statement in code.statements:
            if not _is_declared(statement.step) and (use := uses.first_in(statement)):
                node, device = use
                directive = f"# doctest: +REQUIRES(env:{device})"
                needed = "a GPU" if device == "GPU" else device
                message = f"this needs {needed}, but the example does not require one"
                help = f"add `>>> {directive}`, or test whether the device is there"
                edits = line_above(code.docstring, statement.step, directive)
                yield Finding(code.span(statement, node), message, help).fixed_by(edits, safe=False)
                break


def _is_declared(step: Step) -> bool:
    """A project's own variable or flag, such as DISTRIBUTED, may stand for a machine with GPUs."""
    named = any(
        name.startswith(("env:", "-")) or _DEVICE_MODULE.match(name) for name in step.requires
    )
    return named or step.skip is not None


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
            help = "select the device, or drop the requirement"
            finding = Finding(code.docstring.span(*directive.span), message, help)
            scope = file.scope(code)
            needs = {finding: _selection(code, step, scope.framework, device)}
            yield from file.fixed_together("unused-device", needs, partial(_add_call, code, scope))


def _add_call(
    code: ExampleCode, scope: Scope, needs: list[tuple[Step, str, str]]
) -> Iterator[Edit]:
    return code.add(scope.call_for(*needs[0], is_early=False))


def _required_devices(
    code: ExampleCode, file: CheckedFile
) -> Iterator[tuple[Step, Directive, str]]:
    for step, directive in code.directives:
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
    texts, imports = [file.settings.setup], file.imports(code)
    for statement in code.statements:
        named = (node for node in statement.nodes() if isinstance(node, ast.Name | ast.Attribute))
        texts += [_COMMENT.sub("", statement.text), *(dotted(node, imports) for node in named)]
    is_unknown = any(map(code.has_hole, code.example.steps))
    return is_unknown or bool(re.search(_POSSIBLE_USE, " ".join(texts), re.IGNORECASE))


def _reads_gpu_library(code: ExampleCode, file: CheckedFile) -> bool:
    """Whether an example uses a name that was imported from a library which always uses a GPU."""
    imports = file.imports(code)
    names = (name for statement in code.statements for name in statement.snippet.reads)
    return any(imports.get(name, "").startswith(_ALWAYS_ON_GPU) for name in names)


class _DeviceUses:
    """Goes through the statements of one example in order, noting what its variables hold."""

    def __init__(self, code: ExampleCode, imports: Mapping[str, str]) -> None:
        self._imports = imports
        self._read = {name for statement in code.statements for name in statement.snippet.reads}
        self._variables = code.variables
        libraries = (*_TAKE_DEVICES, *_NUMBER_THEIR_GPUS)
        self._has_framework = code.mentions(libraries) or any(name in imports for name in libraries)
        self._devices: dict[str, str | None] = {}  # The device that each variable names.
        self._tests: set[str] = set()  # Those that say whether there is one.
        self._is_ensured = False  # Whether the example has ended by now if there is none.

    def first_in(self, statement: Statement) -> tuple[ast.expr | ast.stmt, str] | None:
        """The first node that needs a device and that nothing guards, with that device."""
        uses = [use for node in statement.snippet.body for use in self._uses(node)]
        return uses[0] if uses and not statement.expects("Traceback") else None

    def _uses(self, top: ast.stmt) -> Iterator[tuple[ast.expr | ast.stmt, str]]:
        is_unused = isinstance(top, ast.FunctionDef | ast.ClassDef) and top.name not in self._read
        stack: list[ast.AST] = [] if is_unused else [top]
        while stack and not self._is_ensured:
            node = stack.pop()
            if self._is_guard(node):
                self._devices |= dict.fromkeys(names_in(node, ast.Store))
                self._is_ensured = _stops(node)
                continue
            if isinstance(node, ast.Assign):
                self._remember(node)
            if isinstance(node, ast.expr | ast.stmt) and (device := self._needed_by(node)):
                yield node, device
            stack += reversed([*ast.iter_child_nodes(node)])

    def _is_guard(self, node: ast.AST) -> bool:
        """Whether what it holds runs only where there is a device, or may fail."""
        match node:
            case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.Assert(test):
                return self._is_test(test)
            case ast.BoolOp(_, [test, *_]):
                return self._is_test(test)
            case ast.For(_, items) | ast.ListComp(_, [ast.comprehension(_, items), *_]):
                return "device_count" in _words(items)
            case ast.With(contexts):
                words = " ".join(map(_words, contexts))
                return bool(re.search("FakeTensorMode|suppress|raises", words))
        return isinstance(node, ast.Try) and bool(node.handlers)

    def _is_test(self, node: ast.expr) -> bool:
        words = _words(node)
        return bool(re.search(_TESTS_FOR_DEVICE, words) or self._tests & set(words.split()))

    def _remember(self, node: ast.Assign) -> None:
        device = self._device_in(node.value)
        for name in (target.id for target in node.targets if isinstance(target, ast.Name)):
            self._devices[name] = device
            if not device and re.search(_COUNTS_DEVICES, _words(node.value)):
                self._tests.add(name)

    def _device_in(self, node: ast.expr) -> str | None:
        """The device that an expression names. It is only needed once a framework is given it."""
        match node:
            case ast.Call(called, [name, *_]):
                is_wrapper = re.fullmatch(_NAMES_DEVICE, dotted(called, self._imports))
                return self._device_in(name) if is_wrapper else None
            case ast.Name(variable):
                return self._devices.get(variable)
            case ast.BinOp(ast.Constant() as start) | ast.JoinedStr([start, *_]):
                return self._device_in(start)
            case ast.Constant(str(text)):
                named = re.fullmatch(_DEVICE_NAME, text.removesuffix("%d"))
                return _requirement(named[1]) if named else None
        return None

    def _first_device(self, nodes: Iterable[ast.expr]) -> str | None:
        return next(filter(None, map(self._device_in, nodes)), None)

    def _needed_by(self, node: ast.expr | ast.stmt) -> str | None:
        if isinstance(node, ast.With):
            contexts = [item.context_expr for item in node.items]
            return self._first_device(call for call in contexts if isinstance(call, ast.Call))
        if not isinstance(node, ast.Call):
            return None
        name = dotted(node.func, self._imports)
        package, last = name.partition(".")[0], name.rpartition(".")[2]
        if re.fullmatch(_HARMLESS, name):
            return None
        for pattern, device in _NEEDING.items():
            if re.fullmatch(pattern, name):
                return device
        if last in ("cuda", "xpu") and "." in name and package not in _TAKE_DEVICES:
            return _requirement(last)
        if last == "init_process_group" and "nccl" in strings_in(node):
            return "GPU"
        return self._given_to(node, name)

    def _given_to(self, call: ast.Call, name: str) -> str | None:
        """The device among a call's arguments, unless it is there only as a setting."""
        package, last = name.partition(".")[0], name.rpartition(".")[2]
        given = keywords(call)
        values = call.args[:2] if re.fullmatch(_TAKES_DEVICE, name) else []
        is_setting = package in self._variables or re.fullmatch(_HOLDS_SETTINGS, last)
        if package in _TAKE_DEVICES or not is_setting:
            # A `device_map` is one device or a table of them.
            device_map = given.get("device_map", ast.Dict([], []))
            mapped = device_map.values if isinstance(device_map, ast.Dict) else [device_map]
            takes_number = package in _NUMBER_THEIR_GPUS or name == "pipeline"
            if any(map(_is_gpu_number, [*mapped, given.get("device") if takes_number else None])):
                return "GPU"
            values += mapped
        # Away from a framework, `device="cuda"` may be no more than a setting.
        if (self._has_framework and not is_setting) or last.startswith(("to", "new_")):
            values += [given[keyword] for keyword in _DEVICE_KEYWORDS if keyword in given]
        return self._first_device(values)


def _requirement(name: str) -> str:
    return "GPU" if name == "cuda" else name.upper()


def _is_gpu_number(node: ast.expr | None) -> bool:
    """-1, which stands for the CPU, is an operation and not a constant."""
    return isinstance(node, ast.Constant) and type(node.value) is int


def _words(node: ast.AST) -> str:
    return " ".join([*identifiers_in(node), *strings_in(node)])


def _stops(node: ast.AST) -> bool:
    """Whether a test ends the example where it does not hold."""
    match node:
        case ast.Assert() | ast.If(_, [*_, ast.Raise() | ast.Return()]):
            return True
        case ast.If(_, [*_, ast.Expr(ast.Call(called))]):
            return bool(re.fullmatch(_STOPS, dotted(called)))
    return False
