"""Loads the native library that matches the sources beside this package, and no other."""

from __future__ import annotations

import ctypes
import os
from _thread import allocate_lock

import buildkit

_TARGET = "groth16"
_PACKAGE = os.path.dirname(os.path.realpath(__file__))
# An installed package carries the sources inside it; a checkout has them next door.
_INSTALLED = os.path.isfile(os.path.join(_PACKAGE, "csrc", "CMakeLists.txt"))
_ROOT = os.path.join(_PACKAGE, "csrc") if _INSTALLED else os.path.dirname(_PACKAGE)
_PREBUILT = os.path.join(_PACKAGE, "prebuilt")


class Library:
    """The loaded library, with the fingerprint that it reports itself."""

    def __init__(self, path: str) -> None:
        self.path = path
        try:
            self.functions = ctypes.CDLL(path)
        except OSError as error:
            cause = f"it cannot be loaded: {error}"
            raise buildkit.StaleBuildError(path, cause, "run `buildkit build`") from None
        self.functions.g16_fingerprint.restype = ctypes.c_char_p
        self.fingerprint: str = self.functions.g16_fingerprint().decode()


_loaded: Library | None = None
_loading = allocate_lock()


def load_if_built() -> None:
    """The import assertion. It never compiles, unless BUILDKIT_AUTO=1 asks for that."""
    global _loaded
    _warn_of_another_checkout()
    if os.path.isdir(_PREBUILT) and not os.environ.get("BUILDKIT_PIN"):
        _loaded = _open_prebuilt()
    elif artifact := buildkit.locate(_ROOT, _TARGET):
        _loaded = _open(os.fspath(artifact.path), artifact.fingerprint)


def load() -> Library:
    """The library, built first if there is no build yet."""
    global _loaded
    with _loading:
        if _loaded is None:
            load_if_built()
        if _loaded is None:
            built = buildkit.build(_ROOT, targets=(_TARGET,)).artifacts
            artifact = next(each for each in built if each.target == _TARGET)
            _loaded = _open(os.fspath(artifact.path), artifact.fingerprint)
        return _loaded


def _open_prebuilt() -> Library:
    """A platform wheel's library, checked against its manifest before any of it runs."""
    import hashlib
    import json

    path = os.path.join(_PREBUILT, f"lib{_TARGET}.so")
    try:
        with open(os.path.join(_PREBUILT, "manifest.json"), "rb") as file:
            manifest = json.load(file)
        with open(path, "rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == manifest["sha256"]:
                return _open(path, manifest["fingerprint"])
        cause = "it is not the library that this wheel was made with"
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = f"it cannot be checked against its manifest: {error}"
    raise buildkit.StaleBuildError(path, cause, "install the wheel again")


def _open(path: str, fingerprint: str) -> Library:
    library = Library(path)
    if library.fingerprint != fingerprint:
        raise buildkit.StaleBuildError(
            library.path,
            f"it reports fingerprint {library.fingerprint or 'none'}, not {fingerprint}",
            "run `buildkit build`",
        )
    expected = os.environ.get("PROVER_EXPECT_FINGERPRINT", "").strip().lower()
    if expected and expected != library.fingerprint:
        raise buildkit.StaleBuildError(
            library.path,
            f"its fingerprint is {library.fingerprint}; PROVER_EXPECT_FINGERPRINT is {expected}",
            "build the sources that were expected, or unset PROVER_EXPECT_FINGERPRINT",
        )
    return library


def _warn_of_another_checkout() -> None:
    """Edits in the current folder do nothing if the package came from somewhere else."""
    marks = ("csrc/include/groth16.h", "prover/_library.py")
    if all(map(os.path.exists, marks)) and not os.path.samefile("prover", _PACKAGE):
        import warnings

        warnings.warn(
            f"prover was imported from {_PACKAGE} and uses the sources there, not those in the "
            "current folder; `pip install -e .` switches to these",
            stacklevel=1,
        )
