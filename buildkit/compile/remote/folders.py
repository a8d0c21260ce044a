"""Takes a checkout's folder out of a job, and puts it back into the results.

Only line markers and options change. A result that holds a stand-in anywhere else depends on the
folder, and is not used.
"""

from __future__ import annotations

import os
import re

from buildkit.compile.remote.job import StaysHere
from buildkit.project.layout import Layout

STAND_IN = "buildkitaway"  # In every name that we make up. It survives as part of a symbol.
_AS_NUMBERS = ", ".join(map(str, STAND_IN.encode())).encode()  # As PTX spells a string.
_MARKER = rb'(\n(?:#(?:line)? \d+ |\t\.file\t\d+ )")'
_NEEDS_NO_ESCAPE = re.compile(r"[\w ./+@,:~()-]*", re.ASCII)


def needs_no_escape(path: str) -> bool:
    return bool(_NEEDS_NO_ESCAPE.fullmatch(path))


def _in_markers(data: bytes, changes: dict[str, str]) -> bytes:
    spelled = {os.fsencode(old): os.fsencode(new) for old, new in changes.items()}
    if not any(old in data for old in spelled):
        return data
    pattern = re.compile(_MARKER + b"(" + b"|".join(map(re.escape, spelled)) + b")")
    return pattern.sub(lambda found: found[1] + spelled[found[2]], b"\n" + data)[1:]


class Folders:
    """With no layout, the checkout's folder stays in."""

    def __init__(self, layout: Layout | None) -> None:
        real = sorted(filter(None, (layout.root, layout.tree)), key=len) if layout else []
        if len(real) == 2 and real[1].startswith(real[0]):
            del real[1]
        self.real = real if all(map(needs_no_escape, real)) and "/" not in real else []
        self._away = {folder: f"/{STAND_IN}{n}_" for n, folder in enumerate(self.real)}
        self._back = {stand_in: folder for folder, stand_in in self._away.items()}

    def add(self, stand_in: str, real: str) -> None:
        self._back[stand_in] = real

    def hide_path(self, path: str) -> str:
        real = next((folder for folder in self._away if path.startswith(folder)), None)
        return path if real is None else self._away[real] + path[len(real) :]

    def hide(self, text: bytes) -> bytes:
        if STAND_IN.encode() in text:
            raise StaysHere
        return _in_markers(text, self._away)

    def restore(self, text: bytes) -> bytes:
        text = _in_markers(text, self._back)
        if STAND_IN.encode() in text or _AS_NUMBERS in text:
            raise StaysHere
        return text

    def restore_message(self, message: str) -> str:
        for stand_in, real in self._back.items():
            message = message.replace(stand_in, real)
        return message
