"""Guesses which files a build made before buildkit watched it, so that it can be made to again.

A wrong guess costs a rebuild, or leaves a file to count as a source.
"""

from __future__ import annotations

import os
import re
import subprocess
from functools import cached_property
from typing import TYPE_CHECKING

from buildkit.project.foreign_files import looks_native
from buildkit.project.layout import is_within
from buildkit.project.suffixes import C_FAMILY, DEVICE_CODE
from buildkit.tools import planners

if TYPE_CHECKING:
    from buildkit.tools.plans import Rule

CERTAIN, LIKELY = "certain", "likely"  # A certain one can be taken away; a likely one only aged.

# Forcing one of these would run autoconf or configure, which the machine may lack.
_RULES_FOR_RULES = re.compile(
    r"/(?:(?:GNU)?[Mm]akefile(?:\.in)?|configure|config\.(?:status|h|h\.in)|aclocal\.m4|stamp-h\d*|libtool)$"
)
_SAYS_GENERATED = re.compile(rb"(?i)generated (?:by|from|file)|do not edit")


class EarlierOutputs:
    def __init__(self, root: str) -> None:
        self.root = root
        self._targets: dict[tuple[str, str], tuple[set[str], set[str]]] = {}
        self._seeds: set[str] = set()  # Copied once from a template, for the user to edit.

    def guess(self, path: str, program: str, argv: list[str], cwd: str) -> str | None:
        """Of a file that `program` is about to ask the date of."""
        if program == "cargo":
            is_output = planners.is_cargos_output(path) and "/incremental/" not in path
            return CERTAIN if is_output and _is_binary(path) else None
        if path.endswith(planners.TREE_RULES):
            tree = path.removesuffix(planners.TREE_RULES[1]).removesuffix(planners.TREE_RULES[0])
            marks = ("CMakeCache.txt", "meson-private")
            return LIKELY if any(os.path.exists(f"{tree}/{mark}") for mark in marks) else None
        if not (is_within(path, self.root) or is_within(path, cwd)) or _RULES_FOR_RULES.search(
            path
        ):
            return None
        targets, rule_files = self.rules_of(program, argv, cwd)
        if path in self._seeds:
            return None
        if path in targets:
            is_needed_first = path in rule_files and program != "make"
            return LIKELY if is_needed_first or path in self._listed[0] else CERTAIN
        if _is_binary(path) or (path.endswith(C_FAMILY) and _says_generated(path)):
            return LIKELY
        return LIKELY if program == "make" and self._is_ignored(path) else None

    def is_seed(self, path: str, folder: str) -> bool:
        self.rules_of("make", [], folder)
        return path in self._seeds

    def rules_of(self, program: str, argv: list[str], cwd: str) -> tuple[set[str], set[str]]:
        """The files that have a recipe, and those that the rules are read from."""
        from buildkit.tools.makefile import Makefile  # Most runs meet no earlier output.
        from buildkit.tools.plans import Plan

        named = [argv[at + 1] for at, word in enumerate(argv[:-1]) if word in ("-f", "--file")]
        key = cwd, program + "\0".join(named)
        if key not in self._targets:
            targets, files = [], []
            if program == "make" and named:
                script = Makefile(os.path.join(cwd, named[0]), cwd)
                targets = [t for t in set(script.targets) if (r := script.rule(t)) and r.recipe]
                files = script.files
            elif program in ("make", "ninja"):
                plan = Plan(cwd)
                targets, files = [t for t, rule in plan.rules.items() if rule.recipe], plan.files
                self._seeds.update(t for t, rule in plan.rules.items() if _is_seed(t, rule))
            paths = {os.path.normpath(os.path.join(cwd, target)) for target in targets}
            self._targets[key] = paths, set(files)
        return self._targets[key]

    def _is_ignored(self, path: str) -> bool:
        while is_within(path, self.root) and path != self.root and path not in self._listed[1]:
            path = os.path.dirname(path)
        return path in self._listed[1]

    @cached_property
    def _listed(self) -> list[set[str]]:
        """The files that git tracks, and the files and folders that it ignores."""
        found = []
        for options in (["-c"], ["-oi", "--exclude-standard", "--directory"]):
            try:
                asked = ["git", "-C", self.root, "ls-files", "-z", *options]
                listed = subprocess.run(asked, capture_output=True).stdout
            except OSError:
                listed = b""
            names = os.fsdecode(listed).split("\0")[:-1]
            found.append({f"{self.root}/{name.rstrip('/')}" for name in names})
        return found


def _is_seed(path: str, rule: Rule) -> bool:
    """As with `config.h: ; cp config.def.h $@`."""
    return not rule.watched and "cp" in rule.recipe and not _is_binary(path)


def _is_binary(path: str) -> bool:
    return path.endswith((*DEVICE_CODE, ".gch", ".pch")) or looks_native(path)


def _says_generated(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return bool(_SAYS_GENERATED.search(file.read(400)))
    except OSError:
        return False


def adds_to_archive(program: str, argv: list[str]) -> bool:
    """`ar r` keeps the members that it finds, so an earlier archive must be out of its way."""
    return program.endswith("ar") and any(
        re.fullmatch(r"-?[a-zA-Z]*[rq][a-zA-Z]*", w) for w in argv[1:2]
    )
