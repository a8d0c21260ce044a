"""Finds the plugins and data that a build gives a program, so that its artifact runs too."""

from __future__ import annotations

import os
import re

from buildkit.compile.command import LINK
from buildkit.drivers.cmake.tree import Configuration, Receipt
from buildkit.observe.facts import named
from buildkit.project.layout import BUILD, is_generated, is_within
from buildkit.project.suffixes import C_FAMILY
from buildkit.tools.ninja_graph import closure

_FOR_BUILDING = re.compile(
    r"/(?:CMakeFiles|_deps|Testing|[^/]+-stamp|[^/]+-prefix/tmp|\.[^/]+)(?:/|$)"
    r"|/(?:CMakeCache\.txt|CMakeLists\.txt|compile_commands\.json|DartConfiguration\.tcl)$"
    r"|\.(?:cmake|ninja|pc|in|o|a|d|dwo|mod|stamp|gch|pch)$"
)


class Companions:
    """`receipts` has those of the build's edges, by their index in the graph."""

    def __init__(self, configuration: Configuration, receipts: dict[int, Receipt]) -> None:
        self._graph, self._receipts = configuration["graph"], receipts
        self._downloads = tuple(name + "/" for name in configuration["downloads"])
        self._configured = self._runtime_files(configuration["receipt"])
        edges = self._graph["edges"]
        commands = [i for i in receipts if edges[i]["rule"] == "CUSTOM_COMMAND"]
        self._made = {
            index: files
            for index in (*commands, *(i for i in receipts if receipts[i]["kind"] == LINK))
            if (files := self._runtime_files(receipts[index]))
        }
        # Such as a target that copies assets: nothing ties it to the program but where they go.
        self._untied = [
            index
            for index in commands
            if index in self._made
            and all(edges[i]["rule"] in ("CUSTOM_COMMAND", "phony") for i in self._needs(index))
        ]
        self._compiled_in: set[str] = set()
        if self._configured or self._made.keys() & commands:
            self._compiled_in = {
                name
                for receipt in receipts.values()
                if receipt["stamp"]
                for name in named(receipt["sources"], "file")
            }

    def _needs(self, index: int) -> list[int]:
        return closure(self._graph, [index])

    def _runtime_files(self, receipt: Receipt) -> list[str]:
        return [
            name
            for name, digest in receipt["outputs"].items()
            if digest and is_generated(name) and not (name + "/").startswith(self._downloads)
            if not _FOR_BUILDING.search(name) and not name.endswith(C_FAMILY)
        ]

    def of(self, program: str, needed: list[int]) -> tuple[set[str], list[int]]:
        """Their paths from the work tree, and the edges beyond `needed` that they come from.

        They are what the program's own steps made, and what else the build puts in its folder.
        """
        folder = os.path.dirname(f"{BUILD}/{program}")
        found = {name for index in needed for name in self._made.get(index, ())}
        found.update(name for name in self._configured if is_within(name, folder))
        more: dict[int, None] = {}
        for index in self._untied:
            beside = {name for name in self._made[index] if is_within(name, folder)}
            if beside - found - self._compiled_in:
                found |= beside
                more.update((i, None) for i in self._needs(index) if i in self._receipts)
        return {name[len(BUILD) + 1 :] for name in found - self._compiled_in}, list(more)
