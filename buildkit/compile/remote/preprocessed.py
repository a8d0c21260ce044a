"""Reads what gcc's preprocessor prints."""

from __future__ import annotations

import re

_VARIES_WITH_THE_RUN = (b"__DATE__", b"__TIME__")
_CHANGES_MACROS = re.compile(rb"\n[ \t]*#[ \t]*pragma[ \t]+GCC[ \t]+(?:target|optimize)")
_FIRST_INCLUDE = re.compile(rb'\n# 1 "(?!.*/stdc-predef\.h").*" 1')
_TOKEN = re.compile(rb"\n *(?:[^#\s]|#pragma (?:GCC|STDC|pack|weak|message|redefine_extname))")
_MARKER = re.compile(rb'\n# \d+ ".*')
_STRING = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"|\'\\?"\'')
_BUILT_IN = re.compile(rb'\n# [01] "<built-in>"(?=\n)')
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
    """gcc breaks a line wherever it marks a system macro, so white space counts only in strings."""

    def code(expanded: bytes) -> tuple[bytes, list[bytes]]:
        text = _MARKER.sub(b"", b"\n" + expanded)
        return text.translate(None, b" \t\n"), _STRING.findall(text)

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


def with_quiet_built_in_macros(text: bytes) -> bytes:
    """Spelled out, they would count as the user's, and draw warnings inside system headers."""
    return _BUILT_IN.sub(rb"\g<0> 3", text)
