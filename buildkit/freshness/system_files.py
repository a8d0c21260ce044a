"""Compares the system headers, libraries and tools that a step read.

A build's record or the journal of `buildkit run` has a digest for each file. A stamp has their
names and one digest for each root, which shows that something differs and not what.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterable

from buildkit.base import documents
from buildkit.base.documents import Document
from buildkit.binary.notes import Stamp
from buildkit.observe.facts import Facts, Reason, Snapshot, merge
from buildkit.project import environment as variables
from buildkit.project.layout import PACKAGES, Layout, hide_home, is_within
from buildkit.store.projects import Record

_PACKAGES = re.compile(r".*(?:site|dist)-packages/")
_CMAKES_OWN = re.compile(r"/share/cmake[^/]*/|/bin/(?:cmake|ninja)$")
_ONLY_MESSAGES = re.compile(r"/(?:locale|gconv)")


def root_of(name: str) -> str:
    """/usr/include, /usr/local/cuda-13.0 and the like."""
    parts = hide_home(name).split("/")[:-1]
    return "/".join(parts[: 4 if parts[1:3] == ["usr", "local"] else 3]) or "/"


@functools.lru_cache(maxsize=64)  # Units that include the same headers have the same.
def by_root(files: frozenset[tuple[str, str]]) -> dict[str, str]:
    roots: dict[str, dict[str, str]] = {}
    for name, digest in files:
        roots.setdefault(root_of(name), {})[hide_home(name)] = digest
    return {root: documents.digest_value(each) for root, each in roots.items()}


def _gone(now: Snapshot, names: Iterable[str]) -> list[Reason]:
    """Files that went with their whole environment, as pip's does after a build, do not count."""

    def counts(name: str) -> bool:
        if is_within(name, PACKAGES):  # Only the build may have needed that package.
            return os.path.exists(now.layout.path("/".join(name.split("/")[:2])))
        found = _PACKAGES.match(now.layout.path(name))
        return not found or os.path.isdir(found[0])

    return [
        Reason("unknown", n, f"{n}, which it was built with, is gone") for n in names if counts(n)
    ]


def changed(now: Snapshot, tables: Iterable[Facts]) -> list[Reason]:
    facts = merge(tables)
    files = {fact: value for fact, value in facts.items() if fact.startswith("file:")}
    probes = {f: v for f, v in facts.items() if f[:7] == "absent:" and not _ONLY_MESSAGES.search(f)}
    found = sorted(now.reasons({**files, **probes}), key=str)
    gone = [each.subject for each in found if each.kind == "removed"]
    return [each for each in found if each.kind != "removed"] + _gone(now, gone)


def _other_files(root: str) -> Reason:
    if is_within(root, PACKAGES):  # A stamp does not say whether its build was isolated.
        text = f"it was built with another {root.split('/')[:2][-1]} than this environment has"
        return Reason("unknown", root, text)
    return Reason("changed", root, f"the system files under {root} are not those that it read")


def around(path: str, now: Snapshot) -> Snapshot:
    """An installed module is compared with the packages of its own environment."""
    if not (found := _PACKAGES.match(path)):
        return now
    layout = Layout(now.layout.root, aliases={PACKAGES: found[0].rstrip("/")})
    return Snapshot(layout, now.digests, now.environment)


def by_stamp(now: Snapshot, stamp: Stamp) -> list[Reason]:
    if stamp.system and not stamp.system_files:
        text = "its stamps do not name the system files that it read, nor does this store"
        return [Reason("unknown", stamp.source, text)]
    listed = stamp.system_files.items()
    names = [os.path.join(folder, leaf) for folder, leaves in listed for leaf in leaves.split("/")]
    read = {name: now.digests.file(now.layout.path(name)) or "" for name in names}
    gone = [name for name, digest in read.items() if not digest]
    present, partial = by_root(frozenset(read.items())), set(map(root_of, gone))
    return _gone(now, gone) + [
        _other_files(root)
        for root, digest in stamp.system.items()
        if root not in partial and present.get(root) != digest
    ]


def changed_since(now: Snapshot, record: Record, manifest: Document) -> list[Reason]:
    """Of the steps that made one artifact. Step 0 is CMake's, whose own files are not in it."""
    steps = record.steps() or []
    digests = {steps[index]["system"] for index in manifest["steps"] if 0 < index < len(steps)}
    tables = [record.store.get_table(digest) for digest in digests]
    configure = record.store.get_table(steps[0]["system"]) if steps else None
    if configure is None or None in tables:
        return [Reason("unknown", record.id, "the store has lost its list of system files")]
    read = {f: v for f, v in configure.items() if f[:6] == "file:/" and not _CMAKES_OWN.search(f)}
    every = merge([configure, *filter(None, tables)])
    return [*changed(now, [read, *filter(None, tables)]), *now.reasons(_askers_own(now, every))]


def _askers_own(now: Snapshot, facts: Facts) -> Facts:
    """Those on the compiler variables that are set now, and on PATH if it is the build's."""
    wanted = {f"env:{name}" for name in variables.for_compilers(now.environment)}
    has_same_path = facts.get("env:PATH") == now.value("env:PATH")
    return {f: v for f, v in facts.items() if f in wanted or (has_same_path and f[:6] == "which:")}
