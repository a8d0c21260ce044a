"""What we know of PyTorch: what importing it loads, and where it builds kernels at run time."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from buildkit.project.foreign_files import text_of
from buildkit.project.layout import is_within

SHARED_FIRST = "libtorch_global_deps.so"  # `import torch` offers this one's symbols to all.
LOADED = ("libtorch_python.so", "libtorch.so", "libc10.so")
_LIBRARY = re.compile(r"lib(?:torch|c10)(?:_\w+)?\.so")
_NAMESPACE = re.compile(r"_Z(?:T[ISV])?N[KVRO]*(?:2at|3c10|5torch|4c10d|6caffe2)\d|aoti_torch_")
_LOCAL_FILE_SYSTEMS = (b"ext4", b"xfs", b"btrfs", b"zfs", b"f2fs", b"tmpfs", b"overlay")
_PACKAGE = re.compile(r"-isystem '?(/(?:(?! -).)*?/torch)/include\b")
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


def is_its_rules(path: str) -> bool:
    return path.endswith("/build.ninja") and bool(sources_in(os.path.dirname(path)))


def _build_folders(environment: Mapping[str, str], holding: str) -> Iterator[str]:
    """There is one for each name that was given to `load` or `load_inline`, by any project."""
    cache = environment.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    pattern = glob.escape(cache) + "/torch_extensions/*/*"
    if chosen := environment.get("TORCH_EXTENSIONS_DIR"):
        pattern = glob.escape(chosen) + "/*"
    for path in sorted(glob.glob(f"{pattern}/{holding}")):
        yield os.path.realpath(os.path.dirname(path))


def _compiles_from(folder: str, root: str) -> bool:
    return any(is_within(os.path.realpath(source), root) for source in sources_in(folder))


def build_folders_of(root: str, environment: Mapping[str, str]) -> list[str]:
    """Those that compile the sources of the project at `root`."""
    return [f for f in _build_folders(environment, "build.ninja") if _compiles_from(f, root)]


def _leaves_its_lock(folder: str) -> bool:
    """A newer torch has the kernel hold the lock, and its file is always there."""
    found = _PACKAGE.search(text_of(f"{folder}/build.ninja"))
    return bool(found and "with FileLock(" in text_of(f"{found[1]}/utils/cpp_extension.py"))


def abandoned_locks(root: str, environment: Mapping[str, str]) -> list[str]:
    """`load` keeps its lock open while it builds, and waits for as long as the file is there.

    `load_inline` has its sources in the folder itself, so that one may be any project's.
    """
    folders = (f for f in _build_folders(environment, "lock") if not _leaves_its_lock(f))
    locks = {f"{f}/lock" for f in folders if _compiles_from(f, root) or _compiles_from(f, f)}
    for descriptor in glob.iglob("/proc/[0-9]*/fd/*") if locks else ():
        with suppress(OSError):
            locks.discard(os.readlink(descriptor))
    return sorted(lock for lock in locks if _is_ours(lock))


def _is_ours(path: str) -> bool:
    """Another user's open files are hidden from us."""
    with suppress(OSError):
        return os.geteuid() in (0, os.stat(path).st_uid)
    return False


def is_on_local_disk(path: str) -> bool:
    """So that no other machine can be using it."""
    with suppress(OSError), open("/proc/self/mountinfo", "rb") as mounts:
        device = os.stat(path).st_dev
        number = b"%d:%d" % (os.major(device), os.minor(device))
        kinds = (row.partition(b" - ")[2].split()[0] for row in mounts if row.split()[2] == number)
        return next(kinds, b"") in _LOCAL_FILE_SYSTEMS
    return False
