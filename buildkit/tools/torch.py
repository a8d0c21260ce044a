"""What we know of PyTorch: what importing it loads, and where it builds kernels at run time."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping

from buildkit.project.foreign_files import text_of
from buildkit.project.layout import is_within

SHARED_FIRST = "libtorch_global_deps.so"  # `import torch` offers this one's symbols to all.
LOADED = ("libtorch_python.so", "libtorch.so", "libc10.so")
_LIBRARY = re.compile(r"lib(?:torch|c10)(?:_\w+)?\.so")
_NAMESPACE = re.compile(r"_Z(?:T[ISV])?N[KVRO]*(?:2at|3c10|5torch|4c10d|6caffe2)\d|aoti_torch_")
_COMPILED = re.compile(r"^build .*?(?<!\$): (?:cuda_)?compile (.+)$", re.MULTILINE)


def is_needed_by(libraries: Iterable[str]) -> bool:
    return any(map(_LIBRARY.fullmatch, libraries))


def owns(symbol: str) -> bool:
    return bool(_NAMESPACE.match(symbol))


def sources_in(folder: str) -> list[str]:
    """What `torch.utils.cpp_extension.load` last compiled in `folder`, if anything."""
    text = text_of(f"{folder}/build.ninja")
    listed = _COMPILED.findall(text) if "-DTORCH_EXTENSION_NAME=" in text else []
    return [os.path.join(folder, re.sub(r"\$(.)", r"\1", each)) for each in listed]


def build_folders(environment: Mapping[str, str]) -> Iterator[str]:
    """One for each name that was given to `load` or `load_inline`, by any project."""
    cache = environment.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    patterns = [glob.escape(cache) + "/torch_extensions/*/*"]
    if chosen := environment.get("TORCH_EXTENSIONS_DIR"):
        patterns = [glob.escape(chosen) + "/*"]
    for pattern in patterns:
        for path in sorted(glob.glob(pattern + "/build.ninja")):
            yield os.path.realpath(os.path.dirname(path))


def build_folders_of(root: str, environment: Mapping[str, str]) -> list[str]:
    """Those outside the project at `root` that compile its sources."""
    return [
        folder
        for folder in build_folders(environment)
        if not is_within(folder, root)
        and any(is_within(os.path.realpath(source), root) for source in sources_in(folder))
    ]
