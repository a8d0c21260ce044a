"""What the launcher does for a compiler that `buildkit run` has caught."""

from __future__ import annotations

import gc
import importlib
import os

from buildkit.base import documents
from buildkit.base.errors import exit_status
from buildkit.compile import executing, launcher
from buildkit.compile.command import Command
from buildkit.drivers.run import launches, rust_link
from buildkit.freshness.configured import OBSERVED_APART

_DECLINED = -1


def load_ahead() -> None:
    """Loads in the server what each of its children would otherwise load for itself."""
    for module in ("execution", "job_slots", "memory"):
        importlib.import_module(f"buildkit.compile.{module}")
    importlib.import_module("buildkit.freshness.retention")
    documents.hasher(1 << 30)  # OpenSSL's.
    executing.load_ahead()
    gc.freeze()


def leaves_no_state() -> bool:
    """Whether the step that has just ended lets this process take another."""
    return not any(map(os.environ.get, ("BUILDKIT_EXECUTOR", "BUILDKIT_REMOTE")))


def perform(argv: list[str], pid: int) -> int | None:
    """The step's status, or None if the compiler is to run by itself."""
    status = exit_status(lambda: _perform(argv, pid), "buildkit: ")
    return None if status == _DECLINED else status


def _perform(argv: list[str], pid: int) -> int:
    environment = os.environ
    # The step sees the environment that it would see without `buildkit run`, and so has its keys.
    theirs = environment.pop("LD_PRELOAD", "").replace(environment.pop("BUILDKIT_PRELOAD", ""), "")
    if theirs.strip(" :"):
        environment["LD_PRELOAD"] = theirs.strip(" :")
    if any(word.startswith("conftest.") for word in argv):  # One of autoconf's trials.
        return _DECLINED
    if rust_link.is_one(argv):
        done = rust_link.link(argv)
    else:
        command = launcher.understood(argv)
        done = _compile(command) if command and not _is_trial(command) else None
    if done is None:
        return _DECLINED
    step, layout = done
    launches.report(step, layout, pid)
    if not launches.is_held_back(step.event.kind, step.event.source, launches.is_in_script()):
        launcher.show(step)
    return step.event.status


def _is_trial(command: Command) -> bool:
    """Meson's, like CMake's, are thrown away. A path such as /dev/fd/5 is the caller's alone."""
    paths = [*command.inputs, command.output]
    return any("/meson-private/" in path or path.startswith(("/dev/", "/proc/")) for path in paths)


def _compile(command: Command) -> launcher.Done:
    if "CARGO_MANIFEST_DIR" in os.environ and "OUT_DIR" in os.environ:
        os.environ["BUILDKIT_TREE"] = os.environ["OUT_DIR"]  # Its name holds a hash of features.
    elif os.path.exists("build.ninja") and not os.path.exists("CMakeCache.txt"):
        os.environ["BUILDKIT_TREE"] = os.getcwd()
    return launcher.perform(command, OBSERVED_APART)
