"""What we know of the programs that decide which steps to run, and of the notes that they keep."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping

from buildkit.observe.steps import ARCHIVE, DEVICE_CODE, LINKED, PACKAGE, Output
from buildkit.project.foreign_files import text_of
from buildkit.project.root import with_parents

# These read their rules anew at each start, and redo every step whose command has changed.
TRACKERS = ("cargo", "ninja")
# These ask only for dates, and stop at a failure: no step's status or words steer them otherwise.
SCHEDULERS = (*TRACKERS, "make")
# A process that writes one of these has configured a build tree.
TREE_RULES = ("/build.ninja", "/CMakeFiles/cmake.check_cache")
# Tools write these, but they hold the user's choices: they are sources.
_CHOICES = ("/Cargo.lock", "/CMakeCache.txt", "/meson-private/coredata.dat", "/uv.lock")
_NOTES = re.compile(
    r"/\.ninja_(?:log|deps|lock)[^/]*$|/CMakeFiles/(?:Progress|.*/(?:compiler_)?depend\.\w+$)"
    r"|/meson-logs/|\.(?:dist|egg)-info(?:/|$)|/\.git/(?!.*(?:HEAD|refs)\b)|/__pycache__(?:/|$)"
    r"|/\.cache/(?:pip|uv|go-build|ccache)(?:/|$)|/\.(?:npm|ccache)/|/go/telemetry(?:/|$)"
)
_UV_CACHE = re.compile(r"/(?:archive|files)-v\d+/")  # Wherever UV_CACHE_DIR puts it.
_DEPENDENCY_LIST = re.compile(r"\.(?:d|dep|deps|P|Po|Plo|Tpo)$")
_ASSIGNMENT = re.compile(r"(?m)^[ \t]*(?:\w+ +)?[\w.-]+ *[:+?!]*=")
_ON_A_HOST = re.compile(r"[^-/:][^/:]*:")
_LOCAL_GIT = frozenset(("apply", "archive", "merge-file", "checkout-index", "hash-object"))
_REHEARSAL = re.compile(
    r"-[Bdiknprstvw]*[nt][Bdikprsvw]*|--dry-run|--just-print|--touch|--question|--unit-graph|--build-plan"
)
_ONLY_PACE = re.compile(
    r"\0(?:(?:-j|--jobs|--parallel|-l)[\0=]?\d*|-[sk]|--silent|--keep-going)(?=\0|$)"
)


def script_folder(environment: Mapping[str, str], is_script: bool) -> str | None:
    """The folder of the cargo build script that a child of cargo is, or compiles the crate of."""
    mark = "NUM_JOBS" if is_script else "CARGO_CRATE_NAME"
    is_both = is_script and "CARGO_CRATE_NAME" in environment
    return environment.get("OUT_DIR") if mark in environment and not is_both else None


def fetches(program: str, argv: list[str]) -> bool:
    """What it writes then comes from the network, which no fact covers: it counts as a source."""
    tool = program.partition("-")[0]
    if tool in ("rsync", "scp"):
        return any(_ON_A_HOST.match(word) for word in argv[1:])
    if tool == "git":
        return _LOCAL_GIT.isdisjoint(argv)
    return tool in ("curl", "wget", "svn") and not any(w.startswith("file:") for w in argv)


def holds_choices(path: str) -> bool:
    return path.endswith(_CHOICES)


@functools.lru_cache(maxsize=4096)
def _is_below(folder: str, *marks: str) -> bool:
    return any(os.path.exists(f"{each}/{mark}") for each in with_parents(folder) for mark in marks)


def is_cargos_output(path: str) -> bool:
    return _is_below(os.path.dirname(path), ".cargo-lock", ".cargo-build-lock", ".rustc_info.json")


def is_downloaded_crate(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{mark}") for mark in (".cargo-ok", ".cargo-checksum.json"))


def forget_folders() -> None:
    """Call this after a build, which may have made some of the marks that are looked for."""
    _is_below.cache_clear()


def is_note(program: str, path: str) -> bool:
    """Whether `program` keeps this file only to know what it need not do again."""
    if _NOTES.search(path) or (program == "uv" and _UV_CACHE.search(path)):
        return True
    if program in SCHEDULERS and _DEPENDENCY_LIST.search(path):
        return program != "make" or not _ASSIGNMENT.search(text_of(path))
    if program == "cargo" and not path.endswith(("config.toml", "/config")):
        return (
            "/.cargo/" in path
            or "/.git/" in path
            or is_cargos_output(path)
            or _is_below(os.path.dirname(path), "CACHEDIR.TAG")
        )
    return "/incremental/" in path and is_cargos_output(path)


def only_rehearses(program: str, argv: list[str]) -> bool:
    """Whether a scheduler is told to do anything but build."""
    options = argv[1 : (*argv, "--").index("--")] if program in SCHEDULERS else []
    verb = next((word for word in options if word[:1] not in ("-", "+")), "")
    if program == "cargo" and verb in ("clean", "fetch", "metadata", "tree", "update", "vendor"):
        return True
    return any(_REHEARSAL.fullmatch(word) or (program, word) == ("make", "-q") for word in options)


def without_pace(words: list[str]) -> str:
    """A command line, less the options that only say how fast or how loudly to build."""
    is_scheduler = os.path.basename(words[0]) in (*SCHEDULERS, "gmake", "cmake", "meson")
    return _ONLY_PACE.sub("", "\0".join(words)) if is_scheduler else "\0".join(words)


def worth_showing(binaries: list[str], files: Mapping[str, Output]) -> list[str]:
    """A command's programs, less cargo's inner copies; else its archives or objects."""
    inner = {
        path for path in binaries if re.search(r"/(?:deps|build)/", path) and is_cargos_output(path)
    }
    inner = {path for path in inner if not _is_lifted(path)}
    lifted = {files[path]["digest"] for path in binaries if path not in inner}
    tests = {
        p for p in inner if re.search(r"/deps/[^/.]+$", p) and files[p]["digest"] not in lifted
    }
    shown = [path for path in binaries if path not in inner or path in tests]
    final = [path for path in shown if files[path]["kind"] in (LINKED, DEVICE_CODE, PACKAGE)]
    return sorted(final or [path for path in shown if files[path]["kind"] == ARCHIVE] or shown)


def _is_lifted(path: str) -> bool:
    return os.path.exists(os.path.dirname(path) + "/.cargo-lock")
