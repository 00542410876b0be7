"""CuPy, which shows its arrays as NumPy does and keeps all of them on a GPU."""

import os
import sys
from typing import Any

from .base import ANY_DRAW, DeviceCalls, Framework, GlobalGenerator

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


def _wait_for_gpu(cupy: Any) -> None:
    """Waiting would start CUDA on an unused GPU. CuPy cannot say which those are, but CUDA can."""
    from ctypes import CDLL, byref, c_int, c_uint

    try:
        driver = CDLL(_DRIVER)
    except OSError:
        # Under ROCm, only the current GPU is waited for. This variable shows that there is one.
        if os.environ.get("CUDA_VISIBLE_DEVICES"):
            cupy.cuda.runtime.deviceSynchronize()
        return
    count = c_int()
    driver.cuDeviceGetCount(byref(count))  # The count stays 0 unless something has started CUDA.
    for gpu in range(count.value):
        is_started = c_int()  # The driver may leave this untouched for an unused GPU.
        # An error here may be that of a kernel, which the wait then raises.
        error = driver.cuDevicePrimaryCtxGetState(gpu, byref(c_uint()), byref(is_started))
        if error or is_started.value:
            cupy.cuda.Device(gpu).synchronize()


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
    wait_for_gpu=_wait_for_gpu,
)
