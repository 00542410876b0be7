"""CuPy, which shows its arrays as NumPy does and keeps all of them on a GPU."""

import os

from .base import ANY_DRAW, DeviceCalls, Framework, GlobalGenerator

# Its state is on the GPU, where a worker cannot read it.
_GENERATOR = GlobalGenerator(
    seed_function="cupy.random.seed",
    draws=rf"cupy\.random\.{ANY_DRAW}",
)
FRAMEWORK = Framework(
    name="cupy",
    aliases={"cp": "cupy"},
    generator=_GENERATOR,
    uses_gpus=True,
    device_calls=DeviceCalls(
        needing={r"cupyx?(?:\..+)?": "GPU"},
        harmless=r"cupyx?\.(?:.+\.)?(?:is_available|get_array_module|asnumpy)",
        implicit="cupy",
    ),
    no_gpu_messages=r"no CUDA-capable device|cudaErrorNoDevice|CUDA driver version|libcuda\.so",
    variable_prefixes=("CUPY_",),
    # This call raises where there is no GPU. An example that has one finds it in this variable.
    wait_for_gpu=lambda cupy: (
        os.environ.get("CUDA_VISIBLE_DEVICES") and cupy.cuda.runtime.deviceSynchronize()
    ),
)
