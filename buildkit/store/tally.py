"""Counts the store's hits and misses, and keeps the reasons for the latest misses.

    tally        a line of JSON for each count: {version, counts: {name: number}, miss?}
    ran/<digest> what a unit was last run with; a cache

A long tally is folded into one line of totals and the latest misses.

Version 1: first format.
"""

from __future__ import annotations

import os

from buildkit.base import documents

TYPE_CHECKING = False
if TYPE_CHECKING:
    from buildkit.base.documents import Document
    from buildkit.store.store import Store

VERSION = 1
MISSES_KEPT = 100
_LONGEST = 1 << 19


def count(store: Store, counts: dict[str, float], miss: Document | None = None) -> None:
    line = documents.encode({"version": VERSION, "counts": counts, "miss": miss}) + b"\n"
    try:
        with open(store.path("tally"), "ab", buffering=0) as file:
            file.write(line)
            is_long = file.tell() > _LONGEST
        if is_long:
            _fold(store)
    except OSError:
        pass  # A read-only or full store still builds.


def _summed(path: str) -> tuple[dict[str, float], list[Document]]:
    totals: dict[str, float] = {}
    misses = []
    try:
        lines = documents.read_bytes(path).splitlines()
    except OSError:
        lines = []
    for text in lines:
        try:
            line = documents.decode(text)
            if line["version"] == VERSION:
                totals.update({k: totals.get(k, 0) + n for k, n in line["counts"].items()})
                misses += [line["miss"]] if isinstance(line["miss"], dict) else []
        except (ValueError, LookupError, TypeError, AttributeError):
            continue  # Cut short by a full disk.
    return totals, misses[-MISSES_KEPT:]


def read(store: Store) -> tuple[dict[str, float], list[Document]]:
    """The totals, and the latest misses, oldest first."""
    return _summed(store.path("tally"))


def _fold(store: Store) -> None:
    aside = documents.temporary_name(store.path("tmp", "tally"))
    os.rename(store.path("tally"), aside)
    totals, misses = _summed(aside)
    os.unlink(aside)
    lines: list[Document] = [{"counts": totals, "miss": None}]
    lines += ({"counts": {}, "miss": each} for each in misses)
    with open(store.path("tally"), "ab", buffering=0) as file:
        file.write(b"".join(documents.encode({**e, "version": VERSION}) + b"\n" for e in lines))


def clear(store: Store) -> None:
    documents.discard(store.path("tally"))
