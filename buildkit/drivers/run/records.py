"""Stores a run's programs, and a record of it, for `log`, `diff`, `compare`, `why` and the hook.

Such a record names a build. It is never evidence for a verdict: the journal is.
"""

from __future__ import annotations

import os
import shlex
import time

from buildkit.base import documents
from buildkit.binary.linked_stamps import read_just_made
from buildkit.drivers.origin import head_commit, keep_sources
from buildkit.observe import steps
from buildkit.observe.facts import Facts, Snapshot, merge
from buildkit.project.layout import Layout
from buildkit.store import artifacts
from buildkit.store.journal import Journal
from buildkit.store.locks import IN_USE, locked
from buildkit.store.projects import Project, Record, put_steps
from buildkit.store.store import mark_used, newest_first

PROFILE = "run"
_NO_SETTINGS: documents.Document = {"build_type": None, "source": None, "archs": [], "defines": {}}
BUILD_FILES = "the build's rules"  # The name of the step that stands for all planners.


def add_record(journal: Journal, command_id: str) -> Record | None:
    project, command = journal.project, journal.commands[command_id]
    products = command["products"]
    if not products:
        return None
    behind = {path: journal.behind([journal.files[path]["step"]]) for path in products}
    listed, position = _steps(
        journal, list(dict.fromkeys(i for ids in behind.values() for i in ids))
    )
    sources = merge(step["sources"] for step in listed)
    line = shlex.join(["buildkit", "run", "--", *command["words"]])
    if command["cwd"] != project.root:
        line = f"cd {shlex.quote(os.path.relpath(command['cwd'], project.root))} && {line}"
    with locked(project.store, IN_USE, shared=True):
        manifests = {}
        for path in products:
            indexes = sorted({position[each] for each in behind[path]})
            if manifest := _publish(journal, path):
                manifests[manifest["target"]] = {**manifest, "steps": indexes, "requested": True}
        keep_sources(project, Layout(project.root), sources)
        texts = {f"{at} {each['source']}": documents.encode(each) for at, each in enumerate(listed)}
        blob, parts = put_steps(project.store, texts)
        document = {
            "time": time.time(),
            "commit": head_commit(project.root),
            "request": {**_NO_SETTINGS, "profile": PROFILE, "command": line, "key": command["key"]},
            "targets": [],
            "toolchain": {},
            "remark": "",
            "artifacts": list(manifests.values()),
            "warnings": [],
            "sources": sources,
            "system": {},
            "steps": blob,
            "tables": sorted({blob, *parts, listed[0]["system"]}),
        }
        return project.add_record(line_of(command["key"]), document)


def line_of(key: str) -> str:
    return f"{PROFILE}-{key}"


def latest_record(project: Project, key: str) -> Record | None:
    """That of the last run of one command that made anything. It counts as used now."""
    for path in newest_first(f"{project.folder}/builds/{line_of(key)}")[:1]:
        mark_used(path)
        return project.read_record(path)
    return None


def _steps(journal: Journal, ids: list[str]) -> tuple[list[documents.Document], dict[str, int]]:
    """One for each compile and link, after one for all the rest."""
    nothing, layout = journal.project.store.put_table({}), Layout(journal.project.root)
    left: dict[str, dict[str, str]] = {}
    for path, output in journal.files.items():
        left.setdefault(output["step"], {})[layout.name(path)] = output["digest"]

    def entry(
        kind: str, label: str, command: list[str], sources: Facts, outputs: Facts
    ) -> documents.Document:
        source, output = (label, "") if kind == steps.COMPILE else ("", label)
        named_as = {
            "kind": kind,
            "source": source,
            "output": output,
            "command": shlex.join(command),
        }
        return {**named_as, "sources": sources, "system": nothing, "outputs": outputs}

    rest = [
        journal.steps[each]
        for each in ids
        if journal.steps[each]["kind"] not in (steps.COMPILE, steps.LINK)
    ]
    now = Snapshot(layout, journal.project.digests)
    now.built = journal
    rules = merge(_listings_as_now(step.get("sources", {}), now) for step in rest)
    listed, position = [entry(steps.COMMAND, BUILD_FILES, [], rules, {})], dict.fromkeys(ids, 0)
    for each in ids:
        if (step := journal.steps[each])["kind"] in (steps.COMPILE, steps.LINK):
            position[each] = len(listed)
            sources, outputs = step.get("sources", {}), left.get(each, {})
            listed.append(entry(step["kind"], step["label"], step["argv"], sources, outputs))
    return listed, position


def _listings_as_now(facts: Facts, now: Snapshot) -> Facts:
    """Steps of different runs saw other names that matter to none of them."""
    return facts | {fact: now.value(fact) for fact in facts if fact.startswith("match:")}


def _publish(journal: Journal, path: str) -> documents.Document | None:
    """A program or library, with the project's own libraries that it loads."""
    project, output = journal.project, journal.files[path]
    binary = read_just_made(path) if output["kind"] == steps.LINKED else None
    if binary is None:
        return None
    name = os.path.basename(path)
    own = {
        os.path.basename(each): each for each in journal.files if ".so" in os.path.basename(each)
    }
    sources = {name: path}
    for each in (pending := [binary]):
        for needed in each.needed:
            if needed in own and needed not in sources:
                sources[needed] = own[needed]
                pending += filter(None, [read_just_made(own[needed])])
    files = {each: project.digests.file(at) or "" for each, at in sources.items()}
    # A stripped or patched copy keeps its fingerprint, and must not take the original's place.
    fingerprint = output.get("fingerprint")
    stored = artifacts.read_manifest(project.store, fingerprint) if fingerprint else None
    if stored and stored["files"].get(name) not in (None, files[name]):
        files, sources = {name: stored["files"][name]}, {}
    manifest = {
        "fingerprint": fingerprint or documents.digest_value(files),
        "target": name,
        "file": name,
        "files": files,
        "archs": binary.archs,
    }
    if sources:
        artifacts.publish(project.store, project.digests, {**manifest, "units": []}, sources)
    return manifest
