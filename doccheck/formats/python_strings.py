"""Finds the strings of a Python file that may hold examples, and what each one documents.

They are decoded from the text of the file, because the syntax tree has no places within a string.
"""

from __future__ import annotations

import ast
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from doccheck.formats.base import StringBuilder
from doccheck.formats.program import DOC_WORD
from doccheck.model import Docstring, Literal, SourceFile, Span
from doccheck.syntax.parsing import (
    Definition,
    dotted,
    is_python,
    last_name,
    names_in,
    node_offset,
    strings_in,
)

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

# The opening of a literal, behind any white space and comments.
_OPENING = re.compile(r"""(?:[\s\\]|#[^\r\n]*(?=[\r\n]))*([A-Za-z]{0,2})('''|\"\"\"|'|")""")
_ESCAPE = (
    r"""\\(?:\r\n?|[\n\\'"abfnrtv]|[0-7]{1,3}"""
    r"|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|N\{[^}]*\})"
)
# In a raw string the backslash stays, but still keeps a quote or another backslash from counting.
_RAW_ESCAPE = r"""\\[\\'"]"""
# The characters that each kind of template doubles, and how it writes a placeholder.
TEMPLATE_MARKS = {"": "", "{": "{}", "%": "%"}
_FIELDS = {
    "{": r"\{[^{}'\"]*(?:\{[^{}]*\}[^{}'\"]*)*\}",
    "%": r"%(?:\([^)]*\))?[-#0 +]*(?:\d+|\*)?(?:\.(?:\d+|\*))?[a-zA-Z]",
}
_SPELLINGS = {"\r": "\n", "\r\n": "\n", "\\\r": "", "\\\r\n": "", "{{": "{", "}}": "}", "%%": "%"}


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


