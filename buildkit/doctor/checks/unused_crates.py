"""Vendored or patched-in crates that Cargo.lock does not use, so that edits to them do nothing."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from buildkit.base import documents
from buildkit.base.digests import Digests
from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import ERROR, NOTE, WARNING, Finding
from buildkit.doctor.model import shell
from buildkit.doctor.text import shown
from buildkit.project.foreign_files import files_under, modified, text_of
from buildkit.project.layout import is_within
from buildkit.project.suffixes import C_FAMILY
from buildkit.tools import cargo


def _toml(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text_of(path))
    except (ValueError, RecursionError):
        return {}


def _tables(value: object) -> list[dict[str, Any]]:
    found = list(value.values()) if isinstance(value, dict) else value
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def _vendor_folders(folder: str) -> Iterator[str]:
    """Those that cargo's configuration puts in a registry's place."""
    while folder != "/":
        for name in ("config.toml", "config"):
            for source in _tables(_toml(f"{folder}/.cargo/{name}").get("source")):
                if "directory" in source:
                    yield os.path.realpath(os.path.join(folder, str(source["directory"])))
        folder = os.path.dirname(folder)


def _compiled_copy(examination: Examination, workspace: str, name: str) -> str | None:
    targets = (target for target in examination.survey.targets.values() if target.root == workspace)
    units = [unit for target in targets for unit in target.units if unit.package == name]
    latest = sorted(units, key=lambda unit: -unit.started)
    return next((unit.package_folder for unit in latest if unit.package_folder), None)


def _edits(copy: str, compiled: str | None) -> list[str] | None:
    """Against `cargo vendor`'s checksums, or else the compiled copy. None if there is neither."""
    sources = [path for path in files_under(copy) if path.endswith((*C_FAMILY, ".rs"))]
    with suppress(ValueError, LookupError, AttributeError):
        sums = documents.decode(os.fsencode(text_of(f"{copy}/.cargo-checksum.json")))["files"]
        if sums:
            return [p for p in sources if sums.get(p[len(copy) + 1 :]) != Digests().file(p)]
    if compiled is None:
        return None
    twins = ((path, compiled + path[len(copy) :]) for path in sources)
    newer = ((path, twin) for path, twin in twins if modified(path) > modified(twin) > 0)
    return [path for path, twin in newer if text_of(path) != text_of(twin)]


def _unused(examination: Examination, workspace: str, manifests: list[str]) -> Iterator[Finding]:
    lock = _toml(f"{workspace}/Cargo.lock")
    packages = _tables(lock.get("package"))
    patches = lock["patch"].get("unused") if isinstance(lock.get("patch"), dict) else None
    unused_patches = [each.get("name") for each in _tables(patches)]
    vendored = list(_vendor_folders(workspace))
    for manifest in manifests:
        copy = os.path.dirname(manifest)
        package = next(iter(_tables([_toml(manifest).get("package")])), {})
        name = package.get("name")
        locked = [each for each in packages if each.get("name") == name]
        if not isinstance(name, str) or not locked or any(is_within(copy, v) for v in vendored):
            continue
        compiled = _compiled_copy(examination, workspace, name)
        is_local = any("source" not in each for each in locked)
        if is_local and (compiled is None or len(locked) > 1 or os.path.samefile(compiled, copy)):
            continue
        edited = _edits(copy, compiled)
        if is_local and not edited:
            continue
        origin = shown(compiled) if compiled and is_local else str(locked[0].get("source"))
        place = os.path.relpath(copy, workspace)
        message = f"this copy of {name} is not compiled: Cargo.lock takes it from {origin}"
        fix = f'add {name} = {{ path = "{place}" }} under [patch.crates-io]'
        if is_local:
            fix = f"edit {origin}, or point the dependency's path at this copy"
        elif name in unused_patches:
            message = f"the [patch] for {name} is not used: Cargo.lock takes it from {origin}"
            fix = f"give it a version that fits, then run {shell('cargo', 'update', '-p', name)}"
        if edited:
            message += f", so the edit to {shown(edited[0])} does nothing"
        # A namesake in the tree, or another release, may differ without having been edited.
        is_same_release = any(each.get("version") == package.get("version") for each in locked)
        is_meant = name in unused_patches or (is_same_release and not is_local)
        is_quiet = edited == [] and name not in unused_patches
        severity = ERROR if edited and is_meant else NOTE if is_quiet else WARNING
        others = [shown(path) for path in (edited or [])[1:]]
        yield Finding("unused-copy", severity, copy, message, fix, others)


def check(examination: Examination) -> Iterator[Finding]:
    for root in examination.survey.roots:
        manifests = examination.survey.sources(root).by_name.get("Cargo.toml", [])
        workspaces = {t.root for t in examination.survey.targets.values()} | {
            cargo.workspace_around(root)
        }
        for workspace in sorted(filter(None, workspaces)):
            inside = [path for path in manifests if is_within(path, workspace)]
            outside = [
                os.path.normpath(f"{workspace}/{entry['path']}/Cargo.toml")
                for registry in _tables(_toml(f"{workspace}/Cargo.toml").get("patch"))
                for entry in _tables(registry)
                if "path" in entry
            ]
            yield from _unused(examination, workspace, sorted({*inside, *outside}))
