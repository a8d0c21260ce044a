"""Asks which GPUs and driver this machine has: through CuPy where installed, else the driver."""

from __future__ import annotations

import importlib.util
import subprocess
import sys
from typing import NamedTuple

_CUPY = """
from cupy.cuda import runtime
gpus = [runtime.getDeviceProperties(index) for index in range(runtime.getDeviceCount())]
print(runtime.driverGetVersion(), *(gpu["major"] * 10 + gpu["minor"] for gpu in gpus))
"""
_DRIVER = """
import ctypes
cuda, value = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
def ask(function, *arguments):
    assert function(ctypes.byref(value), *arguments) == 0
    return value.value
assert cuda.cuInit(0) == 0
gpus, attribute = range(ask(cuda.cuDeviceGetCount)), cuda.cuDeviceGetAttribute
archs = [ask(attribute, 75, gpu) * 10 + ask(attribute, 76, gpu) for gpu in gpus]
print(ask(cuda.cuDriverGetVersion), *archs)
"""


class Machine(NamedTuple):
    gpus: list[int]  # Such as 90.
    driver: tuple[int, int] | None  # The newest CUDA version that it supports.


def ask() -> Machine:
    """In a child, so that a driver that hangs or crashes does not take doctor with it."""
    for script in [_CUPY, _DRIVER] if importlib.util.find_spec("cupy") else [_DRIVER]:
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-c", script], capture_output=True, timeout=30
            )
            version, *gpus = map(int, done.stdout.split())
        except (ValueError, subprocess.TimeoutExpired):
            continue
        return Machine(sorted(set(gpus)), (version // 1000, version % 1000 // 10))
    return Machine([], None)
