"""The words of the example dialect."""

from doccheck.frameworks import RANKS_REQUIREMENTS

DEFAULT_FLAGS = frozenset({"ELLIPSIS", "NORMALIZE_WHITESPACE", "NORMALIZE_REPR", "FLOAT_CMP"})
FLAGS = DEFAULT_FLAGS | {
    "ALLOW_BYTES",
    "ALLOW_UNICODE",
    "ARRAY_CMP",
    "DOCTEST_CMP",
    "DONT_ACCEPT_BLANKLINE",
    "DONT_ACCEPT_TRUE_FOR_1",
    "FIX",
    "IGNORE_EXCEPTION_DETAIL",
    "IGNORE_LAYOUT",
    "IGNORE_MAIN",
    "IGNORE_WANT",
    "IGNORE_WARNINGS",
    "IGNORE_WHITESPACE",
    "NUMBER",
    "NUMPY_CMP",
    "SHOW_WARNINGS",
    "STRICT_DTYPE",
    # These are accepted for other runners' sake, and change nothing.
    "ASYNC",
    "FAIL_FAST",
    "REPORT_CDIFF",
    "REPORT_NDIFF",
    "REPORT_ONLY_FIRST_FAILURE",
    "REPORT_UDIFF",
}
REMOTE_DATA = "env:REMOTE_DATA"
# Other runners' names for what doccheck has a directive for.
ALIASES = {
    "IGNORE_OUTPUT": "IGNORE_WANT",
    "IGNORE_OUTPUT_3": "IGNORE_WANT",
    "IGNORE_RESULT": "IGNORE_WANT",
    "REMOTE_DATA": f"REQUIRES({REMOTE_DATA})",
}
SKIPS = ("SKIP", "SKIPBLOCK")
DIRECTIVES = FLAGS | {"RANKS", "REQUIRES", "SOLO", "TIMEOUT", *SKIPS, *ALIASES}

MOST_RANKS = 64
# What the `join-group` setting defines on each rank.
GROUP_NAMES = ("dist", "rank", "world_size")

DEVICES = ("GPU", "CUDA", "ROCM", "XPU", "MPS", "MULTI_GPU")
PLATFORM_TAGS = frozenset(
    {"win32", "linux", "darwin", "cygwin", "aix", "freebsd", "posix", "nt", "java"}
    | {"cpython", "ironpython", "jython", "pypy", "py2", "py3"}
)

OPT_OUT_HEADERS = (
    "Ignore",
    "Script",
    "Benchmark",
    "DisableDoctest",
    "DisableExample",
    "SkipDoctest",
    "Sympy",
)
OPT_OUT_COMMENTS = frozenset(
    {
        "DISABLE",
        "DISABLE_DOCTEST",
        "FAILING",
        "FAILING_DOCTEST",
        "SCRIPT",
        "SLOW_DOCTEST",
        "UNSTABLE",
    }
    | {"UNSTABLE_DOCTEST", "pytest.skip"}
)


def means_ranks(requirement: str) -> bool:
    """Whether it is a requirement that holds where an example runs on several ranks."""
    return requirement.removesuffix("==1") in RANKS_REQUIREMENTS
