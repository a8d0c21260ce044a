"""Which environment variables count as inputs. Values are hashed, never stored."""

from __future__ import annotations

import os

from buildkit.base import documents

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

# These describe the terminal, the session or our own plumbing, and differ from run to run.
_IGNORED = frozenset(
    """_ CARGO_MAKEFLAGS CLICOLOR CLICOLOR_FORCE COLORTERM COLUMNS DBUS_SESSION_BUS_ADDRESS
    DISPLAY GCC_COLORS GCC_URLS LINES LS_COLORS MAKEFLAGS MAKELEVEL MFLAGS NINJA_STATUS NOCOLOR
    NO_COLOR OLDPWD PS1 PWD PYTEST_CURRENT_TEST SHLVL STY TEMP TMP TMPDIR TMUX TMUX_PANE
    WINDOWID""".split()  # noqa: SIM905
)
_IGNORED_PREFIXES = ("BUILDKIT_", "CCACHE_", "SCCACHE_", "SSH_", "TERM", "VSCODE_", "XDG_SESSION")
REAL_PATHS = "BUILDKIT_REAL_PATHS"  # The one variable of ours that changes what is built.
# For a compiler these choose only the language of messages, or programs that are tracked anyway.
_IGNORED_BY_COMPILERS = ("LANG", "LC_", "PATH")
# Tracked even if no tool is seen to ask: the loader reads its variables without getenv.
ALWAYS = ("LD_LIBRARY_PATH", "LD_PRELOAD", "NVCC_APPEND_FLAGS", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS")
# A change in these makes a step run again, but only its effects reach the fingerprint.
NOT_IN_STAMPS = frozenset(("HOME", "LD_LIBRARY_PATH", "LD_PRELOAD", "USER"))
_FOR_COMPILERS = (
    "ARCH",
    "CC",
    "CPATH",
    "CUDAARCHS",
    "CUDACXX",
    "CUDAHOSTCXX",
    "CXX",
    "NVCC",
    "NVCC_CCBIN",
)
_FOR_COMPILERS_ENDINGS = (
    "FLAGS",
    "GENCODE",
    "COMPUTE_CAP",
    "CUDA_ARCH",
    "ARCH_LIST",
    "INCLUDE_PATH",
)


def is_tracked(name: str, by_compiler: bool = False) -> bool:
    if name in _IGNORED or (name.startswith(_IGNORED_PREFIXES) and name != REAL_PATHS):
        return False
    return not (by_compiler and name.startswith(_IGNORED_BY_COMPILERS))


def digest_of(environment: Mapping[str, str], name: str) -> str:
    value = environment.get(name)
    return "" if value is None else documents.digest_value([name, value])


def digest_of_all(environment: Mapping[str, str]) -> str:
    return documents.digest_value({k: v for k, v in environment.items() if is_tracked(k)})


def search_path(environment: Mapping[str, str]) -> list[str]:
    return [folder for folder in environment.get("PATH", os.defpath).split(":") if folder]


def which(program: str, environment: Mapping[str, str]) -> str | None:
    folders = [""] if "/" in program else search_path(environment)
    for folder in folders:
        path = os.path.join(folder, program)
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return os.path.abspath(path)
    return None


def digests_of_each(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: digest_of(environment, name) for name in environment if is_tracked(name)}


def for_compilers(environment: Mapping[str, str]) -> list[str]:
    """The variables that are set, and that build tools commonly turn into flags."""
    return sorted(
        name
        for name in environment
        if (name in _FOR_COMPILERS or name.endswith(_FOR_COMPILERS_ENDINGS)) and is_tracked(name)
    )
