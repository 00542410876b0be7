"""What a module of this package can say about a framework."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

# The layers of `torch.nn` and `paddle.nn` that start with random weights.
RANDOM_LAYERS = (
    r"(?:Lazy|Simple)?"
    r"(?:Linear|Bilinear|Conv\w*[123][dD]|Embedding|RNN|LSTM|GRU|Multi[hH]eadAttention)(?!TLoss)\w*"
)
# The methods with which both fill a tensor with random values.
RANDOM_METHODS = r"(?:uniform|normal|exponential|cauchy|log_normal|geometric|bernoulli|random)_"
# In a module called `random`, every function draws except those that manage a generator.
ANY_DRAW = r"(?!seed$|[gs]et_?state$|[A-Z]|default_rng$)\w+"


class Reprs(NamedTuple):
    """How a framework shows its arrays.

    Attributes:
        arrays: The names that wrap an array's values, as `array` does in `array([1, 2])`.
        shapes: The names that wrap a shape.
        headings: Lines that stand above an array.
        fields: The fields that describe an array and hold none of its values.
        device_tag: A pattern, without groups, for the part of a repr that names the device.
        dtype_prefix: What stands before the name of a dtype.
    """

    arrays: tuple[str, ...] = ()
    shapes: tuple[str, ...] = ()
    headings: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    device_tag: str = ""
    dtype_prefix: str = ""


class GlobalGenerator:
    """The generator that a framework's random functions draw from. The methods run in a worker.

    Attributes:
        seed_function: The dotted name of the function that seeds it.
        seed_returns_value: Whether that function returns something, which a prompt would show.
        draws: A pattern for the dotted names of the functions that draw from it.
        layers: The same for the classes whose objects start with weights drawn from it.
        distributions: The same for the classes whose `sample` method draws from it.
        methods: The same for the names of the methods that fill an array with its draws.
        hints: Words of which all code that does any of that holds one. They are quick to look for.
        module: The module whose import makes it. Empty if a worker cannot look at it.
    """

    seed_function: str
    seed_returns_value = False
    draws: str
    layers = ""
    distributions = ""
    methods = ""
    hints = """
        rand sample shuffle choice normal uniform gaussian bernoulli nomial poisson gamma
        exponential_ cauchy_ geometric_ orthogonal_ dropout gumbel
        Linear Bilinear Conv Embedding RNN LSTM GRU Attention
    """
    module = ""

    def find(self, module: Any) -> Any:
        """The generator, for `seed_mark` and `reseed`. Its module has just been imported."""
        raise NotImplementedError

    def seed_mark(self, generator: Any) -> object:
        """A value that changes when the generator is seeded, but not with each draw."""
        return generator.initial_seed()

    def reseed(self, generator: Any, seed: int) -> None:
        generator.manual_seed(seed)

    def state(self, module: Any) -> object:
        """A value that can be pickled, and that changes with each draw on the CPU."""
        raise NotImplementedError

    def device_state(self, module: Any) -> object:
        """The same for draws on a GPU, which has a generator of its own."""
        return None


class Probe:
    """Asks a framework, given as its top module, about its GPUs. This runs in a throwaway worker.

    Attributes:
        version_file: The file of the package that says which devices it was built for, if any.
    """

    version_file = ""

    def count_gpus(self, module: Any) -> int:
        raise NotImplementedError

    def has_device(self, module: Any, kind: str) -> bool:
        """Whether its GPUs are of the kind "rocm", or whether it has an "xpu" or "mps" device."""
        return False

    def gpu_model(self, module: Any) -> str:
        raise NotImplementedError

    def compute_on_gpu(self, module: Any) -> None:
        """Raises if the first visible GPU is full, or if this build has no kernels for it."""
        raise NotImplementedError


class DeviceCalls(NamedTuple):
    """How code puts a framework's work on a device. The patterns are for dotted names.

    Attributes:
        needing: Patterns for the calls that fail without a device, each with that device.
        harmless: The calls among those that work, or merely warn, where the device is missing.
        taking_name: The calls that are given a device's name, such as "cuda", by position.
        naming: The calls that only wrap a device's name, and so need no device themselves.
        numbering: The packages in which a number, as in `device=0`, stands for a GPU.
        implicit: Words with which code may use a device without naming one.
        set_default: The function that sets the default device.
        names: What that function calls each of doccheck's devices.
    """

    needing: Mapping[str, str] = {}
    harmless: str = ""
    taking_name: str = ""
    naming: str = ""
    numbering: tuple[str, ...] = ()
    implicit: str = ""
    set_default: str = ""
    names: Mapping[str, str] = {}


class Framework:
    """A library for arrays or random numbers. A subclass states what applies to it.

    Attributes:
        name: The name of its top module.
        aliases: The customary names of its modules, such as `np`.
        shared_aliases: Those that other frameworks use as well, such as `nn`.
        companions: Packages that are often required along with it.
        own_generators: The calls that make a generator which the global seed does not reach.
        uses_gpus: Whether it can. Without a `probe`, the driver is asked in its place.
        no_gpu_messages: A pattern for what it says when it needs a GPU and has none.
        variable_prefixes: How the environment variables start that its compiled code reads.
        fork_variables: Variables that keep its import from starting what a fork would lose.
        ranks_requirement: The requirement by which its own examples ask for several ranks.
        group_names: The names that `provide_group` defines.
        unsupported_collective: A pattern for the error of a collective that needs GPUs. The group
            that matches names the collective.
        emulation_variables: The variables of a worker that emulates a GPU.
    """

    name: str
    aliases: Mapping[str, str] = {}
    shared_aliases: Mapping[str, str] = {}
    companions: tuple[str, ...] = ()
    reprs = Reprs()
    generator: GlobalGenerator | None = None
    own_generators: tuple[str, ...] = ()
    uses_gpus = False
    probe: Probe | None = None
    device_calls = DeviceCalls()
    no_gpu_messages = ""
    variable_prefixes: tuple[str, ...] = ()
    fork_variables: Mapping[str, str] = {}
    ranks_requirement = ""
    group_names: tuple[str, ...] = ()
    unsupported_collective = ""
    emulation_variables: Mapping[str, str] = {}

    def adapt_variables(self, variables: dict[str, str], *, has_device: bool) -> None:
        """Changes the variables of a worker whose GPUs have been hidden or numbered anew."""

    def rank_variables(self, rank: int, size: int, host: str, *, has_gpu: bool) -> dict[str, str]:
        """What its own launcher would tell a rank, apart from ports."""
        return {}

    def rank_addresses(self, rank: int, host: str, ports: Sequence[int]) -> dict[str, str]:
        """Where the ranks meet. The first port is shared, and each rank has one of the others."""
        return {}

    # The rest runs in a worker.

    def fork_obstacle(self) -> str | None:
        """What it has started in this process that a fork could not use."""
        return None

    def select_gpu(self, gpu: int) -> None:
        """Makes this one of the visible GPUs the rank's own, now or when it is imported."""

    def provide_group(self, namespace: dict[str, Any], store: str, code: str, gpus: bool) -> None:
        """Joins the process group that `code` takes for granted. The ranks meet in `store`."""

    def emulate_gpu(self) -> None:
        """Makes it answer as if there were one GPU, and do that GPU's work on the CPU."""
