"""Builds Filecoin's synthesis library, and loads it only if it matches its sources."""

import ctypes
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import weakref
from typing import Any

import buildkit
from prover._errors import BY_STATUS, FaultError, UnavailableError
from prover._library import _INSTALLED, _ROOT

SYNTHESIS = "libfilecoin_synthesis.so"
REFERENCE = "filecoin-reference"
# Names a folder whose two files are used as they are, with no check.
_OVERRIDE = "PROVER_FILECOIN_LIB"
_BUILD_IT = "run `prover filecoin build`"
_LONGEST_CAUSE = 500  # A parser's message may quote its input.

_SOURCES = _ROOT if _INSTALLED else os.path.join(_ROOT, "csrc")
_MANIFEST = os.path.join(os.path.realpath(os.path.join(_SOURCES, "filecoin")), "Cargo.toml")


def target_folder() -> str:
    """cargo's, one for each copy of the sources. An installed package may be read-only."""
    caches = os.environ.get("XDG_CACHE_HOME", "")
    caches = caches if os.path.isabs(caches) else os.path.expanduser("~/.cache")
    copy = hashlib.sha256(os.fsencode(_MANIFEST)).hexdigest()[:16]
    return os.path.join(caches, "prover", f"filecoin-{copy}")


def build() -> str:
    """Runs cargo under `buildkit run`, and returns the folder of what it made."""
    if not shutil.which("cargo"):
        raise UnavailableError("cargo", "it is not on PATH", "install Rust, as from rustup.rs")
    target = target_folder()
    cargo = ["cargo", "build", "--release", "--locked", "--manifest-path", _MANIFEST]
    command = [sys.executable, "-m", "buildkit", "run", "--", *cargo, "--target-dir", target]
    if status := subprocess.run(command, cwd=_ROOT, stdout=sys.stderr).returncode:
        cause = f"its build ended with status {status}"
        raise FaultError("the Filecoin library", cause, "mend the first error above")
    return os.path.join(target, "release")


@functools.cache
def locate(name: str) -> tuple[str, str | None]:
    """A built file's path, and its fingerprint unless the check was waived."""
    given = os.environ.get(_OVERRIDE)
    path = os.path.abspath(os.path.join(given or os.path.join(target_folder(), "release"), name))
    if not os.path.isfile(path):
        if given:
            raise UnavailableError(path, "there is no such file", f"mend or unset {_OVERRIDE}")
        raise UnavailableError("the Filecoin library", "it has not been built", _BUILD_IT)
    try:
        return path, None if given else buildkit.assert_fresh(path, _ROOT)
    except buildkit.StaleBuildError as error:
        raise buildkit.StaleBuildError(error.subject, error.cause, _BUILD_IT) from None


@functools.cache
def load() -> ctypes.CDLL:
    path, _ = locate(SYNTHESIS)
    try:
        functions = ctypes.CDLL(path)
    except OSError as error:
        raise UnavailableError(path, f"it cannot be loaded: {error}", _BUILD_IT) from None
    functions.filecoin_last_error.restype = ctypes.c_char_p
    functions.filecoin_job_describe.restype = ctypes.c_char_p
    return functions


def cap_threads(count: int | None) -> None:
    load().filecoin_set_threads(count or 0)


class Owned:
    """What `filecoin_<make>` hands over, freed with the last reference to it."""

    def __init__(self, make: str, free: str, *arguments: object, subject: str, fix: str) -> None:
        functions = load()
        self._as_parameter_ = ctypes.c_void_p()
        if status := functions[f"filecoin_{make}"](*arguments, ctypes.byref(self._as_parameter_)):
            cause = functions.filecoin_last_error().decode()[:_LONGEST_CAUSE]
            raise BY_STATUS.get(status, FaultError)(subject, cause, fix)
        weakref.finalize(self, functions[f"filecoin_{free}"], self._as_parameter_).atexit = False

    def view(self, struct: Any) -> Any:
        """The struct of groth16.h that it opens with. It is valid only while this object lives."""
        return ctypes.cast(self._as_parameter_, ctypes.POINTER(struct)).contents
