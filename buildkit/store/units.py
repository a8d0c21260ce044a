"""The results of compiles and links, found by their command and then checked by their facts.

    units/<key>/<digest>.json = {version, sources: facts, system: blob, stdout, stderr, peak,
                                 outputs: {name: {digest, executable, text}}}

One key holds a result for each set of inputs that it has been run with. A `text` output, like
stdout and stderr, has the project's folders replaced by placeholders. CMake's probes and downloads
are kept in the same way, in folders of their own.

Version 1: first format.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from buildkit.store.store import Store

VERSION = 1
UNITS, PROBES, DOWNLOADS = KINDS = "units", "probes", "downloads"


def _folder(store: Store, key: str, kind: str) -> str:
    return store.path(kind, key[:2], key)


def candidates(store: Store, key: str, kind: str = UNITS) -> Iterator[tuple[str, dict[str, Any]]]:
    return store.documents_in(_folder(store, key, kind), VERSION)


def add(store: Store, key: str, entry: dict[str, Any], kind: str = UNITS) -> str:
    """Call this after the entry's blobs are stored, so that no entry is ever seen without them."""
    return store.add_document(_folder(store, key, kind), {**entry, "version": VERSION})
