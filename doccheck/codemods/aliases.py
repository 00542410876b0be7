"""The names that are known to stand for a module, so that a missing import can be added."""

from __future__ import annotations

from doccheck import frameworks

ALIASES = {
    **frameworks.ALIASES,
    "mpl": "matplotlib",
    "nx": "networkx",
    "pd": "pandas",
    "plt": "matplotlib.pyplot",
    "sns": "seaborn",
    "xr": "xarray",
}
# Standard modules whose names are common for variables, such as `code` and `queue`, are left out.
_OTHER_MODULES = """
    matplotlib networkx pandas scipy sympy
    asyncio collections contextlib copy dataclasses functools io itertools json logging math
    operator os pathlib pickle re shutil subprocess sys tempfile textwrap threading time typing
    warnings
"""
_MODULES = frozenset((*frameworks.FRAMEWORKS, *_OTHER_MODULES.split()))


def module_called(name: str, framework: str | None) -> str | None:
    """The module that people import under this name, in an example that uses this framework.

    Example:
        >>> module_called("np", None), module_called("F", "paddle"), module_called("F", None)
        ('numpy', 'paddle.nn.functional', None)
    """
    if framework and name in frameworks.FRAMEWORKS[framework].shared_aliases:
        return frameworks.FRAMEWORKS[framework].shared_aliases[name]
    return name if name in _MODULES else ALIASES.get(name)
