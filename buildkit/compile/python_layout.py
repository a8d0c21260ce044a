"""Names the folders of a Python extension's build, so that a step is the same under any front end.

pip, uv and `python -m build` unpack the sources, install the build's requirements and put the
objects in folders that are new each time. A name changes only how a step is found in the store:
each file behind it is still compared by content.
"""

from __future__ import annotations

import os
import re

from buildkit.compile.command import Command
from buildkit.project.layout import BUILD, PACKAGES, PYTHON, Layout, is_within, tidy

_PROJECT_FILES = ("pyproject.toml", "setup.py")
_IN_PACKAGES = re.compile(r"(.*?/(?:site|dist)-packages)(?:/([^/]*)|$)", re.DOTALL)
# Where setuptools puts objects and modules. The second of each is for an editable install.
_OBJECTS = re.compile(r"(?:.*?/)?(?:temp\.linux-[^/]+|[^/]+\.build-temp)(?=/|$)", re.DOTALL)
_MODULES = re.compile(r"(?:.*?/)?(?:lib\.linux-[^/]+|[^/]+\.build-lib)(?=/|$)", re.DOTALL)
_OF_PYTHON = re.compile(r"/include/python3|-packages/torch/")


def _project_around(folder: str, root: str) -> str | None:
    """The nearest Python project. One that holds all of `root` is somebody else's."""
    while folder != "/" and (folder == root or not is_within(root, folder)):
        if any(os.path.isfile(f"{folder}/{name}") for name in _PROJECT_FILES):
            return folder
        folder = os.path.dirname(folder)
    return None


def _holds_no_headers(include: str) -> bool:
    """Of an environment's own include folder. What pip installs goes under `site`, out of reach."""
    for folder, inner, files in os.walk(include, followlinks=True):
        if files:
            return False
        inner[:] = [name for name in inner if (folder, name) != (include, "site")]
    return True


class _Names:
    def __init__(self, command: Command) -> None:
        self.command, self.paths = command, command.paths
        self.folders: dict[str, str] = {}
        self.spellings: dict[str, str] = {}
        self.idle: set[str] = set()

    def add(self, name: str, spelled: str) -> None:
        folder = tidy(self.command.absolute(spelled))
        is_named = self.folders.setdefault(name, folder) == folder
        if is_named and not any(is_within(path, folder) for path in self.paths):
            self.spellings.setdefault(name, spelled)

    def add_matches(self, name: str, pattern: re.Pattern[str]) -> None:
        for found in filter(None, map(pattern.match, self.paths)):
            self.add(name, found[0])

    def add_packages(self, tree: str | None) -> None:
        """pip's environment has two such folders, and a venv may also see the system's."""
        for found in filter(None, map(_IN_PACKAGES.match, self.paths)):
            folder = tidy(self.command.absolute(found[1]))
            if tree and is_within(folder, tree):
                continue
            if (first := self.folders.get(PACKAGES, folder)) == folder:
                self.add(PACKAGES, found[1])
            elif found[2] and not os.path.lexists(f"{first}/{found[2]}"):
                self.add(f"{PACKAGES}/{found[2]}", found[0])

    def add_environment(self, root: str) -> None:
        """setuptools adds its include folder, but only in a virtual environment."""
        for path in (each for each in self.paths if each[:1] == "/" and each.endswith("/include")):
            prefix = os.path.dirname(tidy(path))
            if os.path.isfile(f"{prefix}/pyvenv.cfg") and not is_within(root, prefix):
                self.add(PYTHON, prefix)
                if self.folders[PYTHON] == prefix and _holds_no_headers(path):
                    self.idle.add(f"{PYTHON}/include")

    def add_mirrors(self, tree: str, root: str) -> None:
        """An object's path repeats that of its source, where the source is given in full."""
        for name, folder in (("<root>", root), *self.folders.items()):
            for path in self.paths:
                head, is_repeated, _ = path.rpartition(folder + "/")
                above = tidy(self.command.absolute(head))
                if head and is_repeated and is_within(above, tree):
                    self.add(f"{BUILD}{above[len(tree) :]}/{name}", head + folder)


def extension_layout(command: Command, usual: Layout, source: str) -> Layout | None:
    """None if the step is not of a Python project. `source` is where its build was started."""
    starts = (source, *(os.path.dirname(tidy(path)) for path in command.sources[:1]))
    project = next(filter(None, (_project_around(each, usual.root) for each in starts)), None)
    names = _Names(command)
    if project is None and not any(map(_OF_PYTHON.search, names.paths)):
        return None
    if not usual.tree or (_OBJECTS.match(usual.tree) and source == command.cwd):
        names.add_matches(BUILD, _OBJECTS)
    names.add_matches(f"{BUILD}/<modules>", _MODULES)
    is_packaging = bool(names.folders) or source != command.cwd or "/.mesonpy-" in command.cwd
    tree = names.folders.pop(BUILD, usual.tree)
    names.add_packages(tree)
    names.add_environment(usual.root)
    root = usual.root
    if project and not is_within(project, root):
        root = project
    elif project and is_packaging:  # In a subfolder: the same names as in its sdist.
        inner = [project, *filter(None, [tree]), *names.folders.values()]
        paths = (tidy(command.absolute(path)) for path in names.paths)
        if all(any(is_within(p, f) for f in inner) for p in paths if is_within(p, root)):
            root = project
    if tree:
        names.add_mirrors(tree, root)
    innermost_first = sorted(names.folders.items(), key=lambda pair: -len(pair[0]))
    layout = Layout(root, None if tree and is_within(root, tree) else tree, dict(innermost_first))
    layout.spellings = dict(sorted(names.spellings.items(), key=lambda pair: -len(pair[1])))
    layout.idle = frozenset(names.idle)
    return layout
