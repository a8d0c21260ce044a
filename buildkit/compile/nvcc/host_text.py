"""Reduces what cudafe++ writes for the host compiler to the part that can reach the object.

cudafe++ leaves each device function's body in, between `#if 0` and `#endif`. Without those the
text is the same after an edit to a kernel, but for the numbers of the lines that follow.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from buildkit.base import documents
from buildkit.compile.nvcc import markers

_CONDITIONAL = re.compile(rb"\n[ \t]*#[ \t]*(if|el|endif)([^\n]*)")
_MARKER_NEXT = re.compile(rb"(?:\n+#pragma GCC diagnostic pop)?\n+# \d")
# cudafe++ writes raw strings as ordinary ones. In one that it kept, any line could look like these.
_RAW_STRING = re.compile(rb'R"(?:(?<![\w"]R")|(?<=[uUL8]R"))[^\s()\\"]{0,16}\([^\n]*\n')
_ASKS_POSITION = (b"__builtin_LINE", b"__builtin_source_location", b"__LINE__")
# What stands for a device function has no branch, and ends on the line where the function did.
_END_OF_STUB = re.compile(
    rb"(__device_stub_[^\n]{0,2000}\);|volatile ___ = 1;[^\n]{0,2000};|volatile ___ = 1;)"
    rb"\s*(?:\n[+=] *)?((?:return;|::exit\(___\);)?\})"
)


class HostText(NamedTuple):
    code: str  # A digest of the code, without the numbers of its lines.
    lines: str  # A digest that has them too.
    asks_position: bool  # The code can ask for its own line.


def _device_blocks(text: bytes) -> Iterator[tuple[int, int]]:
    """The start and end of each outermost `#if 0` block, up to one that has an `#else`."""
    depth, start = 0, 0
    for found in _CONDITIONAL.finditer(text):
        if not depth:
            if found[0] == b"\n#if 0":
                depth, start = 1, found.start()
        elif found[1] == b"el":
            if depth == 1:
                return
        else:
            depth += 1 if found[1] == b"if" else -1
            if not depth:
                yield start, found.end()


def without_device_code(text: bytes) -> bytes:
    """What follows each block keeps its line."""
    pieces, kept_to = [], 0
    for start, end in _device_blocks(text):
        lines = 0 if _MARKER_NEXT.match(text, end) else text.count(b"\n", start, end)
        pieces += [text[kept_to:start], b"\n" * lines]
        kept_to = end
    return b"".join([*pieces, text[kept_to:]])


def can_be_read(text: bytes) -> bool:
    return not _RAW_STRING.search(text) and b"\\\n" not in text


def read(text: bytes, as_compiled: Callable[[str], str]) -> HostText:
    """`as_compiled` gives a file's name as the object could hold it."""
    if not can_be_read(text):
        return HostText(documents.digest_bytes(text), "", True)
    text = without_device_code(b"\n" + text)
    head, chunks = markers.split(text)
    spelled = {chunk.name for chunk in chunks}
    names = {name: os.fsencode(as_compiled(os.fsdecode(name))) for name in spelled}
    installed, own, numbers = [head], [], []
    place, previous = b"", (b"", 0)
    for chunk in chunks:
        here = b"\n#" + names[chunk.name] + chunk.flags
        # Most of the text is installed headers, which nobody edits: those stay as they are.
        if chunk.name.startswith(b"/usr/") or b"-packages/" in chunk.name:
            installed += [here, b"#", chunk.first, chunk.text]
            own.append(place := b"\n@")
            continue
        for number, line in chunk.lines():
            if here != place:
                own.append(place := here)
            if line.startswith(b"#"):
                own.append(b"\n" + line)
            else:  # Unoptimised code can have a `nop` where two lines do not share a number.
                own.append((b"\n=" if (chunk.name, number) == previous else b"\n+") + line)
                previous = chunk.name, number
                numbers.append(number)
    code = [b"".join(installed), _END_OF_STUB.sub(rb"\1\2", whole := b"".join(own))]
    return HostText(
        documents.digest_value(list(map(documents.digest_bytes, code))),
        documents.digest_value([documents.digest_bytes(whole), numbers]),
        any(word in text for word in _ASKS_POSITION),
    )
