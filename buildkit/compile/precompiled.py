"""Counts the sources of a precompiled header or module as inputs of the units that use it.

The compiler opens only the compiled form. In a work tree its own step answers for that; among the
sources it would pass for one of them.
"""

from __future__ import annotations

from buildkit.base import documents
from buildkit.compile.cache import Step
from buildkit.observe.facts import Facts, absorb, named
from buildkit.project.layout import is_in_project
from buildkit.store.store import Store


def is_one(name: str) -> bool:
    return name.endswith((".gch", ".pch", ".gcm", ".pcm")) or ".gch/" in name


def note_sources(store: Store, step: Step) -> None:
    for name, digest in step.outputs.items():
        if is_one(name) and is_in_project(name):
            documents.write_cache(store.path("ran", digest), step.inputs.sources)


def add_their_sources(store: Store, sources: Facts) -> None:
    for name, digest in named(sources, "file").items():
        if is_one(name) and is_in_project(name):
            unseen = {f"blind:buildkit did not see {name} made": ""}
            absorb(sources, documents.read_cache(store.path("ran", digest)) or unseen)
