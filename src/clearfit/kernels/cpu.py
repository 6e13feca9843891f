"""The vector registers of the CPU that Numba compiles for."""

import platform

import numpy as np
from numba.core import config
from numba.core.codegen import get_host_cpu_features
from numpy.typing import DTypeLike, NDArray

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_ENABLED = {name[1:] for name in _FEATURES.split(",") if name.startswith("+")}

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")

if "avx512f" in _ENABLED:
    VECTOR_BYTES, REGISTERS = 64, 32
elif "avx2" in _ENABLED:
    VECTOR_BYTES, REGISTERS = 32, 16
elif platform.machine().lower() in ("aarch64", "arm64"):
    VECTOR_BYTES, REGISTERS = 16, 32
else:
    VECTOR_BYTES, REGISTERS = 16, 16

HAS_BFLOAT16 = "avx512bf16" in _ENABLED and VECTOR_BYTES == 64
# AMD's cores, which alone have SSE4a, do them at twice the float32 rate. Intel's gain nothing.
HAS_QUICK_BFLOAT16 = HAS_BFLOAT16 and "sse4a" in _ENABLED

CACHE_LINE = 64


def lane_count(dtype: DTypeLike) -> int:
    """How many numbers of this type one vector register holds."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def padded(count: int, dtype: DTypeLike) -> int:
    """`count`, rounded up to whole vectors."""
    return count + -count % lane_count(dtype)


def aligned_zeros(count: int, dtype: DTypeLike) -> NDArray:
    """Zeros that start on a cache line, so that no whole vector straddles two."""
    size = count * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -memory.__array_interface__["data"][0] % CACHE_LINE
    return memory[start : start + size].view(dtype)
