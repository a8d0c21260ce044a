"""Reduces what cudafe++ writes for the host compiler to the part that can reach the object.

cudafe++ leaves each device function's body in, between `#if 0` and `#endif`. Without those the
text is the same after an edit to a kernel, but for the numbers of the lines that follow.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from buildkit.base import documents

_CONDITIONAL = re.compile(rb"\n[ \t]*#[ \t]*(if|el|endif)([^\n]*)")
_FILE_MARKER = re.compile(rb'\n# (\d+) "([^\n]*)"([ \d]*)(?=\n)')
_MARKER_NEXT = re.compile(rb"(?:\n+#pragma GCC diagnostic pop)?\n+# \d")
_LINE_MARKER = re.compile(rb"# (\d+)")
# cudafe++ writes raw strings as ordinary ones. In one that it kept, any line could look like these.
_RAW_STRING = re.compile(rb'R"(?:(?<![\w"]R")|(?<=[uUL8]R"))[^\s()\\"]{0,16}\([^\n]*\n')
_ASKS_POSITION = (b"__builtin_LINE", b"__builtin_source_location", b"__LINE__")
# What stands for a kernel is one call, and ends on the line where the kernel did.
_END_OF_STUB = re.compile(rb"(__device_stub_[^\n]{0,2000}\);)\s*(?:# \d+\n\s*)?((?:return;)?\})")


class HostText(NamedTuple):
    code: str  # A digest of the code, without the numbers of its lines.
    lines: str  # A digest that has them too.
    asks_position: bool  # The code can ask for its own line.


def without_device_code(text: bytes) -> bytes:
    """Each `#if 0` block is left out, and what follows it keeps its line."""
    pieces, kept_to, depth, start = [], 0, 0, 0
    for found in _CONDITIONAL.finditer(text):
        if not depth:
            if found[0] == b"\n#if 0":
                depth, start = 1, found.start()
        elif found[1] == b"el":
            if depth == 1:
                return text
        else:
            depth += 1 if found[1] == b"if" else -1
            if not depth:
                is_marked = _MARKER_NEXT.match(text, found.end())
                lines = 0 if is_marked else text.count(b"\n", start, found.end())
                pieces += [text[kept_to:start], b"\n" * lines]
                kept_to = found.end()
    return b"".join([*pieces, text[kept_to:]])


def _without_numbers(first: int, chunk: bytes) -> bytes:
    """It keeps which lines share a number: unoptimised code can have a `nop` where they do not."""
    lines, number, previous = [], first, 0
    for line in _END_OF_STUB.sub(rb"\1\2", chunk).split(b"\n")[1:]:
        if marker := _LINE_MARKER.fullmatch(line):
            number = int(marker[1])
            continue
        if line.startswith(b"#"):
            lines.append(b"\n" + line)
        elif line:
            lines.append((b"\n=" if number == previous else b"\n+") + line)
            previous = number
        number += 1
    return b"".join(lines)


def read(text: bytes, as_compiled: Callable[[str], str]) -> HostText:
    """`as_compiled` gives a file's name as the object could hold it."""
    if _RAW_STRING.search(text) or b"\\\n" in text:
        return HostText(documents.digest_bytes(text), "", True)
    text = without_device_code(b"\n" + text)
    head, *parts = _FILE_MARKER.split(text)
    names = {name: os.fsencode(as_compiled(os.fsdecode(name))) for name in set(parts[1::4])}
    code, numbered = [head], []
    for first, name, flags, chunk in zip(*(parts[at::4] for at in range(4)), strict=True):
        code += [b"\n#", names[name], flags]
        # Most of the text is installed headers, which nobody edits: those stay as they are.
        if name.startswith(b"/usr/") or b"-packages/" in name:
            code += [b"#", first, chunk]
        else:
            code.append(_without_numbers(int(first), chunk))
            numbered += [b"\n#", first, chunk]
    digests = (documents.digest_bytes(b"".join(pieces)) for pieces in (code, numbered))
    return HostText(next(digests), next(digests), any(word in text for word in _ASKS_POSITION))
