"""Tells an edit to the comments of a CMakeLists.txt from one that CMake would act on.

That is sound only for a file that CMake did nothing with but run, so it must have been opened just
once in the whole configure. Its line numbers count too where a script or a warning may give them;
those that CMake notes for editors, beside each test and target, are left to the next configure.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from buildkit.base import documents
from buildkit.observe.facts import Facts, named
from buildkit.project.layout import Layout

Listings = dict[str, list[str]]  # By name: the digest of its commands, and _LINES if those count.

_LINES = "with their lines"
_TOKEN = re.compile(
    rb"""(?P<gap>(?:[ \t\r\n]|\#(?!\[=*\[)[^\0\n]*)++)
    | \#?\[(?P<level>=*)\[.*?\](?P=level)\]
    | (?:"(?:[^"\\]|\\.)*+"|\$\(\w*\)|[^ \t\r\n()\#"\\]|\\.)++""",
    re.DOTALL | re.VERBOSE,
)


def commands_digest(text: bytes, with_lines: bool) -> str:
    def plain(token: re.Match[bytes]) -> bytes:
        if not token["gap"]:
            return token[0]
        lines = token[0].count(b"\n")
        return b"\n" * (lines if with_lines else min(lines, 1)) or b" "

    commands = _TOKEN.sub(plain, text).rstrip()
    return documents.digest_bytes(commands if with_lines else commands.lstrip())


def _read(path: str) -> bytes:
    return documents.read_bytes(path) if os.path.isfile(path) else b""


def only_run(layout: Layout, paths: Iterable[str], sources: Facts, warnings: str) -> Listings:
    """`paths` are those of the files that CMake ran as a folder's own, and opened once."""
    files = named(sources, "file")
    scripts = map(_read, map(layout.path, files))
    with_lines = bool(warnings.strip()) or any(b"_LIST_LINE" in text for text in scripts)
    texts = {layout.name(path): _read(path) for path in paths}
    return {
        name: [commands_digest(text, with_lines), _LINES * with_lines]
        for name, text in texts.items()
        if documents.digest_bytes(text) == files.get(name)
    }


def unchanged(layout: Layout, listings: Listings, names: Iterable[str]) -> Facts:
    """The present facts about those of `names` whose commands are as they were."""
    texts = {name: _read(layout.path(name)) for name in names if name in listings}
    return {
        f"file:{name}": documents.digest_bytes(text)
        for name, text in texts.items()
        if text and commands_digest(text, bool(listings[name][1])) == listings[name][0]
    }
