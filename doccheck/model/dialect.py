"""The words of the example dialect."""

DEFAULT_FLAGS = frozenset({"ELLIPSIS", "NORMALIZE_WHITESPACE", "NORMALIZE_REPR", "FLOAT_CMP"})
FLAGS = DEFAULT_FLAGS | {
    "DONT_ACCEPT_BLANKLINE",
    "IGNORE_EXCEPTION_DETAIL",
    "IGNORE_WANT",
    "IGNORE_WHITESPACE",
    "NUMBER",
    # Accepted for other runners' sake: these describe what doccheck does anyway, or how a report looks.
    "ALLOW_BYTES",
    "ALLOW_UNICODE",
    "ASYNC",
    "DONT_ACCEPT_TRUE_FOR_1",
    "FAIL_FAST",
    "REPORT_CDIFF",
    "REPORT_NDIFF",
    "REPORT_ONLY_FIRST_FAILURE",
    "REPORT_UDIFF",
}
DIRECTIVES = FLAGS | {"REQUIRES", "SKIP", "SOLO", "TIMEOUT"}

DEVICES = ("GPU", "CUDA", "ROCM", "XPU", "MPS", "MULTI_GPU")
PLATFORM_TAGS = frozenset(
    {"win32", "linux", "darwin", "cygwin", "aix", "freebsd", "posix", "nt", "java"}
    | {"cpython", "ironpython", "jython", "pypy", "py2", "py3"}
)

OPT_OUT_HEADERS = ("Ignore", "Script", "Benchmark", "DisableDoctest", "DisableExample", "SkipDoctest", "Sympy")
OPT_OUT_COMMENTS = frozenset(
    {"DISABLE", "DISABLE_DOCTEST", "FAILING", "FAILING_DOCTEST", "SCRIPT", "SLOW_DOCTEST", "UNSTABLE"}
    | {"UNSTABLE_DOCTEST", "pytest.skip"}
)
