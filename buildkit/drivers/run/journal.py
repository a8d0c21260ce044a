"""What `buildkit run` has seen made in one project. Losing it costs rebuilds, and nothing else.

    journal = {version, steps: {output: Step}, tables: {digest: facts}, made: {path: mark},
               commands: {digest: [path]}, trees: {folder: facts}}

`made` has every file that appeared during a run, by a compiler or not, and `commands` the programs
and libraries that each command has made. `trees` has what CMake read for each of its trees, and may
be missing. Paths are absolute.

Version 1: first format.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TypedDict

from buildkit.base import documents
from buildkit.compile.command import COMPILE
from buildkit.compile.events import HIT, RAN
from buildkit.observe.facts import Facts
from buildkit.project.layout import Layout, is_generated
from buildkit.store.projects import Project

VERSION = 1


class Step(TypedDict):
    source: str  # Empty for a link of objects.
    digest: str  # Of the output.
    stamp: str
    command: list[str]
    cwd: str
    root: str
    tree: str | None
    sources: Facts
    system: str  # A key of `tables`.
    request: str  # A digest of what the build tool was asked, if it ignores flags.
    recipe: list[str]  # The output's rule as the build files spelled it, if they could be read.
    build_files: dict[str, str]  # Path to digest.


def mark_of(path: str) -> str:
    """Differs once a file has been made again, and survives our own changes to its date."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def in_build_script(tree: str | None) -> bool:
    """Whether a step's work tree is the OUT_DIR of a cargo build script."""
    return bool(re.search(r"/build/[^/]+-[0-9a-f]{16}/out$", tree or ""))


def is_held_back(kind: str, source: str, tree: str | None) -> bool:
    """Whether a step's messages are left for `run` to print."""
    return kind == COMPILE and in_build_script(tree) and not is_generated(source)


def read_events(path: str) -> Iterator[documents.Document]:
    """The launcher's log. A line that a kill cut short is left out."""
    with suppress(OSError), open(path, "rb") as log:
        for line in log:
            with suppress(ValueError):
                yield documents.decode(line)


class Journal:
    def __init__(self, project: Project) -> None:
        self._path = f"{project.folder}/foreign.json"
        saved = documents.read(self._path, VERSION) or {}
        body = saved.get("body", {})
        body = body if saved.get("check") == documents.digest_value(body) else {}
        self.steps: dict[str, Step] = body.get("steps", {})
        self.tables: dict[str, Facts] = body.get("tables", {})
        self.made: dict[str, str] = body.get("made", {})
        self.commands: dict[str, list[str]] = body.get("commands", {})
        self.trees: dict[str, Facts] = body.get("trees", {})

    def add(self, event: documents.Document) -> str | None:
        """Takes in one of the launcher's events, and returns its output's path if it has one."""
        if event["outcome"] not in (HIT, RAN) or event["output"] not in event["outputs"]:
            return None
        table = documents.digest_value(event["system"])
        self.tables[table] = event["system"]
        output = os.path.realpath(Layout(event["root"], event["tree"]).path(event["output"]))
        self.steps[output] = {
            "source": event["source"],
            "digest": event["outputs"][event["output"]],
            "stamp": event["stamp"],
            "command": event["command"],
            "cwd": event["cwd"],
            "root": event["root"],
            "tree": event["tree"],
            "sources": event["sources"],
            "system": table,
            "request": "",
            "recipe": [],
            "build_files": {},
        }
        return output

    def saw_made(self, path: str) -> bool:
        return self.made.get(path) == mark_of(path)

    def save(self) -> None:
        steps = {p: step for p, step in self.steps.items() if os.path.isdir(os.path.dirname(p))}
        body = {
            "steps": steps,
            "tables": {step["system"]: self.tables[step["system"]] for step in steps.values()},
            "made": {path: mark for path, mark in self.made.items() if os.path.exists(path)},
            "commands": self.commands,
            "trees": {path: facts for path, facts in self.trees.items() if os.path.isdir(path)},
        }
        check = documents.digest_value(body)
        documents.write(self._path, {"version": VERSION, "body": body, "check": check})
