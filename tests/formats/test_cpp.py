"""Docstrings in C, C++ and CUDA."""

import shutil
import subprocess
from pathlib import Path

import pytest

from doccheck.collect.files import collect_file
from doccheck.config import Settings

TEXT = "\n    Examples:\n        >>> 6 * 7\n        42\n"
RAW = f'R"({TEXT})"'
MESSY = (
    'm.def("f", &f, R"DOC(\n    Examples:\n        >>> if True:\n'
    '        >>>     print(1)\n        1\n)DOC");\n'
)


def docstrings(source):
    parsed = collect_file(Path("bind.cc"), Settings(), data=source.encode())
    return [one.docstring for one in parsed.docstrings] if parsed else []


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("PyDoc_STRVAR(area__doc__, // NOLINT\n @);", "area"),
        (
            "m.def(\"area\", [](int a) { if (a < 1) { return '\"'; } return 1'000; }, "
            'py::arg("a") = 1, @);',
            "area",
        ),
        ('m.def("area", &area, clean(@).data());', "area"),
        ('py::class_<Box, std::shared_ptr<Box>>(m, "Box", @);', "Box"),
        ('nb::class_<Box>(m, "Box").def(nb::init<int>(), @);', "Box.__init__"),
        (
            'py::class_<Box>(m, "Box").def("a", &a)\n'
            '#ifdef X\n.def_property("b", &b, @)\n#endif\n;',
            "Box.b",
        ),
        ('py::class_<Box> box(m, "Box"); box.def("a", &a); box.def_static("b", &b, @);', "Box.b"),
        ('auto box = py::class_<Box>(m, "Box"); box.doc() = @;', "Box"),
        ("m.doc() = @;", ""),
        ('m.attr("__doc__") = @;', ""),
        ('static PyMethodDef all[] = {{"a", a, 0, NULL}, {"area", area, METH_O, @}};', "area"),
        ('static const char text[] = @;\nm.def("area", &area, text);', "area"),
        ('#define TEXT @\nm.def("area", &area, TEXT);', "area"),
    ],
)
def test_a_binding_shows_what_a_string_documents(code, name):
    [docstring] = docstrings(code.replace("@", RAW))
    assert (docstring.name, docstring.text) == (name, TEXT)
    assert docstring.is_documentation
    assert docstring.is_certain


def test_other_strings_are_not_run_or_not_rewritten():
    data = 'R"(\n>>> 1\n2\n)"'
    for code in (
        "EXPECT_TRUE(parse(@));",
        "auto input = @;",
        'm.def("f", &f, py::arg("code") = @);',
    ):
        assert [one.is_documentation for one in docstrings(code.replace("@", data))] == [False]
    [named] = docstrings(f"const char *area_doc = {data};")
    assert (named.name, named.is_documentation, named.is_certain) == ("area", True, False)


@pytest.mark.parametrize(
    "code",
    [
        f"/* m.doc() = {RAW}; */",
        f"#if 0\n#ifdef A\n#else\n#endif\nm.doc() = {RAW};\n#endif",
        'auto kernel = R"(add<<<grid,\n  block\n  >>>(x);\n)";',
        "std::vector<std::vector<std::vector<int\n>>> deep;\n#error don't",
    ],
)
def test_what_is_no_string_with_prompts_holds_nothing(code):
    assert docstrings(code) == []


@pytest.mark.skipif(not shutil.which("g++"), reason="needs a compiler as the oracle")
def test_a_string_reads_as_the_compiler_reads_it(tmp_path):
    literals = (
        'R"x(a )" \\n\r\n)x" /* gap */ "\\t>>> \\"\\303\\251\\u00e9\\x41\\\\\\?\\\n b\\n" u8R"(é)"'
    )
    program = (
        'extern "C" int printf(const char *, ...);\n'
        f'int main() {{ auto doc = {literals}; printf("%s", doc); }}'
    )
    subprocess.run(["g++", "-xc++", "-o", tmp_path / "a", "-"], input=program.encode(), check=True)
    printed = subprocess.run([tmp_path / "a"], capture_output=True, check=True).stdout
    assert [one.text for one in docstrings(program)] == [printed.decode().replace("\r\n", "\n")]


def test_a_failure_has_its_true_line_and_can_be_rerun_and_updated(project):
    table = 'PyDoc_STRVAR(g_doc,\n  "Does it.\\n\\n"\n  ">>> print(\'\\"a\\"\')\\n"\n  "b\\n");\n'
    raw = f'm.def("f", &f, R"DOC({TEXT.replace("42", "41")})DOC");\n'
    file = project.write("src/bind.cu", raw + table)
    assert project.call("run", "--allow-empty").examples == []
    project.configure('include = ["*.cu"]')
    result = project.call("run")
    assert [(one["id"], one["failure_line"]) for one in result.examples] == [
        ("src/bind.cu.f:0", 3),
        ("src/bind.cu.g:0", 8),
    ]
    assert "bind.cu::g:0" in result.out
    assert list(project.call("list", "src/bind.cu.g:0").verdicts) == ["src/bind.cu.g:0"]
    assert project.call("run", "--update").code == 0
    assert file.read_text() == raw.replace("41", "42") + table.replace('"b\\n"', '"\\"a\\"\\n"')


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_format_changes_only_the_docstring(project, end):
    source = f'// >>> é\n{MESSY}auto data = R"(\n>>> if True:\n>>>     1\n)";\n'.replace("\n", end)
    file = project.write("bind.h", source)
    assert [
        (one["rule"], one["line"]) for one in project.call("lint", file).report["diagnostics"]
    ] == [("wrong-prompt", 5)]
    project.call("format", file)
    assert file.read_bytes() == source.replace(">>>     print", "...     print").encode()


def test_a_comment_switches_a_rule_off(project):
    assert (
        project.call(
            "lint", project.write("bind.cc", f"// doccheck: ignore[wrong-prompt]\n{MESSY}")
        ).code
        == 0
    )


def test_output_that_would_end_the_string_is_not_written(project):
    source = "m.doc() = R\"(\n    >>> print(')' + '\"')\n    old\n)\";\n"
    file = project.write("bind.cc", source)
    result = project.call("run", file, "--update")
    assert (result.code, file.read_text()) == (1, source)
    assert "would end this raw string" in result.out


def test_a_string_that_never_ends_is_reported(project):
    result = project.call("lint", project.write("bind.cc", '\nm.doc() = R"DOC(\n>>> 1\n)DOX";\n'))
    assert (
        "bind.cc:2:11: invalid-syntax the file is not valid C++: "
        'this raw string is never closed by )DOC"' in result.out
    )
