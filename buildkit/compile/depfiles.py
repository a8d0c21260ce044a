"""Reads and writes the dependency files that compilers write, in make's syntax.

Before a space or a tab, backslashes are doubled, and one more keeps it in the name. Elsewhere a
backslash is itself, except before "#". No name can hold a newline, or end in a backslash.
"""

from __future__ import annotations

import re

_PIECE = re.compile(r"(\\++)([ \t#]?)|(\$\$)|([ \t]+)|([^\\$ \t]+|\$)")


def escaped(path: str) -> str:
    def escape(found: re.Match[str]) -> str:
        return found[0] if not found[2] else f"{found[1] * 2}\\{found[2]}"

    return re.sub(r"(\\*+)([ \t]?)", escape, path).replace("#", "\\#").replace("$", "$$")


def prerequisites(text: str) -> list[str]:
    """Those of the first rule."""
    rule = re.sub(r"\\\r?\n", " ", text).partition("\n")[0].removesuffix("\r")
    listed = re.split(r":(?:[ \t]|$)", rule, maxsplit=1)[-1]
    words: list[list[str]] = [[]]
    for slashes, after, dollar, gap, plain in _PIECE.findall(listed):
        if after in (" ", "\t"):
            words[-1].append(slashes[: len(slashes) // 2] + after * (len(slashes) % 2))
            gap = "" if len(slashes) % 2 else after
        else:
            words[-1].append((slashes[1:] + after if after else slashes) + dollar[:1] + plain)
        if gap:
            words.append([])
    return list(filter(None, map("".join, words)))
