"""Works out which objects and libraries are in which program.

A record of the link says what was offered to it. Stamps, or else the bytes themselves, say whether
the program holds that file as it is now, and choose between copies where there is no record.
"""

from __future__ import annotations

import os
from dataclasses import dataclass

from buildkit.binary import loader, same_code
from buildkit.doctor.findings import ARCHIVE, OBJECT, SHARED
from buildkit.doctor.model import Item
from buildkit.doctor.sources import nearest
from buildkit.doctor.survey import Survey
from buildkit.project.foreign_files import touched


@dataclass
class Link:
    part: Item
    is_older: str = ""  # The evidence that the program holds another build of it.


def _compare(whole: Item, part: Item) -> same_code.Likeness:
    held = {stamp.source: stamp for stamp in whole.binary.stamps if stamp.source}
    digests = {stamp.digest for stamp in whole.binary.stamps}
    shared = [stamp for stamp in part.binary.stamps if stamp.source in held]
    if shared:
        same = {stamp.source for stamp in shared if stamp.digest in digests}
        return same_code.Likeness(len(same), [s.source for s in shared if s.source not in same])
    if whole.is_linked:
        return same_code.compare(whole.symbols[0], part.symbols)
    images = [{each.read(0, each.size) for each in item.binary.objects} for item in (whole, part)]
    names = [{name for s in item.symbols for name in s.strong} for item in (whole, part)]
    same_bytes = len(images[0] & images[1])
    return same_code.Likeness(same_bytes, [] if same_bytes else sorted(names[0] & names[1]))


class Links:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._items = list(survey.items.values())
        self.parts: dict[Item, list[Link]] = {}
        self.users: dict[Item, list[Item]] = {}
        for item in self._items:
            if item.in_use and item.kind != OBJECT and item.script is None:
                with survey.reading(item.path):
                    self.parts[item] = self._parts_of(item)
        for whole, links in self.parts.items():
            for link in links:
                link.part.in_use = True
                self.users.setdefault(link.part, []).append(whole)

        linked = {part.name for part in self.users if self.programs_with(part)}
        unused = (item for item in self._items if item.kind == ARCHIVE and item not in self.users)
        # Namesakes of a linked archive that no rule makes: left over, and so not in use.
        self.spares = {i for i in unused if i.name in linked and not (i.is_named or i.rule)}
        for item in self.spares:
            item.in_use = item.verdict is not None and not item.script  # A stored one is a target.

    def _parts_of(self, whole: Item) -> list[Link]:
        offered = self._candidates(whole) if whole.inputs is None else whole.inputs
        copies: dict[object, list[Item]] = {}
        for part in offered:
            # Two crates can bundle a library of one name; two runs of one script are rivals.
            rivals = whole.inputs is None or part.script
            key = (part.name, part.script and part.script.package) if rivals else part
            if part.kind in (ARCHIVE, OBJECT):
                copies.setdefault(key, []).append(part)
        links = [link for group in copies.values() if (link := self._choose(whole, group))]
        return links + [Link(library) for library in self._loaded(whole)]

    def _candidates(self, whole: Item) -> list[Item]:
        if whole.verdict is not None and not whole.is_linked:
            return []
        kinds = (ARCHIVE, OBJECT) if whole.is_linked else (OBJECT,)
        near = [each for each in self._items if each.kind in kinds and each is not whole]
        if whole.crates:
            return [
                each for each in near if each.script and each.build.folder == whole.build.folder
            ]
        names = set(whole.symbols[0].source_names) if whole.symbols else set()
        names.update(name for table in whole.symbols[1:] for name in table.source_names)
        sources = {stamp.source for stamp in whole.binary.stamps}

        def may_be_in(part: Item) -> bool:
            if sources and part.binary.stamps and not part.binary.unstamped:
                return any(stamp.source in sources for stamp in part.binary.stamps)
            if part.kind == OBJECT and part.build is not whole.build:
                return False
            return not names or any(n in names for s in part.symbols for n in s.source_names)

        return [each for each in near if may_be_in(each) or (each.is_named and whole.is_named)]

    def _choose(self, whole: Item, copies: list[Item]) -> Link | None:
        is_recorded = whole.inputs is not None
        if is_recorded and len(copies) == 1 and touched(copies[0].path) <= whole.date:
            return Link(copies[0])
        scores = {part: _compare(whole, part) for part in copies}
        top = max(score.rank for score in scores.values())
        best = [part for part in copies if scores[part].rank == top]
        closest = nearest([part.path for part in best], whole.path)
        before = [p for p in best if p.path in closest and p.date <= whole.date]
        part = max(before or [p for p in best if p.path in closest], key=lambda each: each.date)
        score = scores[part]
        # Without stamps, a difference from an older file means that another archive won the symbol.
        is_newer = touched(part.binary.path) > whole.date and (
            is_recorded or part.date > whole.date
        )
        if score.different and is_newer:
            return Link(part, f"{score.different[0]} differs")
        if is_recorded and part.date > whole.date and score.traces < 0:
            return Link(part, "its constants differ")
        is_inside = score.same > 0 or (whole.is_linked and score.traces > 0)
        return Link(part) if is_recorded or is_inside else None

    def _loaded(self, whole: Item) -> list[Item]:
        """Our shared libraries that it gets at run time, or else those that it was linked with."""
        found = []
        for name in whole.binary.needed:
            resolved = loader.resolve(name, whole.binary.objects[0], whole.path, whole.environment)
            library = self._survey.items.get(os.path.realpath(resolved[0])) if resolved else None
            library = library or (None if resolved else self.expected(whole, name))
            found += [library] if library and library is not whole else []
        return found

    def expected(self, whole: Item, name: str) -> Item | None:
        """The project's own build of the shared library that `whole` asks for by `name`."""
        for offered in (whole.inputs or [], self._items):
            shared = [each for each in offered if each.kind == SHARED]
            same = {each.path: each for each in shared if name in (each.name, each.soname)}
            if same:
                closest = [same[path] for path in nearest(list(same), whole.path)]
                return max(closest, key=lambda each: (each.rule is not None, each.date))
        return None

    def programs_with(self, part: Item) -> list[Item]:
        return [whole for whole in self.users.get(part, []) if whole.is_linked]
