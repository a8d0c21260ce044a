"""What differs between two builds or binaries: sources, flags, toolchain and kernels.

A binary speaks through its stamps. A record, where the store has one, adds what stamps hold only
as digests: the commands, and what CMake read.
"""

from __future__ import annotations

import dataclasses
import difflib
import os
from dataclasses import dataclass, field
from typing import Any

from buildkit.base import documents
from buildkit.base.errors import UsageError
from buildkit.binary.contents import Binary, read_if_binary
from buildkit.binary.elf import FormatError
from buildkit.binary.kernels import Usage, kernels
from buildkit.compile.diagnostics.explanations import demangled
from buildkit.doctor.text import some
from buildkit.freshness.seen import step_label
from buildkit.observe.facts import named
from buildkit.project.layout import Layout, is_generated
from buildkit.store.projects import Project, Record
from buildkit.workflows import history
from buildkit.workflows.flag_changes import describe_flags, request_changes

_Table = dict[str, str]


@dataclass
class Side:
    name: str
    record: Record | None = None
    fingerprints: _Table = field(default_factory=dict)  # By target.
    files: _Table = field(default_factory=dict)
    command_digests: _Table = field(default_factory=dict)  # By unit, as is `commands`.
    commands: _Table = field(default_factory=dict)
    variables: _Table = field(default_factory=dict)
    compilers: set[str] = field(default_factory=set)
    system: _Table = field(default_factory=dict)  # Programs, and folders of system headers.
    kernels: dict[tuple[str, str], Usage] = field(default_factory=dict)
    unknown: list[str] = field(default_factory=list)

    def add_binary(self, binary: Binary) -> None:
        for stamp in binary.all_stamps:
            self.files |= stamp.files | stamp.generated
            self.command_digests[stamp.source or "the link"] = stamp.command
            self.compilers |= {stamp.compiler} - {""}
            self.system |= stamp.tools
            for root, digest in stamp.system.items():
                self.system[f"{root}\0{stamp.source}"] = digest  # Each unit reads its own part.
        if not binary.all_stamps:
            self.unknown.append(f"{binary.path} has no stamps: its sources and flags are unknown")
        for each in binary.objects:
            try:
                found, unread = kernels(each)
            except FormatError:
                found, unread = {}, 1
            self.kernels |= found
            if unread:
                self.unknown.append(f"{binary.path} has GPU code that cannot be unpacked")

    def add_steps(self, record: Record, indexes: list[int] | None = None) -> None:
        self.record, steps = record, record.steps() or []
        for index, step in enumerate(steps):
            if indexes is None or index in indexes:
                read = named(step["sources"], "file").items()
                self.files |= {name: digest for name, digest in read if not is_generated(name)}
                if step["kind"] != "configure":
                    system = record.store.get_table(step["system"]) or {}
                    self.variables |= named(system, "env")
                    self.commands[step_label(step)] = step["command"]


def side(project: Project, name: str) -> Side:
    result = Side(name)
    # A label may well be spelled like a file that lies about, so only a binary wins over it.
    if binary := read_if_binary(name):
        result.add_binary(binary)
        result.fingerprints[""] = binary.fingerprint or ""
        made = ((record, manifest) for record in project.records() for manifest in record.manifests)
        for record, manifest in made:
            if manifest["fingerprint"] == binary.fingerprint:
                result.add_steps(record, manifest["steps"])
                break
        return result
    try:
        record = history.find(project, name)
    except UsageError:
        if os.path.isfile(name):
            fix = "give a build from `buildkit log`, or an object, a library or a program"
            raise UsageError(f"cannot compare {name}", "it is not a binary", fix) from None
        raise
    result.add_steps(record)
    for manifest in record.manifests:
        result.fingerprints[manifest["target"]] = manifest["fingerprint"]
        if binary := read_if_binary(os.fspath(record.artifact(manifest))):
            result.add_binary(binary)
        else:
            result.unknown.append(f"{manifest['target']} of {name} is gone from the store")
    return result


def _changed(old: _Table, new: _Table) -> list[str]:
    return sorted(name for name in old.keys() & new.keys() if old[name] != new[name])


def _lines(project: Project, name: str, digest: str | None) -> list[str] | None:
    """None if the text is not to be had, or is no text."""
    data = b"" if digest is None else project.store.get(digest)
    if data is None and project.digests.file(path := Layout(project.root).path(name)) == digest:
        data = documents.read_bytes(path)
    if data is None or b"\0" in data:
        return None
    return [line.decode(errors="replace") for line in data.splitlines()]


