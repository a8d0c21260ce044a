"""One inline function with two bodies among a project's libraries. The loader gives all the first.

One source can also give two bodies, under other flags or beside other code. So a difference counts
only where it cannot be the optimiser's: the two were compiled from different headers, neither is
optimised, or they are too short for the compiler to have a choice.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from buildkit.binary import linked_code
from buildkit.binary.dynamic import FUNCTION, GLOBAL, Dynamic, DynamicSymbol
from buildkit.binary.linked_code import LinkedCode
from buildkit.binary.loader import Loaded
from buildkit.compile.diagnostics.explanations import demangled
from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import WARNING, Finding
from buildkit.doctor.loads import Load
from buildkit.doctor.model import Item
from buildkit.doctor.text import shown, some
from buildkit.doctor.unresolved import name_parts
from buildkit.project.foreign_files import text_of
from buildkit.project.layout import Layout

_SHORT = 64  # Bytes.
_MOST_LISTED = 40
# The standard library's, and what the compiler makes: tables of types, guards and thunks.
_NOT_WRITTEN_HERE = re.compile(r"_ZZ?N?[KVRO]*(?:S[tabsiod]|9__gnu_cxx)|_Z[TG]|_Z[nd][wal]|DW\.ref")
_SOURCE_FILE = re.compile(r"\.(?:c|cc|cpp|cxx|cu)$")


class Clashes:
    def __init__(self, examination: Examination) -> None:
        self._items = examination.survey.items
        self._code: dict[Dynamic, LinkedCode] = {}
        self._texts: dict[Item, dict[str, tuple[str, set[str]]]] = {}
        self._known: dict[tuple[Dynamic, Dynamic], list[str]] = {}

    def check(self, load: Load) -> Iterator[Finding]:
        if load.is_strangers or load.first.dynamic.binary.header[1] != linked_code.X86_64:
            return
        own = [e for e in load.scope if e.real in self._items and self._items[e.real].in_use]
        for at, loser in enumerate(own):
            taken: set[str] = set()
            for winner in own[:at]:
                if names := [name for name in self._differing(winner, loser) if name not in taken]:
                    yield self._finding(load, winner, loser, names)
                taken.update(winner.dynamic.exports)

    def _finding(self, load: Load, winner: Loaded, loser: Loaded, names: list[str]) -> Finding:
        mangled = [name for name in names if name.startswith("_Z")][:_MOST_LISTED]
        plain = dict(zip(mangled, demangled(mangled), strict=True))
        spelled = [plain.get(name, name) for name in names]
        first, second = shown(winner.real), shown(loser.real)
        message = f"{first} and {second} define {some(spelled, 3)} differently; both use {first}'s"
        fix = "build both from one version of the header, or each with -fvisibility=hidden"
        return Finding(
            "inline-clash", WARNING, load.item.path, message, fix, spelled[:_MOST_LISTED]
        )

    def _differing(self, winner: Loaded, loser: Loaded) -> list[str]:
        pair = winner.dynamic, loser.dynamic
        if pair not in self._known:
            # A library that binds a name to its own definition leaves the loader nothing to do.
            looked_up = {
                s.name: s for s in pair[1].slots.values() if s.section and s.binding != GLOBAL
            }
            self._known[pair] = [
                name
                for name, symbol in sorted(looked_up.items())
                if name in pair[0].exports
                and not _NOT_WRITTEN_HERE.match(name)
                and pair[0].provides(symbol)
                and self._is_clash(winner, pair[0].exports[name][0], loser, symbol)
            ]
        return self._known[pair]

    def _is_clash(
        self, winner: Loaded, first: DynamicSymbol, loser: Loaded, second: DynamicSymbol
    ) -> bool:
        one, other = (
            self._code.setdefault(each.dynamic, LinkedCode(each.dynamic))
            for each in (winner, loser)
        )
        if not linked_code.differ(one, first, other, second):
            return False
        if first.kind != FUNCTION or first.size == second.size <= _SHORT:
            return True
        headers = [self._naming(self._items[each.real], first.name) for each in (winner, loser)]
        if all(headers) and headers[0] != headers[1]:
            return True
        is_stamped = all(self._items[each.real].binary.units for each in (winner, loser))
        is_written_here = any(headers) or not is_stamped
        return is_written_here and one.keeps_frame(first) and other.keeps_frame(second)

    def _naming(self, item: Item, symbol: str) -> set[str]:
        """The digests of the project's headers that went into `item` and may define the symbol."""
        if item not in self._texts:
            layout = Layout(item.build.root)
            files = {n: digest for unit in item.binary.units for n, digest in unit.files.items()}
            self._texts[item] = {
                name: (digest, set(re.findall(r"\w+", text_of(layout.path(name)))))
                for name, digest in files.items()
            }
        parts = set(name_parts(symbol))
        naming = {n: d for n, (d, words) in self._texts[item].items() if parts and parts <= words}
        # A source file that names it most likely only calls it.
        return {digest for name, digest in naming.items() if not _SOURCE_FILE.search(name)}
