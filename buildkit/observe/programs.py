"""Says what a program may do behind the recorder's back."""

from __future__ import annotations

import os
import re

from buildkit.binary import elf

# These ask for each variable by `getenv`, or are shells, whose text names what they take. They
# make their system calls through the C library.
_PLAIN = frozenset(
    """[ __nvcc_device_query ar as base64 basename bash bin2c bison bzip2 c++ cat cc cc1 cc1plus
    ccache chmod cicc clang clang++ cmake cmp collect2 cp cpp cudafe++ cuobjdump cut dash date
    diff dirname echo env expr f951 false fatbinary find flex flock g++ gcc getconf gfortran git
    grep gzip head hostname id install ksh ld lld ln ls lto1 m4 md5sum mkdir mktemp mv nice ninja
    nm nproc nvcc nvidia-smi nvlink objcopy objdump od patch pkg-config pkgconf printf ptxas pwd
    ranlib readelf readlink realpath rm rmdir sed seq sh sha1sum sha256sum sleep sort stat strip
    tail tar tee test timeout touch tr true uname uniq unzip wc which xargs xxd xz zsh
    zstd""".split()  # noqa: SIM905
)
_DECORATION = re.compile(
    r"^.*-(?:gnu\w*|musl\w*|eabi|elf|llvm)-|^llvm-|-[\d.]+$|\.(?:bfd|gold|lld)$"
)
_INTERPRETER = re.compile(rb"#! *(\S+)")
# On x86-64: `syscall`, between the choice of a call that looks at files and a use of its result.
_SYSTEM_CALL = re.compile(
    rb"(?:\xb8(?:[\x02\x04\x06\x15\x4e\x59\xd9]\0|[\x01\x06\x0b\x0d\x4c\xb5\xb7]\x01)\0\0"
    rb"|\x48\x89\xf8|\x48\x8b\x45).{0,48}\x0f\x05"
    rb"(?:[\x41\x48\x49]?(?:\x85\xc0|\x89[\x45\xc1-\xc7]|\x3d[\0\x01]\xf0|\x83\xf8)|\x31[\xc0-\xf6]|\xc3\x66)",
    re.DOTALL,
)


def is_plain(path: str, script: bytes) -> bool:
    """Whether the recorder is known to see all that it takes. A script goes by its interpreter."""
    if script:
        found = _INTERPRETER.match(script)
        return not found or is_plain(os.fsdecode(found[1]), b"")
    name = _DECORATION.sub("", os.path.basename(path))
    return name in _PLAIN or name.startswith(("git-", "lto-", "clang-scan-"))


def makes_own_calls(path: str) -> bool:
    """Whether a program holds system calls of its own, as Rust's `rustix` leaves them."""
    try:
        program = elf.Elf(elf.load(path))
        code = program.section(".text")
        return bool(code and _SYSTEM_CALL.search(program.contents(code)))
    except (OSError, elf.FormatError):
        return False
