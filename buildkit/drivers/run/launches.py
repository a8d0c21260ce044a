"""Carries what the launcher did for each compile and link to the `buildkit run` above it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from buildkit.base import documents
from buildkit.observe.facts import Facts, absorb
from buildkit.observe.steps import COMPILE
from buildkit.project.environment import search_path, which
from buildkit.project.layout import Layout, is_generated, is_in_project, is_within, tidy
from buildkit.tools import planners

if TYPE_CHECKING:
    from buildkit.compile.cache import Step

_ABOUT_PATHS = ("file", "kind", "absent", "list", "link")


def name_in(root: str, path: str) -> str:
    """The same for every asker, whatever Python environment it runs in."""
    if not is_within(path, root):
        return path
    name = path[len(root) :].lstrip("/") or "."
    return name if is_in_project(name) else "./" + name


def _renamed(facts: Facts, layout: Layout, root: str) -> Facts:
    """Variables are left out: `run` compares the whole environment."""
    found: Facts = {}
    for fact, value in facts.items():
        kind, _, name = fact.partition(":")
        if kind in _ABOUT_PATHS:
            if name[0] in "<~" or (name[0] != "/" and layout.root != root):
                name = name_in(root, tidy(layout.path(name)))
            value = Layout(root).name(layout.path(value)) if kind == "link" else value
            found[f"{kind}:{name}"] = value
        elif kind == "blind" or fact in ("host:cpu", "host:gpu"):
            found[fact] = value
    for program in (fact[6:] for fact in facts if fact.startswith("which:")):
        path = which(program, os.environ)
        for folder in map(os.path.abspath, search_path(os.environ)):
            if path == f"{folder}/{program}":
                break
            if not os.path.exists(f"{folder}/{program}"):
                absorb(found, {f"absent:{folder}": program})
    return found


def _source_in(root: str, name: str, layout: Layout) -> str:
    """A Python project in a subfolder has names of its own. An unpacked sdist keeps those."""
    is_below = is_within(layout.root, root) and not os.path.exists(f"{layout.root}/PKG-INFO")
    return name_in(root, layout.path(name)) if name and is_in_project(name) and is_below else name


def report(step: Step, layout: Layout, pid: int) -> None:
    """`pid` is the process that the build tool started as its compiler."""
    log, root = os.environ["BUILDKIT_EVENTS"], os.environ["BUILDKIT_ROOT"]
    system = documents.encode(_renamed(step.inputs.system, layout, root))
    table = f"{log}-{documents.digest_bytes(system)[:24]}"  # Most steps have the same.
    if not os.path.exists(table):
        documents.write_bytes(table, system)
    line = {
        **vars(step.event),
        "source": _source_in(root, step.event.source, layout),
        "reasons": [],
        "pid": pid,
        "tree": layout.tree,
        "sources": _renamed(step.inputs.sources, layout, root),
        "system": table,
        "outputs": [layout.path(name) for name in step.outputs],
        "stamp": step.stamp,
        "in_script": is_in_script(),
    }
    with open(log, "ab", buffering=0) as file:
        file.write(documents.encode(line) + b"\n")


def read(log: str) -> Iterator[documents.Document]:
    """A line that a kill cut short is left out."""
    tables: dict[str, Facts] = {}
    with open(log, "rb") as lines:
        for line in lines:
            with suppress(ValueError, OSError):
                event = documents.decode(line)
                if event["system"] not in tables:
                    tables[event["system"]] = documents.decode(
                        documents.read_bytes(event["system"])
                    )
                yield {**event, "system": tables[event["system"]]}


def is_in_script() -> bool:
    return planners.script_folder(os.environ, is_script=True) is not None


def is_trial(event: documents.Document) -> bool:
    """A build script's probe for a flag, which may well fail."""
    return bool(event["in_script"]) and is_generated(event["source"])


def is_held_back(kind: str, source: str, in_script: bool) -> bool:
    """cargo would repeat or hide a compiler's messages, so `run` prints them."""
    return kind == COMPILE and in_script and not is_generated(source)
