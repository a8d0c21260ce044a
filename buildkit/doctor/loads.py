"""Works out which other libraries share a process with each program and library.

A program is loaded by itself. An extension module joins a Python that has already loaded the
libraries of the packages that it rests on, as `import torch` does. Any other library is loaded by
a program that we may not know.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from buildkit.binary.dynamic import Dynamic
from buildkit.binary.loader import Loaded, Process, Search
from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import PROGRAM
from buildkit.doctor.model import Item
from buildkit.doctor.places.python import active_environments
from buildkit.doctor.text import shown
from buildkit.tools import pip, torch

BY_PACKAGE, BY_PROJECT = "its package", "the project"  # Routes beside the loader's own.
_TAG = re.compile(r"\.cpython-(\d)(\d+t?)-[\w-]+\.so$")
_SYSTEM = re.compile(r"/(?:usr/)?lib(?:64)?/(?!python)")


@dataclass(eq=False)
class Load:
    item: Item
    process: Process
    first: Loaded  # The item itself.
    python: pip.Installation | None = None
    has_interpreter: bool = False

    @property
    def scope(self) -> list[Loaded]:
        """Where its symbols are looked up, in order."""
        return list(dict.fromkeys([*self.process.shared, *self.first.scope]))

    @property
    def is_running(self) -> bool:
        return self.item.environment is not os.environ

    @property
    def is_strangers(self) -> bool:
        """It came in a package that was not built here, where it may be an unused option."""
        return not self.item.in_use

    def called(self, file: Loaded) -> str:
        return "it" if file is self.first else shown(os.path.normpath(file.path))


def is_system(file: Loaded) -> bool:
    return bool(_SYSTEM.match(file.real))


def _is_module(item: Item, dynamic: Dynamic) -> bool:
    return f"PyInit_{item.name.partition('.')[0]}" in dynamic.exports


class Loads:
    def __init__(self, examination: Examination) -> None:
        self._judge, self._survey = examination, examination.survey
        self._files: dict[str, Dynamic | None] = {}
        self._installations: dict[str, pip.Installation] = {}

    def __iter__(self) -> Iterator[Load]:
        """A library that one of the others loads is left to that one, unless it was named."""
        installed = [item for each in self._survey.environments for item in each.installed]
        loads: list[Load] = []
        for item in dict.fromkeys([*self._judge.listed, *installed]):
            is_on_disk = item.path == item.binary.path
            is_asked = item.in_use or (item in installed and item.path not in self._survey.hidden)
            if item.is_linked and is_asked and is_on_disk and item.is_for_this_machine:
                with self._survey.reading(item.path):
                    loads += filter(None, [self._load(item)])
        inner = {
            each.real
            for load in loads
            if load.item.path not in self._survey.hidden
            for each in load.first.scope[1:]
        }
        return (each for each in loads if each.item.is_named or each.first.real not in inner)

    def _python_for(self, item: Item) -> pip.Installation | None:
        """The environment that holds it; else the first in question that could import it."""
        prefixes = [*active_environments()[:-1], f"{item.build.root}/.venv", *active_environments()]
        usual = [packages for prefix in prefixes for packages in pip.packages_in(prefix)]
        named = [e.packages for e in self._survey.environments if e.packages not in usual]
        holder, tag = pip.packages_around(item.path), _TAG.search(item.name)
        for packages in [holder] if holder else [*named, *usual]:
            found = self._installations.setdefault(packages, pip.Installation(packages))
            if not tag or found.version in ("3", f"{tag[1]}.{tag[2]}"):
                return found
        return None

    def _load(self, item: Item) -> Load | None:
        process = Process(Search(item.environment, self._files))
        dynamic = process.search.read(item.path)
        if dynamic is None or (item.kind == PROGRAM and not item.in_use):
            return None
        if item.kind == PROGRAM:
            return Load(item, process, first) if (first := process.start(item.path)) else None
        is_imported = _is_module(item, dynamic) or torch.is_needed_by(dynamic.needed)
        if not is_imported and not item.in_use:
            return None
        is_imported = is_imported or pip.packages_around(item.path) is not None
        python = self._python_for(item) if is_imported else None
        interpreter = process.start(python.interpreter) if python else None

        def at(path: str | None, route: str) -> Loaded | None:
            found = process.search.read(path) if path else None
            return Loaded(path, found, route) if path and found else None

        def elsewhere(name: str) -> Loaded | None:
            own = self._judge.links.expected(item, name)
            own_path = own.path if own and own.in_use else None
            in_package = at(python.libraries.get(name), BY_PACKAGE) if python else None
            return in_package or at(own_path, BY_PROJECT)

        if python and torch.is_needed_by(dynamic.needed):
            for name in (torch.SHARED_FIRST, *torch.LOADED):
                if found := at(python.libraries.get(name), BY_PACKAGE):
                    process.load(found, name == torch.SHARED_FIRST, elsewhere=elsewhere)
        first = process.load(Loaded(item.path, dynamic, parent=interpreter), elsewhere=elsewhere)
        has_interpreter = any(each.dynamic.mentions("Py_Initialize") for each in process.shared)
        return Load(item, process, first, python, has_interpreter)
