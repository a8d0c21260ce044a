"""Finds the plugins and data that a build gives a program, so that its artifact runs too."""

from __future__ import annotations

import os
import re

from buildkit.compile.command import LINK
from buildkit.drivers.cmake.tree import Configuration, Receipt
from buildkit.observe.facts import named
from buildkit.project.layout import Layout, is_generated, is_in_project, is_within
from buildkit.project.suffixes import C_FAMILY
from buildkit.tools.ninja_graph import closure

_FOR_BUILDING = re.compile(
    r"/(?:CMakeFiles|_deps|Testing|[^/]+-stamp|[^/]+-prefix/tmp|\.[^/]+)(?:/|$)"
    r"|/(?:CMakeCache\.txt|CMakeLists\.txt|compile_commands\.json|DartConfiguration\.tcl)$"
    r"|\.(?:(?:cmake|pc|h|hpp)\.in|cmake|ninja|pc|o|a|d|dwo|mod|stamp|gch|pch)$"
)
_BY_PRODUCTS = re.compile(r"/CMakeFiles/|\.(?:a|o|d|dwo|cmake)$")
_COMPILED = tuple(each for each in C_FAMILY if each not in (".cu", ".cuh"))  # NVRTC reads those.


class Companions:
    """`receipts` has those of the build's edges, by their index in the graph."""

    def __init__(
        self, layout: Layout, configuration: Configuration, receipts: dict[int, Receipt]
    ) -> None:
        self._layout = layout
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
        def is_for_building(name: str) -> bool:
            if receipt["kind"] == LINK:  # What a POST_BUILD command leaves is there on purpose.
                return bool(_BY_PRODUCTS.search(name))
            return bool(_FOR_BUILDING.search("/" + name)) or name.endswith(_COMPILED)

        return [
            name
            for name, digest in receipt["outputs"].items()
            if digest and not (name + "/").startswith(self._downloads) and not is_for_building(name)
        ]

    def of(self, program: str, needed: list[int]) -> tuple[set[str], list[int]]:
        """Their paths, and the edges beyond `needed` that they come from.

        They are what the program's own steps made, and what else the build puts in its folder.
        """
        path, folder = self._layout.path, os.path.dirname(program)
        in_tree = is_generated(own := self._layout.name(program))

        def is_beside(name: str) -> bool:
            return is_generated(name) == in_tree and is_within(path(name), folder)

        def is_near(name: str) -> bool:
            """Any other is a copy for some other use."""
            in_project = is_in_project(name) and is_in_project(own)
            return is_generated(name) if in_tree else in_project or is_beside(name)

        found = {name for index in needed for name in self._made.get(index, ()) if is_near(name)}
        found.update(filter(is_beside, self._configured))
        more: dict[int, None] = {}
        for index in self._untied:
            beside = set(filter(is_beside, self._made[index]))
            if beside - found - self._compiled_in:
                found |= beside
                more.update((i, None) for i in self._needs(index) if i in self._receipts)
        return set(map(path, found - self._compiled_in)), list(more)
