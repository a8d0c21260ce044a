"""Works out how an edit to device code moved a file's other lines, and moves generated text alike.

`__LINE__` is a plain number by then, so a number that moved with its line is taken for one.
Nothing rests on this being right: it only makes a guess.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from difflib import SequenceMatcher
from itertools import pairwise

from buildkit.compile.nvcc.markers import Chunk

Line = tuple[int, bytes]  # Of the preprocessed source, with its number.
Span = tuple[int, int]  # The first and last line of a device function's body.

_NUMBER = re.compile(rb"\d+")
_MOST_COMPARED = 2000  # Lines, between the first change and the last.


def _pairs(old: list[bytes], new: list[bytes]) -> list[tuple[int, int]]:
    """The indexes of equal lines. The end is matched first, so a body keeps its closing brace."""
    most, tail, head = min(len(old), len(new)), 0, 0
    while tail < most and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    while head < most - tail and old[head] == new[head]:
        head += 1
    middles = [each[head : len(each) - tail] for each in (old, new)]
    blocks = [(0, 0, head)]
    if max(map(len, middles)) <= _MOST_COMPARED:
        matcher = SequenceMatcher(None, middles[0], middles[1], autojunk=False)
        blocks += [(head + a, head + b, size) for a, b, size in matcher.get_matching_blocks()]
    blocks.append((len(old) - tail, len(new) - tail, tail))
    return [(a + at, b + at) for a, b, size in blocks for at in range(size)]


class Movement:
    """`is_on_device` says whether all else that changed lies in one of `bodies`."""

    def __init__(self, old: list[Line], new: list[Line], bodies: list[Span]) -> None:
        self._distances: dict[int, int] = {}
        self._numbers: dict[bytes, dict[int, list[bytes]]] = {}  # What each became, by line.
        self._taken: Counter[tuple[bytes, int]] = Counter()
        pairs = _pairs(*([_NUMBER.sub(b"0", text) for _, text in each] for each in (old, new)))
        edited = [(old[a][0],) * 2 for a, b in pairs if not self._follow(old[a], new[b])]
        for (a, b), (next_a, next_b) in pairwise([(-1, -1), *pairs, (len(old), len(new))]):
            if next_a > a + 1:
                edited += [(line, line) for line, _ in old[a + 1 : next_a]]
            elif next_b > b + 1:
                edited.append((old[a][0], old[next_a][0]) if 0 < next_a < len(old) else (0, 0))
        self.is_on_device = all(
            any(first <= low and high <= last for first, last in bodies) for low, high in edited
        )
        self.has_moved = any(self._distances.values())
        self._known = sorted(self._distances)

    def _follow(self, old: Line, new: Line) -> bool:
        """False if a number changed by more than its line moved."""
        distance = self._distances[old[0]] = new[0] - old[0]
        is_same = True
        for was, now in zip(_NUMBER.findall(old[1]), _NUMBER.findall(new[1]), strict=True):
            self._numbers.setdefault(was, {}).setdefault(old[0], []).append(now)
            is_same &= was == now or (len(was + now) < 20 and int(now) - int(was) == distance)
        return is_same

    def _moved(self, line: int) -> bytes:
        """A line with no text of its own moves with the next that has some."""
        nearest = self._known[min(bisect_left(self._known, line), len(self._known) - 1)]
        return b"%d" % max(line + self._distances[nearest], 1)

    def _renumbered(self, text: bytes, line: int) -> bytes:
        """cudafe++ joins the lines of a statement, so the nearest that has the number decides."""

        def replaced(found: re.Match[bytes]) -> bytes:
            by_line = self._numbers.get(found[0], {line: [found[0]]})
            nearest = line if line in by_line else min(by_line, key=lambda each: abs(each - line))
            self._taken[found[0], nearest] += 1
            return by_line[nearest][(self._taken[found[0], nearest] - 1) % len(by_line[nearest])]

        return _NUMBER.sub(replaced, text)

    def applied_to(self, chunk: Chunk) -> Chunk:
        lines = (
            b"\n# %b\n%b" % (self._moved(number), self._renumbered(text, number))
            for number, text in chunk.lines()
        )
        return chunk._replace(text=b"".join(lines))
