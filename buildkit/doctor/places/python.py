"""A Python environment: the extension modules installed in it, read from pip's own records."""

from __future__ import annotations

import csv
import glob
import os
import re
import sys
from contextlib import suppress
from urllib.parse import unquote

from buildkit.base import documents
from buildkit.doctor.model import Build, Environment
from buildkit.doctor.survey import Survey
from buildkit.doctor.text import shown
from buildkit.project.foreign_files import looks_native, names_in, text_of
from buildkit.project.layout import is_within
from buildkit.project.root import find_root
from buildkit.tools.python_projects import normalised, project_name


def is_environment(folder: str) -> bool:
    marked = any(os.path.exists(f"{folder}/{name}") for name in ("pyvenv.cfg", "conda-meta"))
    return marked or os.path.basename(folder) in ("site-packages", "dist-packages")


def active_environments() -> list[str]:
    """The one that is activated, and the one that we run in."""
    prefixes = [os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX"), sys.prefix]
    return list(dict.fromkeys(os.path.realpath(prefix) for prefix in prefixes if prefix))


def _origin(record: str) -> tuple[str | None, bool]:
    """The folder or wheel that a package was installed from, and whether as an editable."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        origin = documents.decode(os.fsencode(text_of(f"{record}/direct_url.json")))
        if origin["url"].startswith("file://"):
            editable = bool(origin.get("dir_info", {}).get("editable"))
            return os.path.realpath(unquote(origin["url"].removeprefix("file://"))), editable
    return None, False


def _native_files(record: str) -> list[str]:
    """Those that pip installed, and others of the same module that lie beside them."""
    try:
        names = [row[0] for row in csv.reader(text_of(f"{record}/RECORD").splitlines()) if row]
    except csv.Error:
        return []
    paths = [os.path.normpath(os.path.join(os.path.dirname(record), name)) for name in names]
    found = [path for path in paths if re.search(r"\.so(?:\.\d+)*$|/bin/[^/.]+$", path)]
    stems = {re.sub(r"\.[^/]*$", "", path) for path in found if path.endswith(".so")}
    found += [twin for stem in sorted(stems) for twin in glob.glob(glob.escape(stem) + ".*so")]
    return [p for p in dict.fromkeys(found) if not os.path.islink(p) and looks_native(p)]


def add_environment(
    survey: Survey, prefix: str, root: str, everything: bool = False, holding: str = ""
) -> None:
    """The packages that came from the project at `root`; with `everything`, from any folder.

    `holding` asks only for the package that has that file.
    """
    inner = glob.glob(glob.escape(prefix) + "/lib/python3*/*-packages")
    own_name = project_name(root)
    for packages in sorted({os.path.realpath(folder) for folder in inner}) or [prefix]:
        environment = Environment(packages, [])
        for name in (name for name in names_in(packages) if name.endswith(".dist-info")):
            origin, editable = _origin(record := f"{packages}/{name}")
            is_own = normalised(name.partition("-")[0]) == own_name
            is_own = is_own or bool(origin and is_within(origin, root) and os.path.isdir(origin))
            if not (holding in _native_files(record) if holding else is_own or everything):
                continue
            source = origin if origin and os.path.isdir(origin) else root if is_own else None
            python = shown(f"{prefix}/bin/python") if inner else "python"
            install = [python, "-m", "pip", "install", *["-e"] * editable]
            command = [*install, source] if source else None
            build = Build(record, find_root(source) if source else root, command)
            items = filter(None, (survey.add(path, build) for path in _native_files(record)))
            for item in items:
                # Nobody here can rebuild a stranger's package, but it can be the wrong file.
                item.in_use = bool(source or item.binary.all_stamps)
                environment.installed.append(item)
        survey.environments.append(environment)