def _dotted(node: ast.AST | None) -> str:
    """The dotted name that a node spells, in code or as a string. Empty if it spells none."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value if re.fullmatch(r"[\w.]+", node.value) else ""
    return dotted(node).lstrip(".") if node else ""


def _called(node: ast.AST) -> str:
    return last_name(node.func) if isinstance(node, ast.Call) else ""


def _join(*names: str) -> str:
    return ".".join(name for name in names if name)


def _target(node: ast.AST | None) -> str:
    """The dotted name that a statement assigns to, if it is an assignment."""
    match node:
        case (
            ast.Assign([ast.Subscript(target) | target, *_])
            | ast.AnnAssign(target)
            | ast.AugAssign(target)
        ):
            return _dotted(target)
    return ""


def _sets_doc(node: ast.AST) -> bool:
    return _target(node).endswith(("__doc__", "__test__"))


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


def _operands(node: ast.AST, template: str) -> tuple[list[tuple[ast.AST, str]], list[ast.AST]]:
    """The pieces of a string expression in order, each with the formatting that it gets.

    Also gives the values that are filled in, which are no part of it.
    """
    pieces, values, stack = [], list[ast.AST](), [(node, template)]
    while stack:
        node, template = stack.pop()
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            stack += [(node.right, template), (node.left, template)]
        elif formatted := _formatted(node):
            stack.append(formatted)
            values += [*ast.iter_child_nodes(node)][1:]
        elif isinstance(node, ast.Call) and node.args and _called(node) in ("dedent", "cleandoc"):
            stack.append((node.args[0], template))
        else:
            pieces.append((node, template))
    return pieces, values


def _is_text(node: ast.AST) -> bool:
    """Whether a node is a string literal, or is put together from at least one."""
    return any(_is_literal(piece) for piece, _ in _operands(node, "")[0])


def _is_named_for_docs(call: ast.AST) -> bool:
    """Whether a call is named like `add_docstr`. One such as `parse_docstring` is handed data."""
    name = _called(call)
    return bool(DOC_WORD.search(name) and not _READS_TEXT.search(name))


class _Finder:
    def __init__(self, source: SourceFile, tree: ast.Module, words: Sequence[str]) -> None:
        self._source, self._tree, self._words = source, tree, words
        marks = (mark for word in words for mark in re.finditer(re.escape(word), source.text))
        self._marked_lines = sorted(
            [bisect_right(source.line_starts, mark.start()) for mark in marks]
        )

    def strings(self) -> Iterator[Docstring]:
        # Generated code can nest deeper than Python's call stack allows.
        stack: list[tuple[ast.AST, _Context]] = [(self._tree, _Context("", ""))]
        while stack:
            node, context = stack.pop()
            if not (isinstance(node, ast.expr) and _is_text(node)):
                stack += self._children(node, context)
                continue
            pieces, values = _operands(node, context.template)
            docstring = self._decoded(pieces, context)
            if self._may_hold_examples(docstring.text, context):
                yield docstring
            # Other strings may stand in what is added to this one or filled into it.
            values += [piece for piece, _ in pieces if not _is_literal(piece)]
            stack += [(value, context) for value in values if self._is_marked(value)]

    def _is_marked(self, node: Any) -> bool:
        """Whether one of the words stands on the node's lines. Passing over the rest is fast."""
        if not hasattr(node, "lineno"):
            return any(map(self._is_marked, ast.iter_child_nodes(node)))
        first = node.decorator_list[0] if getattr(node, "decorator_list", None) else node
        at = bisect_left(self._marked_lines, first.lineno)
        return at < len(self._marked_lines) and self._marked_lines[at] <= node.end_lineno

    def _children(self, node: ast.AST, outside: _Context) -> Iterator[tuple[ast.AST, _Context]]:
        context = self._inside(node, outside)
        keys: dict[ast.AST, ast.AST | None] = (
            dict(zip(node.values, node.keys, strict=True)) if isinstance(node, ast.Dict) else {}
        )
        for previous, child in pairwise([node, *(keys or ast.iter_child_nodes(node))]):
            if not self._is_marked(child):
                continue
            if child in keys and _dotted(keys[child]) == "__doc__":
                yield child, context.as_docstring(context.owner)
            elif child in keys:
                yield child, context._replace(owner=_join(context.owner, _dotted(keys[child])))
            elif child in getattr(node, "decorator_list", ()):
                yield child, outside._replace(owner=context.owner, in_decorator=True)
            elif isinstance(child, ast.Expr) and _is_text(child.value):
                # A string on its own documents the attribute above it, or else its scope.
                attribute = _target(previous).removeprefix("self.")
                scope = context.scope.removesuffix(".__init__") if attribute else context.scope
                yield child, context.as_docstring(_join(scope, attribute))
            else:
                yield child, context

    def _inside(self, node: ast.AST, context: _Context) -> _Context:
        if isinstance(node, Definition):
            name = _join(context.scope, node.name)
            in_function = context.in_function or not isinstance(node, ast.ClassDef)
            return _Context(name, name, in_function=in_function)
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            return self._assigned(node, context)
        if isinstance(node, ast.Call):
            return self._passed(node, context)
        keyword = node.arg if isinstance(node, ast.keyword) and not context.is_data else None
        if keyword in ("doc", "__doc__", "docstring", "docstr"):
            attached = context.attached or keyword == "__doc__"
            return context._replace(documents=True, expected=True, attached=attached)
        return context

    def _assigned(self, node: ast.stmt, context: _Context) -> _Context:
        target = _target(node)
        holder, _, name = target.rpartition(".")
        if name == "__doc__":
            return context.as_docstring(_join(context.scope, holder))
        # How a variable is used takes a pass over the whole file, so only long texts get that.
        is_long = any("\n" in text or ">>>" in text for text in strings_in(node))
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
        return {name for node in filter(self._attaches, self._nodes) for name in names_in(node)}

    @cached_property
    def _used_as_docs(self) -> set[str]:
        """The variables that are given to `__doc__` or to a call such as `add_docstr`."""
        uses = (node for node in self._nodes if _sets_doc(node) or _is_named_for_docs(node))
        return {name for node in uses for name in names_in(node)}

    @cached_property
    def _templates(self) -> dict[str, str]:
        """The variables that are filled in somewhere, and how."""
        uses = filter(None, map(_formatted, self._nodes))
        return {last_name(template): kind for template, kind in uses if last_name(template)}

    @cached_property
    def _nodes(self) -> list[ast.AST]:
        """The assignments, calls and operations of the whole file."""
        kinds = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Call, ast.BinOp)
        return [node for node in ast.walk(self._tree) if isinstance(node, kinds)]

    def _decoded(self, pieces: list[tuple[Any, str]], context: _Context) -> Docstring:
        string = StringBuilder(self._source)
        for node, template in pieces:
            start = node_offset(self._source, node.lineno, node.col_offset)
            span = Span(start, node_offset(self._source, node.end_lineno, node.end_col_offset))
            if _is_literal(node):
                add_literals(string, span, "" if template == "whole" else template)
            else:
                string.add_hole(span)
        docstring = string.build(
            context.owner, is_documentation=context.documents, is_certain=context.attached
        )
        if context.template == "whole":
            return replace(docstring, holes=(Span(0, len(docstring.text)),))
        return docstring

    def _may_hold_examples(self, text: str, context: _Context) -> bool:
        if context.expected or (context.documents and _DIRECTIVE_LINE.search(text)):
            return any(word in text for word in self._words)
        # Elsewhere a single line, such as a banner or a prompt to print, is no example.
        return "\n" in text.strip() and bool(_PROMPT_LINE.search(text))


