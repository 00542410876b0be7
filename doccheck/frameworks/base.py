"""What a module of this package can say about a framework.

A function that is given a module runs in a worker, and gets the framework's real one.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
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


class GlobalGenerator(NamedTuple):
    """The generator that a framework's random functions draw from.

    Attributes:
        seed_function: The dotted name of the function that seeds it.
        draws: A pattern for the dotted names of the functions that draw from it.
        seed_returns_value: Whether seeding returns something, which a prompt would show.
        layers: The same for the classes whose objects start with weights drawn from it.
        distributions: The same for the classes whose `sample` method draws from it.
        methods: The same for the names of the methods that fill an array with its draws.
        hints: Words of which all code that does any of that holds one. They are quick to look for.
        module: The module whose import makes it. Empty if a worker cannot look at it.
        find: From that module, just after its import, the object for `seed_mark` and `reseed`.
        seed_mark: A value that changes when the generator is seeded, but not with each draw.
        states: From the module, values that can be pickled. Each draw changes one of them.
    """

    seed_function: str
    draws: str
    seed_returns_value: bool = False
    layers: str = ""
    distributions: str = ""
    methods: str = ""
    hints: str = """
        rand sample shuffle choice normal uniform gaussian bernoulli nomial poisson gamma
        exponential_ cauchy_ geometric_ orthogonal_ dropout gumbel
        Linear Bilinear Conv Embedding RNN LSTM GRU Attention
    """
    module: str = ""
    find: Callable[[Any], Any] = lambda module: module
    seed_mark: Callable[[Any], object] = lambda generator: generator.initial_seed()
    reseed: Callable[[Any, int], object] = lambda generator, seed: generator.manual_seed(seed)
    states: tuple[Callable[[Any], object], ...] = ()


class Probe(NamedTuple):
    """How to ask a framework's top module about its devices, in a throwaway worker.

    Attributes:
        gpu_model: The name of the first visible GPU.
        compute_on_gpu: Raises if that GPU is full, or if this build has no kernels for it.
        kinds: Tests for "rocm", the kind of its GPUs, and for an "xpu" or "mps" device.
        version_file: The file of the package that says which devices it was built for, if any.
    """

    count_gpus: Callable[[Any], int]
    gpu_model: Callable[[Any], str]
    compute_on_gpu: Callable[[Any], object]
    kinds: Mapping[str, Callable[[Any], object]]
    version_file: str = ""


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


class Ranks(NamedTuple):
    """How a framework runs on several processes.

    Attributes:
        requirement: That by which its own examples ask for several ranks.
        variables: What its launcher tells a rank, from the rank, their number, the host and whether
            each has a GPU.
        addresses: Further variables, from the rank, the host and the ports. The first port is
            shared, and each rank has one of the others.
        select_gpu: In a worker, makes one of the visible GPUs the rank's own.
        provide_group: In a worker, joins the process group that an example takes for granted. It is
            given the example's namespace, the file to meet in, its code and whether it has GPUs.
        group_names: The names that `provide_group` defines.
        unsupported: A pattern for the error of a collective that needs GPUs. The group that matches
            names the collective.
    """

    requirement: str
    variables: Callable[[int, int, str, bool], dict[str, str]]
    addresses: Callable[[int, str, Sequence[int]], dict[str, str]]
    select_gpu: Callable[[int], None] = lambda gpu: None
    provide_group: Callable[[dict[str, Any], str, str, bool], None] = lambda *given: None
    group_names: tuple[str, ...] = ()
    unsupported: str = ""


class Framework(NamedTuple):
    """A library for arrays or random numbers. Its module states only what applies to it.

    Attributes:
        name: The name of its top module.
        aliases: The customary names of its modules, such as `np`.
        shared_aliases: Those that other frameworks use as well, such as `nn`.
        companions: Packages that are often required along with it.
        own_generators: The calls that make a generator which the global seed does not reach.
        uses_gpus: Whether it can. Without a `probe`, the driver is asked in its place.
        no_gpu_messages: A pattern for what it says when it needs a GPU and has none.
        variable_prefixes: How the environment variables start that its compiled code reads.
        adapt_variables: Changes the variables of a worker whose GPUs have been hidden or numbered
            anew. It is also told whether that worker has any device.
        fork_variables: Variables that keep its import from starting what a fork would lose.
        fork_obstacle: In a worker, what it has started that a fork could not use.
        wait_for_gpu: Given its top module, waits for each GPU that the process has used, and
            starts no other. It raises if the work that was queued there has failed.
        emulation_variables: The variables of a worker that emulates a GPU.
        emulate_gpu: In a worker, makes it answer as if it had a GPU, and do that work on the CPU.
    """

    name: str
    aliases: Mapping[str, str] = {}
    shared_aliases: Mapping[str, str] = {}
    companions: tuple[str, ...] = ()
    reprs: Reprs = Reprs()
    generator: GlobalGenerator | None = None
    own_generators: tuple[str, ...] = ()
    uses_gpus: bool = False
    probe: Probe | None = None
    device_calls: DeviceCalls = DeviceCalls()
    no_gpu_messages: str = ""
    variable_prefixes: tuple[str, ...] = ()
    adapt_variables: Callable[[dict[str, str], bool], object] = lambda variables, has_device: None
    fork_variables: Mapping[str, str] = {}
    fork_obstacle: Callable[[], str | None] = lambda: None
    wait_for_gpu: Callable[[Any], object] = lambda module: None
    ranks: Ranks | None = None
    emulation_variables: Mapping[str, str] = {}
    emulate_gpu: Callable[[], None] = lambda: None
