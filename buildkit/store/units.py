"""The results of compiles and links, found by their command and then checked by their facts.

    units/<key>/<digest>.json = {version, sources: facts, system: blob, stdout, stderr, peak,
                                 outputs: {name: {digest, executable, text}}}

One key holds a result for each of the last 64 sets of inputs that it has been used with. A `text`
output, like stdout and stderr, has the project's folders replaced by placeholders. CMake's probes
and downloads are kept in the same way, in folders of their own.

Version 1: first format.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from buildkit.base import documents
from buildkit.store.store import Store, newest_first

VERSION = 1
UNITS, PROBES, DOWNLOADS = KINDS = "units", "probes", "downloads"
_MOST_PER_KEY = 64  # A miss reads them all.


def _folder(store: Store, key: str, kind: str) -> str:
    return store.path(kind, key[:2], key)


def candidates(store: Store, key: str, kind: str = UNITS) -> Iterator[tuple[str, dict[str, Any]]]:
    return store.documents_in(_folder(store, key, kind), VERSION)


def add(store: Store, key: str, entry: dict[str, Any], kind: str = UNITS) -> str:
    """Call this after the entry's blobs are stored, so that no entry is ever seen without them."""
    folder = _folder(store, key, kind)
    for path in newest_first(folder)[_MOST_PER_KEY - 1 :] if kind != DOWNLOADS else ():
        documents.discard(path)
    return store.add_document(folder, {**entry, "version": VERSION})
