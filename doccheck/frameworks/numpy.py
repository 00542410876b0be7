"""NumPy."""

from .base import ANY_DRAW, Framework, GlobalGenerator, Reprs
from .random import after_a_draw

_GENERATOR = GlobalGenerator(
    seed_function="numpy.random.seed",
    draws=rf"numpy\.random\.{ANY_DRAW}",
    module="numpy.random",
    find=after_a_draw,
    seed_mark=lambda random: random.get_state(False)["state"]["key"].tobytes(),
    reseed=lambda random, seed: random.seed(seed),
    states=(lambda random: random.get_state(),),
)
FRAMEWORK = Framework(
    name="numpy",
    aliases={"np": "numpy"},
    reprs=Reprs(arrays=("array", "matrix"), fields=("dtype", "shape"), dtype_prefix="np."),
    generator=_GENERATOR,
    own_generators=("numpy.random.default_rng", "numpy.random.RandomState"),
    variable_prefixes=("NPY_",),
)
