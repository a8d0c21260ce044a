"""Finds the binaries that a running process has mapped."""

from __future__ import annotations

import os

from buildkit.base.errors import UsageError


class Mapped:
    """A mapped file. `readable` opens the very bytes in use, or is None if they are gone."""

    def __init__(self, path: str, readable: str | None, replaced: bool) -> None:
        self.path, self.readable, self.replaced = path, readable, replaced


def mapped_code(pid: int) -> list[Mapped]:
    """The program first, then its libraries."""
    try:
        with open(f"/proc/{pid}/maps", errors="surrogateescape") as maps:
            rows = [line.rstrip("\n").split(None, 5) for line in maps]
        program = os.readlink(f"/proc/{pid}/exe")
    except OSError as error:
        cause = "there is no such process" if error.errno == 2 else error.strerror or ""
        raise UsageError(
            f"cannot read process {pid}", cause, "give the id of a running process of yours"
        ) from None
    spans = {row[5]: row[0] for row in rows if len(row) == 6 and "x" in row[1]}
    found = []
    for name in sorted(spans, key=lambda name: name != program):
        if not name.startswith("/"):
            continue
        path = name.removesuffix(" (deleted)")
        span = "-".join(edge.lstrip("0") for edge in spans[name].split("-"))
        routes = [f"/proc/{pid}/exe"] if name == program else []
        routes += [f"/proc/{pid}/map_files/{span}"]
        routes += [f"/proc/{pid}/root{path}", path] if path == name else []
        readable = next((route for route in routes if os.access(route, os.R_OK)), None)
        found.append(Mapped(path, readable, path != name))
    return found
