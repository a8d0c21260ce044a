"""Reads what gcc's preprocessor prints."""

from __future__ import annotations

import re

_VARIES_WITH_THE_RUN = (b"__DATE__", b"__TIME__")
_CHANGES_MACROS = re.compile(rb"\n[ \t]*#[ \t]*pragma[ \t]+GCC[ \t]+(?:target|optimize)")
_FIRST_INCLUDE = re.compile(rb'\n# 1 "(?!.*/stdc-predef\.h").*" 1')
_TOKEN = re.compile(rb"\n *(?:[^#\s]|#pragma (?:GCC|STDC|pack|weak|message|redefine_extname))")
_COMMAND_LINE = re.compile(rb'\n# [01] "<command-line>"')


def uses_precompiled_header(expanded: bytes) -> bool:
    return b"#pragma GCC pch_preprocess" in expanded


def starts_with_include(expanded: bytes) -> bool:
    """Only then would a compile look for a precompiled header."""
    include = _FIRST_INCLUDE.search(expanded)
    return include is None or not _TOKEN.search(expanded, 0, include.start())


def asks_for_columns(expanded: bytes) -> bool:
    return b"__builtin_COLUMN" in expanded or b"__builtin_source_location" in expanded


def is_same_code(one: bytes, other: bytes) -> bool:
    def code(expanded: bytes) -> list[bytes]:
        lines = map(bytes.strip, expanded.split(b"\n"))
        return [line for line in lines if line and not line.startswith(b"# ")]

    return code(one) == code(other)


def needs_one_run(text: bytes) -> bool:
    """Whether a text that keeps its macros would change by being compiled apart."""
    if any(word in text for word in _VARIES_WITH_THE_RUN):
        return True
    # Only the compiler proper obeys these pragmas. The intrinsics' headers do not mind.
    for pragma in _CHANGES_MACROS.finditer(text):
        at = text.rfind(b"\n# ", 0, pragma.start())
        if b"3" not in text[at : text.find(b"\n", at + 1)].rpartition(b'"')[2]:
            return True
    return False


def without_built_in_macros(text: bytes) -> bytes | None:
    found = _COMMAND_LINE.search(text)
    return text[found.start() + 1 :] if found else None
