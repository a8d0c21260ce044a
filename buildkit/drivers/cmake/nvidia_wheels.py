"""Makes NVIDIA's wheels serve CMake as a toolkit would.

They keep their libraries where nvcc does not look, and lack links such as libcudart.so.
"""

from __future__ import annotations

import os
import re

from buildkit.project.foreign_files import names_in
from buildkit.project.toolchain import Toolchain


def libraries(nvcc: str) -> str | None:
    """Their folder, if this nvcc is a wheel's."""
    names = names_in(folder := f"{os.path.dirname(os.path.dirname(nvcc))}/lib")
    has_runtime = any(name.startswith("libcudart.so.") for name in names)
    return folder if has_runtime and "libcudart.so" not in names else None


def defines(nvcc: str) -> dict[str, str]:
    folder = libraries(nvcc)
    if folder is None:
        return {}
    shared = filter(None, map(re.compile(r"lib(\w+)\.so\.\d+").fullmatch, names_in(folder)))
    found = {f"CUDA_{name[1]}_LIBRARY": f"{folder}/{name[0]}" for name in shared}
    # nvcc echoes the flag unquoted, so CMake cuts a folder with a space short for the host's links.
    kinds = ("EXE", "MODULE", "SHARED") if " " in folder else ()
    flags = ["CMAKE_CUDA_FLAGS_INIT", *(f"CMAKE_{kind}_LINKER_FLAGS_INIT" for kind in kinds)]
    runtime = found.get("CUDA_cudart_LIBRARY", "")
    return {**dict.fromkeys(flags, f'"-L{folder}"'), **found, "CUDA_CUDART": runtime}


def lost_flag(toolchain: Toolchain, said: str) -> str | None:
    """A project that sets CMAKE_CUDA_FLAGS before it enables CUDA drops our first value for it."""
    folder = libraries(toolchain.nvcc) if toolchain.nvcc and "-lcudadevrt:" in said else None
    return f"-L{folder}" if folder and f"-L{folder}" not in toolchain.flags else None
