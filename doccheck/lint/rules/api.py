"""Examples that are missing, or no longer fit the code that they document."""

import ast
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from doccheck.lint.file import CheckedFile, ExampleCode
from doccheck.lint.namespace import ANY, declared_exports
from doccheck.lint.rule import rule
from doccheck.model import Finding, Span
from doccheck.syntax.parsing import (
    Definition,
    dotted,
    identifiers_in,
    last_name,
    module_level,
    node_offset,
)

_LEAST_LIKENESS = 0.75
_NOT_API = re.compile(r"_(?!_init__$).*|tests?|test_.*|.*_test|conftest|setup")
# The decorators of what is never called by its name, and of what else needs no example.
_PROPERTY = r"\w*property|setter"
_NEEDS_NO_EXAMPLE = rf"{_PROPERTY}|deleter|overload|override|abstractmethod|deprecated"


@rule(
    bad='''
    | def total(prices, *, tax=0):
    |     """The sum to pay.
    |
    |     Example:
    |         >>> total([2, 3], vat=0.2)  # doctest: +REQUIRES(env:TILL==open)
    |     """
    ''',
    good='''
    | def total(prices, *, tax=0):
    |     """The sum to pay.
    |
    |     Example:
    |         >>> total([2, 3], tax=0.2)  # doctest: +REQUIRES(env:TILL==open)
    |     """
    ''',
    needs_run=True,
)
def unknown_api(file: CheckedFile) -> Iterable[Finding]:
    """A statement that did not run uses a name or an argument that does not exist.

    `doccheck check` reports this and `lint` never does. It looks up the imports, attributes and
    calls of every statement that did not run, for whatever reason, in the examples' interpreter and
    without executing them. For that it imports the checked project's own packages. Of any other
    package it sees only what is loaded already. It follows `x = Class()`.

    It is silent where it cannot know: in a namespace that makes up its names, behind a decorator or
    a metaclass that takes other arguments, for a name that only some builds define, where an error
    is expected or caught, and where a required module or platform is missing.
    """
    return ()


@rule(
    bad='''
    | def fft2(x):
    |     """In two dimensions."""
    |
    | def fft3(x):
    |     """In three dimensions.
    |
    |     Example:
    |         >>> fft2([1])
    |     """
    ''',
    good='''
    | def fft2(x):
    |     """In two dimensions."""
    |
    | def fft3(x):
    |     """In three dimensions.
    |
    |     Example:
    |         >>> fft3([1])
    |     """
    ''',
    default=False,
)
def wrong_subject(file: CheckedFile) -> Iterator[Finding]:
    """An example never uses what it documents, but calls a sibling with a similar name.

    That is what an example looks like that was copied and not adapted. Siblings are defined in the
    same module or class. A sibling that is built on the documented object does not count, and
    neither do private names and properties.
    """
    scopes = {"": {node.name: node for node in _public(module_level(file.tree), _PROPERTY)}}
    for name, node in list(scopes[""].items()):
        if isinstance(node, ast.ClassDef):
            scopes[name] = {method.name: method for method in _public(node.body, _PROPERTY)}
    for parsed, examples in file.docstrings.items():
        scope, _, subject = parsed.docstring.name.rpartition(".")
        siblings = scopes.get(scope, {})
        # Code below a line without a prompt is read as output, but it still shows the intent.
        texts = (step.source + "\n" + step.want for code in examples for step in code.example.steps)
        if subject not in siblings or subject in re.findall(r"\w+", "\n".join(texts)):
            continue
        calls = _calls(examples)
        for name in get_close_matches(subject, calls.keys() & siblings, cutoff=_LEAST_LIKENESS):
            if subject not in identifiers_in(siblings[name]):
                message = f"the example of `{subject}` never uses it, but calls `{name}`"
                yield Finding(calls[name], message)
                break


def _public(nodes: Iterable[ast.AST], exempt: str) -> Iterator[Definition]:
    """The public functions and classes among these nodes, unless a decorator matches `exempt`."""
    for node in nodes:
        if isinstance(node, Definition) and not node.name.startswith("_"):
            decorators = (last_name(getattr(item, "func", item)) for item in node.decorator_list)
            if not any(re.fullmatch(exempt, name) for name in decorators):
                yield node


def _calls(examples: list[ExampleCode]) -> dict[str, Span]:
    """Where each name is first called. What an example defines itself does not count."""
    calls: dict[str, Span] = {}
    for code in examples:
        for statement in code.statements:
            for node in statement.nodes():
                if isinstance(node, ast.Call) and dotted(node.func) not in code.variables:
                    calls.setdefault(last_name(node.func), code.span(statement, node.func))
    return calls


@rule(
    bad='''
    | def double(number):
    |     """Twice the number."""
    |     return 2 * number
    ''',
    good='''
    | def double(number):
    |     """Twice the number.
    |
    |     Example:
    |         >>> double(21)
    |         42
    |     """
    |     return 2 * number
    ''',
    default=False,
)
def missing_example(file: CheckedFile) -> Iterator[Finding]:
    """A public function, class or method has no example.

    Public means listed in `__all__` or, without one, named without a leading underscore in a module
    that is neither private nor a test. An example in the docstring of a class, or of its
    `__init__`, covers its methods. Properties, overloads, overrides and abstract or deprecated
    functions need none.
    """
    if any(map(_NOT_API.fullmatch, file.parsed.module.name.split("."))):
        return
    exports = declared_exports(file.tree)
    shown = {
        parsed.docstring.name
        for parsed in file.docstrings
        if parsed.examples or file.promptless[parsed]
    }
    for node in _public(module_level(file.tree), _NEEDS_NO_EXAMPLE):
        is_exported = exports is None or ANY in exports or node.name in exports
        if not is_exported or {node.name, f"{node.name}.__init__", f"{node.name}.__new__"} & shown:
            continue
        body = node.body if isinstance(node, ast.ClassDef) else []
        methods = {
            f"{node.name}.{method.name}": method for method in _public(body, _NEEDS_NO_EXAMPLE)
        }
        # A class that shows none of its methods is reported once, as a whole.
        lacking = methods if methods.keys() & shown else {node.name: node}
        yield from (_finding(file, name, lacking[name]) for name in lacking if name not in shown)


def _finding(file: CheckedFile, name: str, node: Definition) -> Finding:
    line = node_offset(file.source, node.lineno, node.col_offset)
    keyword = re.compile(r"(?:def|class)[\s\\]+").search(file.source.text, line)
    start = keyword.end() if keyword else line
    span, help = Span(start, start + len(node.name)), "add an `Example:` section to its docstring"
    return Finding(span, f"`{name}` has no example", help, owner=name)
