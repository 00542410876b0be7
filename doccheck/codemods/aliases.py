"""The names that are known to stand for a module, so that a missing import can be added."""

from __future__ import annotations

ALIASES = {
    "np": "numpy",
    "cp": "cupy",
    "jnp": "jax.numpy",
    "mpl": "matplotlib",
    "nx": "networkx",
    "pd": "pandas",
    "plt": "matplotlib.pyplot",
    "sns": "seaborn",
    "tf": "tensorflow",
    "xr": "xarray",
}
_BELOW_A_FRAMEWORK = {"nn": "nn", "F": "nn.functional", "dist": "distributed"}
# The standard modules whose names are common for variables, such as `code`, `queue` and `string`, are left out.
_MODULES = frozenset(
    {
        "cupy",
        "jax",
        "matplotlib",
        "networkx",
        "numpy",
        "paddle",
        "pandas",
        "scipy",
        "sympy",
        "torch",
    }
    | {
        "asyncio",
        "collections",
        "contextlib",
        "copy",
        "dataclasses",
        "functools",
        "io",
        "itertools",
        "json",
        "logging",
    }
    | {
        "math",
        "operator",
        "os",
        "pathlib",
        "pickle",
        "random",
        "re",
        "shutil",
        "subprocess",
        "sys",
        "tempfile",
    }
    | {"textwrap", "threading", "time", "typing", "warnings"}
)


def module_called(name: str, framework: str | None) -> str | None:
    """The module that people import under this name.

    Example:
        >>> module_called("np", None), module_called("F", "paddle"), module_called("F", None)
        ('numpy', 'paddle.nn.functional', None)
    """
    if name in _BELOW_A_FRAMEWORK:
        return framework and f"{framework}.{_BELOW_A_FRAMEWORK[name]}"
    return name if name in _MODULES else ALIASES.get(name)
