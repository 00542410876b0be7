"""The submodules that an extension makes itself. The standard library's `pyexpat` has two."""

import shutil
import subprocess
import sys
import sysconfig

import pytest

from support import PASSING, module_with

EXTENSION = """
#include <Python.h>
static PyObject *one(PyObject *self, PyObject *none) { return PyLong_FromLong(1); }
static PyMethodDef functions[] = {{"one", one, METH_NOARGS, ">>> inner.one()\\n2\\n"}, {NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "outer", NULL, -1};
PyMODINIT_FUNC PyInit_outer(void) {
  PyObject *outer = PyModule_Create(&definition), *inner = PyModule_New("outer.inner");
  PyModule_AddFunctions(inner, functions);
  PyModule_AddObject(outer, "inner", inner);
  PyModule_AddObject(outer, "borrowed", PyImport_ImportModule("statistics"));
  return outer;
}
"""


def test_a_requirement_finds_one(project):
    names = ("pyexpat.errors", "pyexpat.nothing", "pyexpat.ParserCreate", "pyexpat.errors.codes")
    source = module_with(*(f">>> # doctest: +REQUIRES(module:{name})\n{PASSING}" for name in names))
    assert project.run(source).statuses == ["passed", "skipped", "skipped", "skipped"]


@pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("gcc"), reason="builds an extension with gcc"
)
def test_import_docs_enters_one_but_no_module_that_is_only_imported(project):
    build = [
        "gcc",
        "-shared",
        "-fPIC",
        "-xc",
        "-I",
        sysconfig.get_path("include"),
        "-o",
        "outer.so",
        "-",
    ]
    if subprocess.run(build, input=EXTENSION, text=True, check=False).returncode:
        pytest.skip("needs Python's headers")
    assert project.call("run", "--import-docs").verdicts == {"outer.inner.one:0": "failed"}
