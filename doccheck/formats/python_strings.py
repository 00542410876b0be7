"""Finds the strings of a Python file that may hold examples, and what each one documents."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

from doccheck.formats.base import DOC_WORD
from doccheck.formats.python_literals import PythonString
from doccheck.model import Docstring, SourceFile, Span
from doccheck.syntax.parsing import Definition, node_offset

# The names of functions that are handed text as data.
_READS_TEXT = re.compile(
    r"print|write|warn|^log|info|debug|error|exception|compile|exec|dedent|strip|format|parse"
    r"|param|assert|check|test|split|extract|lint|^run|^get",
    re.IGNORECASE,
)
_PROMPT_LINE = re.compile(r"^[^\S\n]*>>>", re.MULTILINE)
_DIRECTIVE_LINE = re.compile(r"\n[^\S\n]*(?:\.\. +code-block::|```+ *py)")
# The functions with which Python and well-known libraries attach a docstring.
_ATTACHING_CALLS = frozenset(
    {"property", "add_newdoc", "add_docstring", "add_docstr", "_add_docstr", "add_docstr_all"}
    | {"add_sample_code", "add_doc_and_signature", "add_start_docstrings", "add_end_docstrings"}
)
# A t-string, which Python has from 3.14 on, is written like an f-string.
_INTERPOLATED = (ast.JoinedStr, getattr(ast, "TemplateStr", ast.JoinedStr))


class _Context(NamedTuple):
    """What a string found at some point of the tree would be.

    Attributes:
        scope: The dotted name of the definition that it stands in.
        owner: What it would document.
        documents: Whether it is taken for documentation, if only by a guess.
        expected: Whether a docstring is expected there, so that a single line can be an example.
        attached: Whether the code shows that it becomes documentation. Only that is rewritten.
        is_data: Whether it is handed to a function that reads text.
        template: How it is filled in later: "{", "%", or "whole" if any part of it may change.
    """

    scope: str
    owner: str
    documents: bool = False
    expected: bool = False
    attached: bool = False
    in_function: bool = False
    in_decorator: bool = False
    is_data: bool = False
    template: str = ""

    def as_docstring(self, owner: str) -> _Context:
        return self._replace(owner=owner, documents=True, expected=True, attached=True)


def find_docstrings(source: SourceFile, tree: ast.Module, words: Sequence[str]) -> list[Docstring]:
    """The strings of a tree that hold one of these words, in file order."""
    return sorted(_Finder(source, tree, words).strings(), key=lambda found: found.runs[0][1])


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return _join(_dotted(node.value), node.attr)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value if re.fullmatch(r"[\w.]+", node.value) else ""
    return node.id if isinstance(node, ast.Name) else ""


def _called(node: ast.AST) -> str:
    return _dotted(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""


def _join(*names: str) -> str:
    return ".".join(name for name in names if name)


def _target(node: ast.AST | None) -> str:
    """The dotted name that a statement assigns to, if it is an assignment."""
    match node:
        case ast.Assign([ast.Subscript(target), *_]) | ast.Assign([target, *_]):
            return _dotted(target)
    return _dotted(node.target) if isinstance(node, ast.AnnAssign | ast.AugAssign) else ""


def _sets_doc(node: ast.AST) -> bool:
    return _target(node).endswith(("__doc__", "__test__"))


def _names_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {name.id for node in nodes for name in ast.walk(node) if isinstance(name, ast.Name)}


def _is_literal(node: ast.AST) -> bool:
    return isinstance(node, _INTERPOLATED) or (
        isinstance(node, ast.Constant) and isinstance(node.value, str)
    )


def _formatted(node: ast.AST) -> tuple[ast.expr, str] | None:
    """The template and its kind, if `node` fills one in."""
    match node:
        case ast.BinOp(template, ast.Mod()):
            return template, "%"
        case ast.Call(ast.Attribute(template, method)) if method.startswith("format"):
            return template, "{"
    return None


def _pieces(node: ast.AST, template: str) -> list[tuple[ast.AST, str]]:
    """The operands of a string expression in order, each with the formatting that it gets."""
    pieces, stack = [], [(node, template)]
    while stack:
        node, template = stack.pop()
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            stack += [(node.right, template), (node.left, template)]
        elif formatted := _formatted(node):
            stack.append(formatted)
            # A string among the values is no part of this one, and must still be found.
            values = (
                [node.right] if isinstance(node, ast.BinOp) else [*ast.iter_child_nodes(node)][1:]
            )
            pieces += [(value, "value") for value in values]
        elif isinstance(node, ast.Call) and node.args and _called(node) in ("dedent", "cleandoc"):
            stack.append((node.args[0], template))
        else:
            pieces.append((node, template))
    return pieces


def _is_text(pieces: list[tuple[ast.AST, str]]) -> bool:
    return any(_is_literal(piece) and kind != "value" for piece, kind in pieces)


def _is_named_for_docs(call: ast.AST) -> bool:
    """Whether a call is named like `add_docstr`. One such as `parse_docstring` is handed data."""
    name = _called(call)
    return bool(DOC_WORD.search(name) and not _READS_TEXT.search(name))


class _Finder:
    def __init__(self, source: SourceFile, tree: ast.Module, words: Sequence[str]) -> None:
        self._source, self._tree, self._words = source, tree, words
        marks = (
            mark.start() for word in words for mark in re.finditer(re.escape(word), source.text)
        )
        self._marked_lines = sorted(map(partial(bisect_right, source.line_starts), marks))

    def strings(self) -> Iterator[Docstring]:
        # Generated code can nest deeper than Python's call stack allows.
        stack: list[tuple[ast.AST, _Context]] = [(self._tree, _Context("", ""))]
        while stack:
            node, context = stack.pop()
            pieces = _pieces(node, context.template) if isinstance(node, ast.expr) else []
            if not _is_text(pieces):
                stack += self._children(node, context)
                continue
            yield from self._string([piece for piece in pieces if piece[1] != "value"], context)
            for piece, kind in pieces:
                if (kind == "value" or not _is_literal(piece)) and self._is_marked(piece):
                    stack.append((piece, context))

    def _is_marked(self, node: ast.AST) -> bool:
        """Whether one of the words stands on the node's lines. Passing over the rest is fast."""
        last = getattr(node, "end_lineno", None)
        if last is None:
            return not isinstance(node, ast.expr_context | ast.operator)
        decorators = getattr(node, "decorator_list", None)
        first = decorators[0].lineno if decorators else getattr(node, "lineno", last)
        return self._has_mark(first, last)

    def _is_signature_marked(self, node: ast.AST) -> bool:
        """Whether one of the words stands in a signature, whose node has no position of its own."""
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            return True
        return self._has_mark(node.lineno, node.body[0].lineno)

    def _has_mark(self, first: int, last: int) -> bool:
        at = bisect_left(self._marked_lines, first)
        return at < len(self._marked_lines) and self._marked_lines[at] <= last

    def _children(self, node: ast.AST, context: _Context) -> Iterator[tuple[ast.AST, _Context]]:
        if isinstance(node, Definition):
            name = _join(context.scope, node.name)
            for decorator in filter(self._is_marked, node.decorator_list):
                yield decorator, context._replace(owner=name, in_decorator=True)
            context = _Context(
                name, name, in_function=context.in_function or not isinstance(node, ast.ClassDef)
            )
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            context = self._assigned(node, context)
        elif isinstance(node, ast.Call):
            context = self._passed(node, context)
        elif (
            isinstance(node, ast.keyword)
            and node.arg in ("doc", "__doc__", "docstring", "docstr")
            and not context.is_data
        ):
            context = context._replace(
                documents=True, expected=True, attached=context.attached or node.arg == "__doc__"
            )
        elif isinstance(node, ast.Dict):
            for key, value in zip(node.keys, node.values, strict=True):
                if not self._is_marked(value):
                    continue
                name = _dotted(key) if key else ""
                if name == "__doc__":
                    yield value, context.as_docstring(context.owner)
                else:
                    yield value, context._replace(owner=_join(context.owner, name))
            return
        for previous, child in pairwise([None, *ast.iter_child_nodes(node)]):
            if not child or not self._is_marked(child):
                continue
            if isinstance(child, ast.arguments) and not self._is_signature_marked(node):
                continue
            if isinstance(child, ast.Expr) and _is_text(_pieces(child.value, "")):
                attribute = _target(previous).removeprefix("self.")
                scope = context.scope.removesuffix(".__init__") if attribute else context.scope
                yield child, context.as_docstring(_join(scope, attribute))
            elif child not in getattr(node, "decorator_list", ()):
                yield child, context

    def _assigned(self, node: ast.stmt, context: _Context) -> _Context:
        target = _target(node)
        holder, _, name = target.rpartition(".")
        if name == "__doc__":
            return context.as_docstring(_join(context.scope, holder))
        # How a variable is used takes a pass over the whole file, so only long texts get that.
        texts = (part.value for part in ast.walk(node) if isinstance(part, ast.Constant))
        is_long = any(isinstance(text, str) and ("\n" in text or ">>>" in text) for text in texts)
        named_so = bool(DOC_WORD.search(name)) and not context.in_function
        documents = named_so or (is_long and name in self._used_as_docs)
        template = self._templates.get(name, "") if is_long else ""
        attached = name == "__test__" or (
            documents and is_long and name in self._attached_variables
        )
        return context._replace(
            owner=_join(context.scope, target),
            documents=documents,
            expected=documents,
            attached=attached,
            template=template,
        )

    def _passed(self, call: ast.Call, context: _Context) -> _Context:
        called = _called(call)
        names = [name for name in map(_dotted, call.args[:2]) if name]
        if called == "replace" and context.documents:
            return context._replace(template="whole")
        # A string that passes through another call on its way is that call's data.
        context = context._replace(attached=self._attaches(call))
        documents = context.attached or _is_named_for_docs(call)
        if not documents and _READS_TEXT.search(called):
            return context._replace(is_data=True)
        if context.owner == context.scope and names:
            named_by_strings = isinstance(call.args[0], ast.Constant)
            context = context._replace(
                owner=_join(context.scope, *names[: 2 if named_by_strings else 1])
            )
        if documents:
            return context._replace(documents=True, expected=True)
        # Outside functions, a call with an object and a long text nearly always documents it.
        first = call.args[0] if call.args else None
        is_object = isinstance(first, ast.Name | ast.Attribute | ast.Subscript)
        has_object = context.in_decorator or is_object
        return context._replace(
            documents=context.documents or (has_object and not context.in_function)
        )

    def _attaches(self, node: ast.AST) -> bool:
        """Whether a node is an assignment or a call that is known to set a docstring."""
        if not isinstance(node, ast.Call):
            return _sets_doc(node)
        called = _called(node)
        if called in _ATTACHING_CALLS or "__doc__" in map(_dotted, node.args[:2]):
            return True
        return "__doc__" in self._source.text and called in self._attaching_functions

    @cached_property
    def _attaching_functions(self) -> set[str]:
        """The functions of this file that assign to a `__doc__`."""
        functions = (node for node in self._tree.body if isinstance(node, ast.FunctionDef))
        return {
            node.name
            for node in functions
            if any(_target(part).endswith("__doc__") for part in ast.walk(node))
        }

    @cached_property
    def _attached_variables(self) -> set[str]:
        return _names_in(filter(self._attaches, self._nodes))

    @cached_property
    def _used_as_docs(self) -> set[str]:
        """The variables that are given to `__doc__` or to a call such as `add_docstr`."""
        return _names_in(
            node for node in self._nodes if _sets_doc(node) or _is_named_for_docs(node)
        )

    @cached_property
    def _templates(self) -> dict[str, str]:
        """The variables that are filled in somewhere, and how."""
        uses = filter(None, map(_formatted, self._nodes))
        return {
            _dotted(template).rpartition(".")[2]: kind
            for template, kind in uses
            if _dotted(template)
        }

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        """The assignments, calls and operations of the whole file."""
        kinds = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Call, ast.BinOp)
        return [node for node in ast.walk(self._tree) if isinstance(node, kinds)]

    def _span(self, node: Any) -> Span:
        start = node_offset(self._source, node.lineno, node.col_offset)
        return Span(start, node_offset(self._source, node.end_lineno, node.end_col_offset))

    def _string(self, pieces: list[tuple[ast.AST, str]], context: _Context) -> Iterator[Docstring]:
        builder = PythonString(self._source)
        for piece, template in pieces:
            if _is_literal(piece):
                builder.add_literals(self._span(piece), "" if template == "whole" else template)
            else:
                builder.add_hole(self._span(piece))
        docstring = builder.build(
            context.owner, is_documentation=context.documents, is_certain=context.attached
        )
        if context.template == "whole":
            docstring = replace(docstring, holes=(Span(0, len(docstring.text)),))
        if context.expected or (context.documents and _DIRECTIVE_LINE.search(docstring.text)):
            wanted = any(word in docstring.text for word in self._words)
        else:
            # Elsewhere a single line, such as a banner or a prompt to print, is no example.
            wanted = "\n" in docstring.text.strip() and bool(_PROMPT_LINE.search(docstring.text))
        if wanted:
            yield docstring
