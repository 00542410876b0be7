"""The markup around examples. A *row* is a position in `Docstring.lines`."""

from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto
from typing import NamedTuple

from doccheck.model.causes import Skip

DEFAULT_GROUP, ALL_GROUPS = "default", "*"
CELL_LABELS = frozenset({"ipython", "ipython3"})
PYTHON_LABELS = CELL_LABELS | {"python", "python3", "py", "py3"}
PYTHON_LABELS |= {"pycon", "python-console", "python-repl"}


class BlockKind(Enum):
    SECTION = auto()  # Under an Examples header.
    OPT_OUT = auto()  # Under `Ignore:` or a similar header.
    DIRECTIVE = auto()  # Under `.. code-block::`.
    FENCE = auto()
    LITERAL = auto()  # Any other code, such as that which only its indentation marks.


class Role(Enum):
    """What a step is to its example. All but the first are whole blocks without prompts."""

    PROMPTS = auto()
    SETUP = auto()
    CODE = auto()
    OUTPUT = auto()
    CLEANUP = auto()


class Guard(NamedTuple):
    """What markup says about running some statements.

    Attributes:
        options: Directives, as they are written in a comment.
        requires: Further requirements.
        skip_if: A Python expression. They do not run where it is true.
    """

    options: str = ""
    requires: tuple[str, ...] = ()
    skip_if: str = ""


UNGUARDED = Guard()


class Block(NamedTuple):
    """A marked part of a docstring or page.

    Attributes:
        label: The language of a code block in lower case, or the word of a header.
        header: The row that opens it.
        body: Its rows, without options, underline, closing fence and surrounding blank lines.
        closer: The row of its closing fence, if it has one.
        fence: The marks of that fence. In it, output goes on past blank lines.
        starts_example: Whether the code in it gets a namespace of its own.
        skip: Why the code in it is not meant to run.
        runs_without_prompts: Whether plain code in it runs as it is.
        guard: What its options say about running it.
        groups: The names of the examples that it belongs to. None means the one above it.
        role: Set for a directive of Sphinx's doctest extension.
        margin: The indentation of such a directive's text.
        may_raise: Whether an exception only ends the block, and is no failure.
        cell: Its number in a notebook, counted from 1.
    """

    kind: BlockKind
    label: str
    header: int
    body: range
    closer: int | None = None
    fence: str = ""
    starts_example: bool = False
    skip: Skip | None = None
    runs_without_prompts: bool = False
    guard: Guard = UNGUARDED
    groups: tuple[str, ...] = ()
    role: Role | None = None
    margin: int = 0
    may_raise: bool = False
    cell: int = 0

    @property
    def is_code(self) -> bool:
        return self.kind not in (BlockKind.SECTION, BlockKind.OPT_OUT)

    @property
    def is_python(self) -> bool:
        return self.is_code and self.label in PYTHON_LABELS

    @property
    def is_cell(self) -> bool:
        """Whether it is written for IPython, and so may hold magics and shell commands."""
        return self.label in CELL_LABELS


# The block of prompts that have no markup around them.
NO_BLOCK = Block(BlockKind.LITERAL, "", -1, range(0))


class Markup(NamedTuple):
    """How a docstring or page is laid out, as its format reads it.

    Attributes:
        block_at: Gives the block that opens at a row which is neither code nor output.
        openers: The rows at which a block may open.
        breaks: The rows, in order, that no statement or expected output reaches from above.
        has_sections: Whether it is a docstring, which headers divide into examples. In a page, a
            directive comment holds only to the end of its block.
        has_directives: Whether `.. code-block::` is markup in it.
        structure: What a safe rewrite must leave as it is. Only its format can read that.
    """

    block_at: Callable[[int], Block | None]
    openers: Collection[int]
    breaks: Sequence[int] = ()
    has_sections: bool = True
    has_directives: bool = True
    structure: Sequence[object] = ()
