"""Reads the steps that `nvcc --dryrun` prints. Anything unfamiliar means that nvcc runs whole."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import dataclass, field

from buildkit.binary import elf
from buildkit.compile.command import COMPILE, NVCC, Command
from buildkit.project.environment import which

PREPROCESS, HOST = "preprocess", "host compile"
FRONT_END, CICC, PTXAS, FATBINARY = "cudafe++", "cicc", "ptxas", "fatbinary"
_DEPFILE = "-- Filter Dependencies -- > "
_VARIABLE = re.compile(r"(\w+)=(.*)")
# With these nvcc does work of its own, which its list of steps does not show.
_OWN_WORK = re.compile(r"--?(?:keep|save-temps|v$|verbose|time|clean|fdevice-time-trace|dryrun)")
_PLAIN_WRAPPER = re.compile(r"""exec +"?([^\s"'$`;&|<>]+)"?(?: +[\w=.,/+-]+)* +"\$@\"""")


@dataclass
class Pass:
    kind: str
    line: str  # For /bin/sh, as nvcc would run it.
    words: list[str]
    after: list[int] = field(default_factory=list)

    def value(self, option: str) -> str:
        return self.words[self.words.index(option) + 1] if option in self.words[:-1] else ""

    @property
    def name(self) -> str:
        if self.kind == CICC:
            return f"device {self.value('-arch')}"
        if self.kind == PTXAS:
            return " ".join(["ptxas", *re.findall(r" -arch=(\w+)", self.line)[:1]])
        if self.kind == PREPROCESS:
            arch = re.search(r" -D__CUDA_ARCH__=(\d+)0 ", self.line)
            return f"device compute_{arch[1]} preprocess" if arch else "host preprocess"
        return "host" if self.kind == FRONT_END else self.kind


@dataclass
class Plan:
    variables: dict[str, str] = field(default_factory=dict)
    passes: list[Pass] = field(default_factory=list)
    temporaries: list[str] = field(default_factory=list)
    depfile: str = ""
    messages: str = ""  # nvcc's own warnings.


def may_replay(command: Command, environment: dict[str, str]) -> bool:
    if command.family != NVCC or command.kind != COMPILE or not command.makes_object:
        return False
    added = [environment.get(f"NVCC_{where}_FLAGS", "") for where in ("PREPEND", "APPEND")]
    if any(map(_OWN_WORK.match, [*command.arguments, *" ".join(added).split()])):
        return False
    program = which(command.program[0], environment) if len(command.program) == 1 else None
    return program is not None and _is_nvcc_itself(program)


def _is_nvcc_itself(path: str, depth: int = 0) -> bool:
    """A wrapper that does more than pass its arguments on must be left to do it."""
    try:
        data = elf.load(path)
    except (OSError, elf.FormatError):
        return False
    if data[:4] == elf.MAGIC:
        return os.path.exists(os.path.realpath(path) + ".profile")
    lines = [line.strip() for line in os.fsdecode(data[:]).splitlines()]
    code = [line for line in lines if line and not line.startswith("#")]
    found = _PLAIN_WRAPPER.fullmatch(code[0]) if len(code) == 1 else None
    return found is not None and depth < 4 and _is_nvcc_itself(found[1], depth + 1)


def _kind_of(words: list[str]) -> str | None:
    program = os.path.basename(words[0])
    if program in (FRONT_END, CICC, PTXAS, FATBINARY):
        return program
    return PREPROCESS if "-E" in words else HOST if "-c" in words else None


def read_plan(dryrun: str) -> Plan | None:
    plan = Plan()
    for printed in dryrun.splitlines():
        line = printed.removeprefix("#$ ")
        if line == printed:
            if not printed.startswith("nvcc "):
                return None  # Perhaps the rest of a step that has a newline in it.
            plan.messages += printed + "\n"
        elif line.startswith("rm "):
            plan.temporaries.append(line[3:])
        elif line.startswith(_DEPFILE):
            plan.depfile = line.removeprefix(_DEPFILE)
        elif (variable := _VARIABLE.fullmatch(line)) and not plan.passes:
            plan.variables[variable[1]] = variable[2]
        else:
            try:
                words = shlex.split(line)
            except ValueError:
                return None
            kind = _kind_of(words) if words else None
            if kind is None:
                return None
            plan.passes.append(Pass(kind, line, words))
    kinds = [each.kind for each in plan.passes]
    if kinds[-1:] != [HOST] or kinds.count(HOST) != 1 or CICC not in kinds or not plan.temporaries:
        return None
    _order(plan)
    return plan


def _order(plan: Plan) -> None:
    """The first pass to name a temporary file makes it, and the later ones wait for that."""
    made_by: dict[str, int] = {}
    for index, each in enumerate(plan.passes):
        named = [word for word in each.words if word in plan.temporaries]
        if each.kind in (FATBINARY, HOST):  # These reach files through other files.
            each.after = list(range(index))
        else:
            each.after = sorted({made_by[name] for name in named if name in made_by})
        made_by = dict.fromkeys(named, index) | made_by