def add_literals(string: StringBuilder, span: Span, template: str = "") -> None:
    r"""Adds the adjacent literals in `span`. `template` is the kind of formatting that they get.

    Example:
        >>> from pathlib import Path
        >>> string = StringBuilder(SourceFile(Path("a.py"), r"'a\tb' 'c'"))
        >>> add_literals(string, Span(0, 10))
        >>> docstring = string.build("name")
        >>> docstring.text, [docstring.offset(index) for index in range(4)]
        ('a\tbc', [1, 2, 4, 8])
    """
    at = span.start
    while opening := _OPENING.match(string.source.text, at, span.end):
        literal = Literal(Span(opening.end(), span.end), opening[1], opening[2], template)
        if literal.is_interpolated:
            literal = literal._replace(template="{")
        end = _add_body(string, literal)
        string.literals.append(literal._replace(body=Span(opening.end(), end)))
        at = end + len(literal.quote)


def _add_body(string: StringBuilder, literal: Literal) -> int:
    """Decodes up to the closing quote, and returns its offset."""
    text, (at, limit) = string.source.text, literal.body
    patterns = [literal.quote, r"\r\n?", _RAW_ESCAPE if literal.raw else _ESCAPE]
    if literal.template:
        patterns += [re.escape(mark * 2) for mark in TEMPLATE_MARKS[literal.template]]
        patterns.append(r"\{" if literal.is_interpolated else _FIELDS[literal.template])
    special = re.compile("|".join(patterns))
    while match := special.search(text, at, limit):
        string.copy(at, match.start())
        written, (start, at) = match[0], match.span()
        if written == literal.quote:
            return start
        if written in _SPELLINGS:
            string.add(_SPELLINGS[written], start, at)
        elif written[0] == "\\":
            string.add(written if literal.raw else _unescaped(written), start, at)
        else:
            at = _field_end(text, start, literal) if literal.is_interpolated else at
            string.add_hole(Span(start, at), " ".join(text[start:at].split()))
    return limit


def _unescaped(escape: str) -> str:
    # The codec would warn of an octal value above 255.
    is_octal = escape[1].isdigit()
    return chr(int(escape[1:], 8)) if is_octal else escape.encode().decode("unicode_escape")


def _field_end(text: str, start: int, literal: Literal) -> int:
    """The f-string field that opens at `start` ends at the first brace at which it parses."""
    for brace in re.compile("}").finditer(text, start, literal.body.end):
        if is_python(f"{literal.prefix}{literal.quote}{text[start : brace.end()]}{literal.quote}"):
            return brace.end()
    return literal.body.end
