"""Decides on a commit from the index and the store alone. Nothing is compiled."""

from __future__ import annotations

import os
import sys

from buildkit.base import documents
from buildkit.base.errors import BuildkitError, exit_status, printable
from buildkit.project.layout import is_within
from buildkit.project.root import find_root
from buildkit.project.suffixes import NATIVE
from buildkit.store import projects
from buildkit.store.projects import Project
from buildkit.store.store import Store
from buildkit.workflows.hook.index import Index
from buildkit.workflows.hook.inputs import Objection, StagedInputs
from buildkit.workflows.hook.products import added_products

_MOST_LISTED = 20


def _projects(index: Index) -> list[Project]:
    """Those around the staged files, and any other in the checkout, which may include them."""
    store = Store()
    folders = {f"{index.top}/{os.path.dirname(name)}" for name in (*index.changes, *index.links)}
    native = any(name.endswith(NATIVE) for name in index.changes)
    roots = {index.top, *(find_root(f, of_cmake) for f in folders for of_cmake in (False, True))}
    for name in (
        os.listdir(home) if native and os.path.isdir(home := store.path("projects")) else ()
    ):
        root = (documents.read(f"{home}/{name}/last.json", projects.VERSION) or {}).get("root")
        if isinstance(root, str) and is_within(root, index.top) and os.path.isdir(root):
            roots.add(root)
    return [Project(root, store) for root in sorted(roots) if is_within(root, index.top)]


def objections() -> list[Objection]:
    index = Index()
    found: dict[str, Objection] = {}
    vendored: set[str] = set()
    is_empty = not (index.changes or index.links or index.unreadable)
    every = [] if is_empty else [StagedInputs(index, project) for project in _projects(index)]
    # Beside a project that is built, a CMake folder that never was is an example or a part of it.
    for staged in [each for each in every if each.history.lines] or every:
        found = {each.file: each for each in staged.objections()} | found
        vendored |= staged.read_as_staged
    for name, what in added_products(index).items():
        if name not in vendored:
            fix = "unstage build products with `git rm --cached`, and ignore them"
            found[name] = Objection(name, f"is a build product: {what}", fix)
    return [found[name] for name in sorted(found)]


def describe(found: list[Objection]) -> str:
    lines = [f"{each.file} {each.problem}" for each in found[:_MOST_LISTED]]
    lines += [f"and {len(found) - _MOST_LISTED} more"] if found[_MOST_LISTED:] else []
    fixes = [*dict.fromkeys(each.fix for each in found), "or pass --no-verify to commit as it is"]
    cause, fix = ("\n         ".join(texts) for texts in (lines, fixes))
    return printable(f"error: {BuildkitError('buildkit stopped this commit', cause, fix)}")


def _judge() -> int:
    if found := objections():
        print(describe(found), file=sys.stderr)
    return int(bool(found))


def main() -> int:
    return exit_status(_judge)
