"""Cython, type stubs and plain text. A Python module stands in for the compiled one."""

import pytest

from support import FAILING, PASSING, documented

SOURCE = '''\
"""
>>> 1
"""
cimport cython
from libc.math cimport (sin,
                        cos)
import os

cdef extern from *:
    """
    >>> this is C
    """
    int twice(int x)

cdef char *table_doc = (">>> 2\\n"
                        "2\\n")

@cython.final
cdef class Box(Base):
    """
    >>> 3
    """
    cdef:
        readonly int size
    property side:
        """
        >>> 4
        """
        def __get__(self): return <int>self.size
    @cython.boundscheck(False)
    cpdef (int, double) pair(self, const double[:, ::1] é,
                             int n=1) except? -1:
        # A comment.
        """
        >>> 5
        """
        cdef int i, *p = &n
        for i from 0 <= i < n:
            print "a: %d" % i, c'"'

cdef inline vector[int] hidden(int x) noexcept nogil:
    """
    >>> 6
    """
def short(int x): ">>> 7"
'''


def rules(result):
    return [(one["rule"], one["message"]) for one in result.report["diagnostics"]]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_each_docstring_has_its_name_and_its_line(project, end):
    examples = project.call("list", project.write("fast.pyx", SOURCE.replace("\n", end))).examples
    names = ["", ".table_doc", ".Box", ".Box.side", ".Box.pair", ".hidden", ".short"]
    lines = [
        next(n for n, line in enumerate(SOURCE.split("\n"), 1) if f">>> {at}" in line)
        for at in range(1, 8)
    ]
    assert [(one["id"], one["line"]) for one in examples] == [
        (f"fast{name}:0", line) for name, line in zip(names, lines, strict=True)
    ]


def test_what_only_cython_accepts_loses_no_string(project):
    source = (
        '# cython: c_string_encoding=ascii\n__doc__ = ur"""é\n'
        '>>> 1\n"""\nsay(<int>é, """\n>>> 2\n2\n""")\n'
    )
    examples = project.call("list", project.write("fast.pyx", source)).examples
    assert [(one["line"], one["skip_cause"]) for one in examples] == [
        (3, "not-reached"),
        (6, "not-documentation"),
    ]


def test_lint_knows_which_names_python_can_see(project):
    source = SOURCE.replace(">>> 5", ">>> os, Box, short, hidden, sin")
    found = rules(project.call("lint", project.write("fast.pyx", source)))
    assert found == [("undefined-name", f"undefined name `{name}`") for name in ("hidden", "sin")]
    assert (
        project.call("lint", project.write("fast.pyx", f'include "more.pxi"\n{source}')).code == 0
    )


def test_examples_see_the_module_that_their_file_is_part_of(project):
    project.write("pkg/__init__.py", "")
    project.write("pkg/fast.py", "built = 1")
    project.write("pkg/fast.pyx", 'include "parts/a.pxi"\n' + documented(">>> built\n1"))
    project.write("pkg/fast.pxd", documented(">>> built\n1", "d"))
    project.write("pkg/parts/a.pxi", 'include "b.pxi"\n')
    project.write("pkg/parts/b.pxi", documented(">>> built\n2", "b"))
    project.write("pkg/clib.pxd", documented(PASSING))
    assert project.call("list", "--allow-empty").examples == []
    project.configure('include = ["*.pyx", "*.pxd", "*.pxi"]')
    assert project.call("run").verdicts == {
        "pkg/clib.pxd.f:0": "passed",
        "pkg.fast.d:0": "passed",
        "pkg.fast.f:0": "passed",
        "pkg.fast.b:0": "failed",
    }


@pytest.mark.parametrize("name", ["fast.pyx", "stub.pyi", "notes.txt"])
def test_format_and_update_change_only_the_example(project, name):
    example = f">>> if True:\n>>>     pass\n{FAILING}"
    lead = "cdef int n = 1\n" if name == "fast.pyx" else ""
    source = f"Notes.\n\n{example}\n" if name == "notes.txt" else lead + documented(example)
    file = project.write(name, source)
    project.call("format", name)
    assert project.call("run", name, "--update", "--namespace", "empty").code == 0
    assert file.read_text() == source.replace(">>>     pass", "...     pass").replace("9\n", "8\n")


def test_a_broken_file_is_reported_at_its_line(project):
    result = project.call(
        "lint", project.write("fast.pyx", documented(PASSING) + "cdef int f(int x:\n    pass\n")
    )
    assert (
        "fast.pyx:8:11: invalid-syntax the file is not valid Cython: '(' is never closed"
        in result.out
    )


def test_a_stub_sees_the_module_that_it_describes(project):
    project.write("shapes.py", "only_at_run_time = 1")
    project.write("shapes.pyi", documented(">>> only_at_run_time\n1"))
    project.write("json-stubs/decoder.pyi", documented(">>> JSONDecoder.__name__\n'JSONDecoder'"))
    assert project.call("lint", "shapes.pyi").code == 0
    result = project.call("run", "shapes.pyi", "json-stubs/decoder.pyi")
    assert result.verdicts == {"shapes.f:0": "passed", "json.decoder.f:0": "passed"}
