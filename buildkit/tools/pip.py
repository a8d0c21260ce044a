"""What we know of Python environments as pip, uv and conda lay them out. Nothing in them is run."""

from __future__ import annotations

import glob
import os
import re
from functools import cached_property

from buildkit.project.foreign_files import names_in, text_of

_SITE = re.compile(r"(.*)/lib(?:64)?/python(3\.\d+t?|3)/(?:site|dist)-packages(?=/|$)")
_RECORDED_LIBRARY = re.compile(r"^([^,\n]*\.so(?:\.\d+)*),", re.MULTILINE)
_USUAL_PLACES = ("*", "*/lib", "*/lib64", "*/*/lib")
_MOST_SCRIPTS = 200


def packages_around(path: str) -> str | None:
    """The site-packages folder that holds `path`."""
    return found[0] if (found := _SITE.match(path)) else None


def packages_in(prefix: str) -> list[str]:
    inner = glob.glob(glob.escape(prefix) + "/lib/python3*/*-packages")
    return sorted({os.path.realpath(folder) for folder in inner})


class Installation:
    """One site-packages folder, with the interpreter and the other folders that go with it."""

    def __init__(self, packages: str) -> None:
        found = _SITE.match(packages)
        self.packages = packages
        self.prefix, self.version = (found[1], found[2]) if found else (packages, "3")

    @property
    def interpreter(self) -> str:
        prefixes = (self.prefix, self.prefix.removesuffix("/local"))  # As Debian has it.
        paths = [f"{p}/bin/python{version}" for version in (self.version, "") for p in prefixes]
        return next(filter(os.path.isfile, paths), "")

    @cached_property
    def folders(self) -> list[str]:
        """Where packages are imported from."""
        found = [self.packages]
        for name in (name for name in names_in(self.packages) if name.endswith(".pth")):
            lines = text_of(f"{self.packages}/{name}").splitlines()
            found += [os.path.join(self.packages, line) for line in lines if line.strip()]
        settings = text_of(f"{self.prefix}/pyvenv.cfg")
        home = re.search(r"^home *= *(.*)/bin$", settings, re.MULTILINE)
        if home and re.search(r"include-system-site-packages *= *true", settings):
            found += packages_in(home[1]) + packages_in(home[1] + "/local")
        found += os.environ.get("PYTHONPATH", "").split(":")
        return [os.path.abspath(each) for each in dict.fromkeys(found) if os.path.isdir(each)]

    @cached_property
    def _recorded(self) -> dict[str, str]:
        """The distribution and version behind each installed library."""
        found = {}
        for folder in self.folders:
            for name in (name for name in names_in(folder) if name.endswith(".dist-info")):
                owner = name.removesuffix(".dist-info").replace("-", " ", 1)
                for path in _RECORDED_LIBRARY.findall(text_of(f"{folder}/{name}/RECORD")):
                    found[os.path.normpath(os.path.join(folder, path))] = owner
        return found

    @cached_property
    def libraries(self) -> dict[str, str]:
        """The shared libraries that packages bring, by file name."""
        patterns = [f"{glob.escape(f)}/{p}/lib*.so*" for f in self.folders for p in _USUAL_PLACES]
        paths = [*self._recorded, *(path for each in patterns for path in sorted(glob.glob(each)))]
        return {os.path.basename(path): path for path in reversed(paths)}

    def package_of(self, path: str) -> str | None:
        """The folder of the top-level package that holds `path`."""
        for folder in self.folders:
            top, slash, _ = path.removeprefix(folder + "/").partition("/")
            if top and slash:
                return f"{folder}/{top}"
        return None

    def owner_of(self, path: str) -> str:
        """Such as "torch 2.9.1"; empty if no package has the file."""
        path = os.path.normpath(path)
        return self._recorded.get(path) or os.path.basename(self.package_of(path) or "")


def may_share_symbols(folder: str) -> bool:
    """Whether the Python files in `folder` may load a library so that all others can use it."""
    scripts = [name for name in names_in(folder) if name.endswith(".py")][:_MOST_SCRIPTS]
    return any("RTLD_GLOBAL" in text_of(f"{folder}/{name}") for name in scripts)
