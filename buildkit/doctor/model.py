"""The things that doctor looks at: builds, and the binaries in them."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from buildkit.binary import elf
from buildkit.binary.contents import Binary
from buildkit.binary.device_code import holds_device_code
from buildkit.binary.symbols import Symbols
from buildkit.doctor.findings import ARCHIVE, OBJECT, PROGRAM, SHARED
from buildkit.doctor.text import shown
from buildkit.observe.facts import Reason
from buildkit.project.foreign_files import modified
from buildkit.tools import cargo
from buildkit.tools.plans import Plan, Rule

_MACHINES = {"x86_64": 62, "aarch64": 183}


def shell(*words: str) -> str:
    return shlex.join(words)


@dataclass(eq=False)
class Build:
    """One cargo profile, build tree, installed package, wheel or process."""

    folder: str
    root: str  # Where its sources are.
    command: list[str] | None = None  # Makes it again; None if we cannot tell.
    plan: Plan | None = None
    tree: str | None = None  # The folder that its stamps call <build>.

    @property
    def fix(self) -> str:
        if self.command is None:
            return "build it again, with `buildkit run --` before your build command"
        if self.command[0] == "buildkit":
            return shell(*self.command)
        words = [shown(word) for word in self.command]
        if "pip" in words and not words[-1].startswith((".", "/")):
            words[-1] = "./" + words[-1]  # pip would look a bare name up in its index.
        return shell("buildkit", "run", "--", *(words[:-2] if words[-2:] == ["-C", "."] else words))


@dataclass(eq=False)
class Item:
    """One binary. `path` is where users know it; `binary.path` is where we read it."""

    path: str
    binary: Binary
    build: Build
    in_use: bool = True
    is_named: bool = False  # On the command line.
    script: cargo.Unit | None = None  # The run of a build script that made it.
    crates: list[cargo.Unit] = field(default_factory=list)  # What cargo linked into it.
    inputs: list[Item] | None = None  # Of its link, in order; None if no record of it was found.
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)  # It is loaded in.
    verdict: list[Reason] | None = None  # From the store's records, where they know it.

    @cached_property
    def kind(self) -> str:
        if self.binary.kind != "linked":
            return ARCHIVE if self.binary.kind == "archive" else OBJECT
        is_library = self.soname or self.name.endswith(".so") or ".so." in self.name
        return SHARED if is_library else PROGRAM

    @cached_property
    def soname(self) -> str:
        return "".join(self.binary.objects[0].dynamic_strings(elf.DT_SONAME)[:1])

    @property
    def is_linked(self) -> bool:
        return self.binary.kind == "linked"

    @property
    def is_for_this_machine(self) -> bool:
        return self.binary.objects[0].header[1] == _MACHINES.get(os.uname().machine)

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @cached_property
    def date(self) -> int:
        return modified(self.binary.path)

    @property
    def rule(self) -> Rule | None:
        return self.build.plan.rules.get(self.path) if self.build.plan else None

    @cached_property
    def symbols(self) -> list[Symbols]:
        """For each of `binary.objects`."""
        return [Symbols(each) for each in self.binary.objects]

    @cached_property
    def has_cuda(self) -> bool:
        return holds_device_code(self.binary)

    @cached_property
    def content(self) -> object:
        """Equal for two copies of one build, even if one was stripped or had its RPATH changed."""
        kept = (".text", ".rodata", ".data", ".nv_fatbin", "__nv_relfatbin")
        parts = [
            hash(each.contents(section))
            for each in self.binary.objects
            for section in each.sections
            if section.name.startswith(kept) and not section.name.startswith(".data.rel")
        ]
        return tuple(parts) or self.path


@dataclass
class Environment:
    packages: str  # Its site-packages.
    installed: list[Item]

    @property
    def version(self) -> str:
        """As in an extension's file name: 311, or 313t."""
        found = re.search(r"/python(\d)\.(\d+t?)/[^/]+$", self.packages)
        return found[1] + found[2] if found else "{}{}".format(*sys.version_info)
