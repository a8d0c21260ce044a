"""Asks a compiler its version, and which of our flags it takes.

The asking is recorded like a step, so its answer serves for as long as its facts hold.
"""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from buildkit.base import documents
from buildkit.compile.command import NVCC, Command
from buildkit.compile.context import StepContext
from buildkit.observe.facts import merge
from buildkit.observe.observer import COMPILER


class Compiler(NamedTuple):
    version: str
    takes_seed: bool = False
    takes_source_name: bool = False


def _interview(family: str, ask: Callable[..., tuple[bool, str]]) -> Compiler:
    text = ask("--version")[1]
    found = re.search(r"\bV(\d[\d.]+)" if family == NVCC else r" (\d+\.\d+\.\d+)", text)
    name = "clang" if "clang" in text else family
    version = f"{name} {found[1]}" if found else name
    if family != NVCC:
        return Compiler(version)
    trial = ["--dryrun", "--objdir-as-tempdir", "-x", "cu", "-c", os.devnull]
    takes_seed, steps = ask(*trial, "--frandom-seed=1")
    steps = steps if takes_seed else ask(*trial)[1]
    return Compiler(version, takes_seed, "--orig_src_path_name" in steps)


def _identify(context: StepContext, command: Command) -> Compiler:
    program = command.program[-1]
    saved = f"{context.project.folder}/compilers/{documents.digest_value(program)[:24]}"
    known = documents.read_cache(saved)
    if known and context.cache.sources_now().holds(known["facts"]):
        return Compiler(*known["answer"])
    statuses, started = [], time.time_ns()
    with context.recording() as recording:

        def ask(*arguments: str) -> tuple[bool, str]:
            environment = {**recording.environment, "LC_ALL": "C"}
            done = context.processes.run([program, *arguments], command.cwd, environment)
            statuses.append(done.status)
            return done.status == 0, done.stdout + done.stderr

        compiler = _interview(command.family, ask)
        seen = context.observer.observe(recording, COMPILER, started).inputs
    if not any(statuses) and program.startswith("/"):  # A refusal may be a passing failure.
        facts = merge([seen.sources, seen.system])
        documents.write_cache(saved, {"answer": list(compiler), "facts": facts})
    return compiler


class Compilers:
    """Asks each compiler once in a build. Safe to share between threads."""

    def __init__(self, context: StepContext) -> None:
        self._context, self._first_use = context, threading.Lock()
        self._known: dict[str, Compiler] = {}

    def of(self, command: Command) -> Compiler:
        name = command.program[-1]
        with self._first_use:
            if name not in self._known:
                self._known[name] = _identify(self._context, command)
        return self._known[name]
