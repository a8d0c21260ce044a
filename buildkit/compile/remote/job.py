"""A pass as this machine would run it, and as a job that any machine can."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from buildkit.base import documents
from buildkit.base.processes import Finished
from buildkit.compile.context import StepContext

# A tool that asks for its folder is given this name, which is the same on every worker.
WORKER_FOLDER = "/proc/self/cwd"
_SHELL = ["/bin/sh", "-c"]
_TOOLKIT_VARIABLE = "$CICC_PATH"
_QUOTED = re.compile(r'"(?:[^"\\$`]|\\["\\])*"' + r"|'[^']*'")
_PLAIN = re.compile(r"[\w \t=.,:/+@%-]*")


class StaysHere(Exception):
    """Another machine might not give this pass's exact result."""


@dataclass
class Job:
    """Paths are relative to a folder that holds nothing else."""

    arguments: list[str]
    tools: dict[str, str]  # To their paths on this machine.
    inputs: dict[str, bytes]
    outputs: list[str]
    environment: dict[str, str] = field(
        default_factory=lambda: {"PWD": WORKER_FOLDER, "TMPDIR": "."}
    )

    def lay_out(self, folder: str) -> None:
        for name, data in self.inputs.items():
            documents.write_bytes(f"{folder}/{name}", data)
        for name, path in self.tools.items():
            os.makedirs(os.path.dirname(f"{folder}/{name}"), exist_ok=True)
            os.symlink(path, f"{folder}/{name}")


@dataclass
class Answer:
    finished: Finished
    files: dict[str, bytes]  # The outputs that were written.


class Call:
    """A command that a step is about to run, in `environment`, which holds its recorder."""

    def __init__(
        self, context: StepContext, argv: list[str], cwd: str, environment: Mapping[str, str]
    ) -> None:
        self.context, self.cwd, self.environment = context, cwd, environment
        self._through_shell = argv[:-1] == _SHELL
        self.words = _words_of(argv[-1]) if self._through_shell else argv

    @property
    def program(self) -> str:
        return self.words[0].replace(_TOOLKIT_VARIABLE, self.environment.get("CICC_PATH", ""))

    @property
    def folder_as_seen(self) -> str:
        """Compilers prefer $PWD, which may lead through a link."""
        given = self.environment.get("PWD", "")
        is_right = given[:1] == "/" and os.path.realpath(given) == os.path.realpath(self.cwd)
        return given if is_right else os.path.realpath(self.cwd)

    def path(self, name: str) -> str:
        return os.path.join(self.cwd, name)

    def with_arguments(
        self,
        arguments: list[str],
        cwd: str | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> Finished:
        """Starts the program just as the command would, so the recorder sees the same."""
        argv = [self.words[0], *arguments]
        if self._through_shell:
            program = f'"{argv[0]}"' if _TOOLKIT_VARIABLE in argv[0] else shlex.quote(argv[0])
            argv = [*_SHELL, f"{program} {shlex.join(arguments)}"]
        return self.context.processes.run(argv, cwd or self.cwd, environment or self.environment)


def _words_of(line: str) -> list[str]:
    """None of them if the shell would do more than split the line."""
    rest = _QUOTED.sub("", line.replace(f'"{_TOOLKIT_VARIABLE}/', '"', 1))
    return shlex.split(line) if _PLAIN.fullmatch(rest) else []


class Portable(Protocol):
    """A kind of pass that can travel. Both methods may raise StaysHere."""

    output: str  # The path that tells this pass from the project's others.

    def prepare(self, scratch: str) -> Job:
        """Also has the recorder see what it would see of the pass."""

    def conclude(self, answer: Answer, scratch: str) -> Finished:
        """Leaves the outputs where the command would have."""
