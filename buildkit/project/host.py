"""The machine itself: what `native` means here, and how much may run at once."""

from __future__ import annotations

import os
import sys

from buildkit import __version__
from buildkit.base import documents
from buildkit.project import environment as variables

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

_CPU_FIELDS = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU impl", "CPU part")


def _read(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(16384).decode(errors="replace")
    except OSError:
        return ""


def describe(what: str, environment: Mapping[str, str]) -> str:
    """The value of the fact `host:what`."""
    if what == "environment":
        return variables.digest_of_all(environment)
    if what == "cpu":
        first = _read("/proc/cpuinfo").partition("\n\n")[0].splitlines()
        return documents.digest_value([line for line in first if line.startswith(_CPU_FIELDS)])
    if what == "gpu":
        return documents.digest_value(_gpu_identity(environment))
    return documents.digest_value([sys.prefix, __version__])  # A release may configure otherwise.


def _has_gpu_driver() -> bool:
    return os.path.exists("/dev/nvidiactl") or os.path.exists("/dev/dxg")


def _gpu_identity(environment: Mapping[str, str]) -> object:
    if not _has_gpu_driver():
        return None
    folder = "/proc/driver/nvidia/gpus"
    cards = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    models = [_read(f"{folder}/{card}/information").partition("\n")[0] for card in cards]
    # Asking the driver takes most of a second, so it is the last resort.
    return [models if any(models) else gpu_archs(), environment.get("CUDA_VISIBLE_DEVICES")]


_ASK_DRIVER = """
import ctypes
cuda, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
if cuda.cuInit(0) == 0 and cuda.cuDeviceGetCount(ctypes.byref(count)) == 0:
    for device in range(count.value):
        major, minor = ctypes.c_int(), ctypes.c_int()
        cuda.cuDeviceGetAttribute(ctypes.byref(major), 75, device)
        cuda.cuDeviceGetAttribute(ctypes.byref(minor), 76, device)
        print(major.value * 10 + minor.value)
"""


def gpu_archs() -> list[str]:
    """The architectures of the visible GPUs, such as ["90"]."""
    if not _has_gpu_driver():
        return []
    import subprocess

    # In a child, because a process that has started the driver can no longer fork and use it.
    asked = subprocess.run([sys.executable, "-IS", "-c", _ASK_DRIVER], capture_output=True)
    return sorted(set(asked.stdout.decode().split()), key=int)


def _control_groups(controller: str) -> Iterator[str]:
    """The folders of our cgroup and its parents, in either version of the hierarchy."""
    for line in _read("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            parts = group.rstrip("/").split("/")
            for depth in range(len(parts), 0, -1):
                yield f"/sys/fs/cgroup/{controllers}{'/'.join(parts[:depth])}"


def _number(text: str, label: str = "") -> int | None:
    words = text.split()
    if label:
        words = words[words.index(label) + 1 :] if label in words else []
    return int(words[0]) if words and words[0].isdigit() else None


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0))
    for group in _control_groups("cpu"):
        limit = _read(f"{group}/cpu.max").split() or [
            _read(f"{group}/cpu.cfs_{part}_us").strip() for part in ("quota", "period")
        ]
        if len(limit) == 2 and all(word.isdigit() for word in limit):
            cores = min(cores, -(-int(limit[0]) // int(limit[1])))
    return max(cores, 1)


def usable_memory() -> int:
    """The bytes that new processes can take, within every cgroup limit."""
    free = (_number(_read("/proc/meminfo"), "MemAvailable:") or 1 << 30) * 1024
    for group in _control_groups("memory"):
        limit = _number(_read(f"{group}/memory.max") or _read(f"{group}/memory.limit_in_bytes"))
        if limit:
            usage = _read(f"{group}/memory.stat")
            free = min(free, limit - (_number(usage, "anon") or _number(usage, "total_rss") or 0))
    return max(free, 0)