def _sources(project: Project, a: Side, b: Side) -> list[dict[str, Any]]:
    found = []
    for name in sorted(a.files.keys() | b.files.keys()):
        old, new = a.files.get(name), b.files.get(name)
        if old != new and not (is_generated(name) and name.endswith((".o", ".a"))):
            before, after = _lines(project, name, old), _lines(project, name, new)
            text = None
            if before is not None and after is not None:
                ends = f"a/{name}" if old else "/dev/null", f"b/{name}" if new else "/dev/null"
                text = "\n".join(difflib.unified_diff(before, after, *ends, lineterm=""))
            state = "changed" if old and new else "added" if new else "removed"
            found.append({"path": name, "state": state, "diff": text})
    return found


def _flags(a: Side, b: Side) -> list[str]:
    units: dict[str, list[str]] = {}
    if not (a.record and b.record):
        changed = _changed(a.command_digests, b.command_digests)
        return [f"{unit}: other flags (a stamp holds only their digest)" for unit in changed]
    trees = [f"/.buildkit/{each.document['request']['profile']}" for each in (a.record, b.record)]
    for unit in _changed(a.commands, b.commands):
        old, new = a.commands[unit].replace(trees[0], trees[1]), b.commands[unit]
        if old != new:
            units.setdefault(describe_flags(old, new), []).append(unit)
    return [
        *request_changes(a.record.document["request"], b.record.document["request"]),
        *(f"{some(names, 3)}: {change}" for change, names in units.items()),
        *(f"the variable {name} differs" for name in _changed(a.variables, b.variables)),
    ]


def _toolchain(a: Side, b: Side, sources_differ: bool) -> list[str]:
    found = []
    if a.compilers != b.compilers:
        found.append(" -> ".join(", ".join(sorted(s.compilers)) or "none" for s in (a, b)))
    for name in sorted(a.system.keys() | b.system.keys()):
        if "\0" not in name and a.system.get(name) != b.system.get(name):
            only = a.name if name not in b.system else b.name if name not in a.system else ""
            found.append(f"{name} ran only for {only}" if only else f"{name} differs")
    # With other sources or flags a unit may simply have included other headers.
    roots = {name.partition("\0")[0] for name in _changed(a.system, b.system) if "\0" in name}
    verb = "other files, or other versions of them," if sources_differ else "changed files"
    return found + [f"{verb} were read from {root}" for root in sorted(roots)]


def _kernels(a: Side, b: Side) -> list[dict[str, Any]]:
    old, new = a.kernels, b.kernels
    archs = [{arch for _, arch in each} for each in (old, new)]
    if len(archs[0]) == len(archs[1]) == 1 and archs[0] != archs[1]:
        both = f"{archs[0].pop()} -> {archs[1].pop()}"  # They would otherwise never line up.
        old, new = ({(name, both): use for (name, _), use in each.items()} for each in (old, new))
    keys = sorted(old.keys() | new.keys())
    mangled = [name for name, _ in keys if name.startswith("_Z")]  # c++filt would open an "@name".
    plain = dict(zip(mangled, demangled(mangled), strict=True))
    return [
        {
            "name": plain.get(key[0], key[0]),
            "symbol": key[0],
            "arch": key[1],
            "a": dataclasses.asdict(old[key]) if key in old else None,
            "b": dataclasses.asdict(new[key]) if key in new else None,
        }
        for key in keys
    ]


def difference(project: Project, a: Side, b: Side) -> dict[str, Any]:
    known = bool(a.files and b.files)
    sources, flags = _sources(project, a, b) if known else [], _flags(a, b)
    prints = [set(each.fingerprints.values()) for each in (a, b)]
    return {
        **{
            key: {
                "name": each.name,
                "build": each.record.id if each.record else None,
                "fingerprints": sorted(filter(None, each.fingerprints.values())),
            }
            for key, each in (("a", a), ("b", b))
        },
        "identical": prints[0] == prints[1] and all(prints[0]),
        "sources": sources,
        "flags": flags,
        "toolchain": _toolchain(a, b, bool(sources or flags)) if known else [],
        "kernels": _kernels(a, b),
        "unknown": [*a.unknown, *b.unknown],
    }
