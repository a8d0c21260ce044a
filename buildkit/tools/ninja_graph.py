"""Reads the build graph from the Ninja files that CMake writes."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterable
from typing import TypedDict

from buildkit.base import documents
from buildkit.base.errors import BuildFailed

_ESCAPE = re.compile(r"\$(?:\{([\w.-]+)\}|([\w-]+)|\((\w+)\)|(.))", re.ASCII)
_TOKEN = re.compile(r"(?:\$.|[^ :|$])+|\|\||\|@|\||:")


class Edge(TypedDict):
    rule: str
    command: str  # For /bin/sh; empty if the edge only groups others.
    outputs: list[str]
    after: list[int]  # The edges that make its inputs.
    pool: str
    rspfile: list[str]  # A path and the text to write there first, or empty.
    dyndep: str  # The file, made during the build, that names its modules; or empty.


class Graph(TypedDict):
    edges: list[Edge]
    pools: dict[str, str]


def _expand(text: str, lookup: Callable[[str], str]) -> str:
    if "$" not in text:
        return text

    def value(found: re.Match[str]) -> str:
        if found[3]:  # CMake passes make's variables on, in a project that was written for make.
            return "make" if found[3] == "MAKE" else f"${{{found[3]}}}"
        return found[4] or lookup(found[1] or found[2])

    return _ESCAPE.sub(value, text)


def _blocks(path: str) -> Iterable[tuple[str, dict[str, str]]]:
    """Each unindented line, with the unexpanded variables indented under it."""
    text = re.sub(r"\$(\$)|\$\n *", r"\1\1", os.fsdecode(documents.read_bytes(path)))
    blocks: list[tuple[str, dict[str, str]]] = []
    for line in text.split("\n"):
        stripped = line.lstrip(" ")
        if stripped and stripped[0] != "#":
            if line[0] == " ":
                name, _, value = stripped.partition("=")
                blocks[-1][1][name.rstrip()] = value.lstrip(" ")
            else:
                blocks.append((line, {}))
    return blocks


class Reader:
    """Reads any Ninja tree: its edges, not yet ordered, and the inputs that each declares."""

    def __init__(self, tree: str) -> None:
        self.tree = tree
        self.variables: dict[str, str] = {}
        self.rules: dict[str, dict[str, str]] = {"phony": {}}
        self.graph: Graph = {"edges": [], "pools": {}}
        self.inputs: list[list[str]] = []

    def expand(self, text: str) -> str:
        return _expand(text, lambda name: self.variables.get(name, ""))

    def read(self, name: str) -> None:
        for line, scope in _blocks(os.path.join(self.tree, name)):
            keyword, _, rest = line.partition(" ")
            if keyword == "build":
                self._edge(rest, {name: self.expand(value) for name, value in scope.items()})
            elif keyword == "rule":
                self.rules[rest] = scope
            elif keyword == "pool":
                self.graph["pools"][rest] = scope["depth"]
            elif keyword in ("include", "subninja"):
                self.read(self.expand(rest))
            elif rest.startswith("="):
                self.variables[keyword] = self.expand(rest[1:].lstrip(" "))

    def _edge(self, line: str, scope: dict[str, str]) -> None:
        tokens = _TOKEN.findall(line)
        colon = tokens.index(":")
        rule = self.rules[tokens[colon + 1]]
        sides = {"out": tokens[:colon], "in": tokens[colon + 2 :]}
        explicit = {}
        for side, words in sides.items():
            end = next((i for i, word in enumerate(words) if word[0] == "|"), len(words))
            explicit[side] = [self.expand(word) for word in words[:end]]
            sides[side] = [os.path.normpath(self.expand(w)) for w in words if w[0] != "|"]

        def lookup(name: str) -> str:
            if name in ("in", "out", "in_newline"):
                paths = explicit[name.removesuffix("_newline")]
                return ("\n" if name == "in_newline" else " ").join(map(shlex.quote, paths))
            if name in scope:
                return scope[name]
            return _expand(rule[name], lookup) if name in rule else self.variables.get(name, "")

        self.inputs.append(sides["in"])
        self.graph["edges"].append(
            {
                "rule": tokens[colon + 1],
                "command": lookup("command"),
                "outputs": sides["out"],
                "after": [],
                "pool": lookup("pool"),
                "rspfile": [path, lookup("rspfile_content")] if (path := lookup("rspfile")) else [],
                "dyndep": os.path.normpath(path) if (path := lookup("dyndep")) else "",
            }
        )


def read_graph(tree: str) -> Graph:
    reader = Reader(tree)
    try:
        reader.read("build.ninja")
    except (ValueError, LookupError, RecursionError):
        raise BuildFailed(
            f"cannot read {tree}/build.ninja",
            "it is not valid for Ninja, as when CMake is given a name with a newline or a |",
            "rename that file or target",
        ) from None
    edges, made_by = reader.graph["edges"], dict[str, int]()
    namesakes = {}  # make lets a target have the name of the file that it is there to make.
    for index in sorted(range(len(edges)), key=lambda index: not edges[index]["command"]):
        for name in edges[index]["outputs"]:
            if made_by.setdefault(name, index) != index:
                if edges[index]["command"]:
                    cause = "two of the project's rules make it"
                    raise BuildFailed(f"cannot build {name}", cause, "rename or remove one of them")
                namesakes[name] = index
    for edge, inputs in zip(edges, reader.inputs, strict=True):
        edge["after"] = sorted({made_by[name] for name in inputs if name in made_by})
    for name, target in namesakes.items():
        own = set(closure(reader.graph, [target]))
        for index, inputs in enumerate(reader.inputs):
            if name in inputs and index not in own:
                edges[index]["after"].append(target)
    return reader.graph


def add_dyndeps(graph: Graph, tree: str, files: Iterable[str]) -> Graph:
    """A copy in which each edge that these files name has the modules that it makes and needs."""
    reader = Reader(tree)
    reader.rules["dyndep"] = {}
    for name in files:
        reader.read(name)
    edges, made_by = list(graph["edges"]), makers(graph)
    indexes = [made_by[each["outputs"][0]] for each in reader.graph["edges"]]
    for index, each in zip(indexes, reader.graph["edges"], strict=True):
        made_by.update(dict.fromkeys(each["outputs"], index))
    for index, each, inputs in zip(indexes, reader.graph["edges"], reader.inputs, strict=True):
        edge = edges[index] = edges[index].copy()
        edge["outputs"] = list(dict.fromkeys([*edge["outputs"], *each["outputs"]]))
        edge["after"] = sorted({*edge["after"], *(made_by[n] for n in inputs if n in made_by)})
        edge["dyndep"] = ""
    return {"edges": edges, "pools": graph["pools"]}


def makers(graph: Graph) -> dict[str, int]:
    return {name: index for index, edge in enumerate(graph["edges"]) for name in edge["outputs"]}


def closure(graph: Graph, goals: Iterable[int]) -> list[int]:
    """The goals and all that they need, each after its own needs."""
    ordered: list[int] = []
    seen: set[int] = set()
    stack = [(-1, iter(goals))]
    while stack:
        for following in stack[-1][1]:
            if following not in seen:
                seen.add(following)
                stack.append((following, iter(graph["edges"][following]["after"])))
                break
        else:
            ordered.append(stack.pop()[0])
    return ordered[:-1]
