"""One strong symbol in two archives of a link. The linker takes the first and says nothing."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from buildkit.binary.same_code import fixed_pieces, has_definition
from buildkit.binary.symbols import Symbols
from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import ARCHIVE, ERROR, NOTE, WARNING, Finding
from buildkit.doctor.model import Item
from buildkit.doctor.text import shown, some

_Owners = dict[str, Symbols]


def _owners(archive: Item) -> _Owners:
    """For each strong symbol, the first member that defines it."""
    return {name: table for table in reversed(archive.symbols) for name in table.strong}


def _links(examination: Examination) -> Iterator[tuple[Item | None, list[Item]]]:
    """Each program with its archives. Those named together on the command line count as a link."""
    named = [item for item in examination.items if item.is_named and item.kind == ARCHIVE]
    programs = [item for item in examination.items if item.is_linked and item.in_use]
    for program in programs:
        parts = [link.part for link in examination.links.parts.get(program, [])]
        parts += named if program.is_named and program.inputs is None else []
        yield program, list(dict.fromkeys(part for part in parts if part.kind == ARCHIVE))
    if not any(program.is_named for program in programs):
        yield None, named


def _holds(program: Item, owner: Symbols, name: str) -> bool:
    table = program.symbols[0]
    has_kernels = not table.device_code or owner.device_code <= table.device_code
    found = has_definition(table, owner, owner.strong[name])
    if found is None and table.is_stripped:
        pieces = fixed_pieces(owner, owner.strong[name])
        found = all(table.binary.data.find(text) >= 0 for _, text in pieces)
    return bool(found) and has_kernels


def _clash(program: Item | None, pair: list[tuple[Item, _Owners]], names: list[str]) -> Finding:
    first, second = (shown(archive.path) for archive, _ in pair)
    path = program.path if program else pair[0][0].path
    differing = [
        name
        for name in names
        if len({owners[name].definition(owners[name].strong[name]) for _, owners in pair}) > 1
    ]
    fix = f"link only one of {first} and {second}, or rename the symbols in one"
    if not differing:
        message = f"{first} and {second} hold identical copies of {some(names, 4)}"
        return Finding("duplicate-symbol", NOTE, path, message, fix)
    table = program.symbols[0] if program else None
    used = [n for n in differing if table is None or table.is_stripped or n in table.defined]
    name = (used or differing)[0]
    winners = [a for a, owners in pair if program and _holds(program, owners[name], name)]
    if len(winners) == 1:
        outcome = f"the one from {shown(winners[0].path)} won"
    elif used and program and (program.crates or program.inputs is None):
        outcome = "the program does not show which one won"
    elif used:
        outcome = f"the one from {first} wins, going by the order of the link"
    else:
        outcome = "the program uses neither yet"
    message = f"{first} and {second} define {some(used or differing, 4)} differently; {outcome}"
    return Finding("duplicate-symbol", ERROR if used else WARNING, path, message, fix)


def check(examination: Examination) -> Iterator[Finding]:
    owners: dict[Item, _Owners] = {}
    for program, archives in _links(examination):
        for archive in archives if len(archives) > 1 else ():
            if archive not in owners:
                owners[archive] = {}
                with examination.survey.reading(archive.path):
                    owners[archive] = _owners(archive)
        for first, second in itertools.combinations(archives, 2):
            names = sorted((owners[first].keys() & owners[second].keys()) - {"main"})
            are_rivals = program is None and first.name == second.name and first.script
            if names and not are_rivals:
                with examination.survey.reading(first.path):
                    yield _clash(program, [(first, owners[first]), (second, owners[second])], names)
