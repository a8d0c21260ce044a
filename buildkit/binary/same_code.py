"""Tells from their bytes whether a program holds an object's code, where no stamp says."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import islice

from buildkit.binary.symbols import Symbol, Symbols

_X86_64 = 62
# By x86-64 relocation type: the bytes before and after its offset that a linker may rewrite.
_REWRITTEN = {2: (0, 4), 4: (1, 4), 10: (0, 4), 11: (0, 4), 9: (3, 4), 41: (3, 4), 42: (3, 4)}
_MOST_SEARCHES = 24


@dataclass
class Likeness:
    same: int = 0  # Definitions that the program has, byte for byte.
    different: list[str] = field(default_factory=list)  # Those that it has in another form.
    traces: int = 0  # Pieces found somewhere in the program, less those not found.

    @property
    def rank(self) -> tuple[bool, int, int]:
        return not self.different, self.same, self.traces


def fixed_pieces(owner: Symbols, symbol: Symbol) -> list[tuple[int, bytes]]:
    """The stretches of a definition that no linker changes, each with its offset."""
    body, pieces, at = owner.bytes_of(symbol), [], 0
    known = _REWRITTEN if owner.binary.header[1] == _X86_64 else {}
    for relocation in owner.relocations(symbol):
        before, after = known.get(relocation.kind, (4, 12))
        pieces.append((at, body[at : max(relocation.offset - before, at)]))
        at = max(at, relocation.offset + after)
    return [piece for piece in (*pieces, (at, body[at:])) if piece[1]]


def has_definition(program: Symbols, owner: Symbols, symbol: Symbol) -> bool | None:
    """Whether the program's symbol of that name is this one. None if it has no such symbol."""
    linked = program.defined.get(symbol.name)
    if linked is None or not owner.binary.wide:
        return None
    body = program.bytes_of(linked)
    pieces = fixed_pieces(owner, symbol) if body else []
    return linked.size == symbol.size and all(body.startswith(text, at) for at, text in pieces)


def compare(program: Symbols, objects: list[Symbols]) -> Likeness:
    result, image = Likeness(), program.binary.data
    searches: list[bytes] = []
    for owner in objects:
        symbols = [symbol for symbol in owner.strong.values() if symbol.size]
        verdicts = {s.name: has_definition(program, owner, s) for s in symbols}
        is_linked = any(verdict is not None for verdict in verdicts.values())
        result.same += sum(verdict is True for verdict in verdicts.values())
        result.different += [name for name, verdict in verdicts.items() if verdict is False]
        if not is_linked and not program.is_stripped:
            continue
        if owner.binary.section(".nv_fatbin") and owner.device_code and program.device_code:
            if owner.device_code <= program.device_code:
                result.same += 1
            elif is_linked:
                result.different.append("its device code")
        for section in owner.binary.sections:
            if section.name.startswith(".rodata") and len(searches) < _MOST_SEARCHES:
                texts = owner.binary.contents(section)[:4096].split(b"\0")
                searches += [text for text in texts if len(text) > 3]
        for symbol in islice(symbols, _MOST_SEARCHES if program.is_stripped else 0):
            searches += sorted((text for _, text in fixed_pieces(owner, symbol)), key=len)[-1:]
    result.traces = sum(1 if image.find(t) >= 0 else -1 for t in searches[:_MOST_SEARCHES])
    return result
