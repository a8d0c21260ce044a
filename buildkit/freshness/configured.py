"""What CMake read for a work tree's last build: the evidence that is left if the store is lost."""

from __future__ import annotations

import os

from buildkit import documents
from buildkit.inputs.facts import Facts
from buildkit.inputs.layout import STATE, TREES


def note(tree: str, fingerprints: list[str], sources: Facts) -> None:
    document = {"fingerprints": fingerprints, "sources": sources}
    documents.write_cache(f"{tree}/{STATE}/configured", document)


def noted(root: str, fingerprint: str) -> Facts | None:
    """None if no work tree's last build made a binary with this fingerprint."""
    try:
        profiles = sorted(os.listdir(f"{root}/{TREES}"))
    except OSError:
        return None
    notes = (documents.read_cache(f"{root}/{TREES}/{name}/{STATE}/configured") for name in profiles)
    return next((n["sources"] for n in notes if fingerprint in n.get("fingerprints", ())), None)
