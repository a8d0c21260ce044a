"""The native files in a wheel. They are unpacked under names of our own, and never installed."""

from __future__ import annotations

import os
import shutil
import tempfile
import zipfile
import zlib

from buildkit.binary import ar, elf
from buildkit.doctor.model import Build
from buildkit.doctor.survey import Survey
from buildkit.project.foreign_files import modified
from buildkit.tools.python_projects import normalised, project_name

_MOST_UNPACKED = 16 << 30
_MOST_EXPANSION, _ALWAYS_ALLOWED = 100, 32 << 20


def add_wheel(survey: Survey, path: str, root: str, is_named: bool = False) -> None:
    folder = os.path.dirname(path)
    build = Build(path, root, ["pip", "wheel", "--no-deps", "-w", folder, root])
    room = min(_MOST_UNPACKED, shutil.disk_usage(survey.scratch).free // 2)
    try:
        room = min(room, _MOST_EXPANSION * os.path.getsize(path) + _ALWAYS_ALLOWED)
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    # zipfile expands the other kinds with no bound.
                    raise ValueError("it uses a compression that wheels do not")
                with archive.open(member) as packed:
                    head = packed.read(8)
                    if not head.startswith((elf.MAGIC, ar.MAGIC)):
                        continue
                    label = f"{path}!/{member.filename}"
                    if (room := room - member.file_size) < 0:
                        raise ValueError("it is too large to unpack")
                    with tempfile.NamedTemporaryFile(dir=survey.scratch, delete=False) as copy:
                        copy.write(head)
                        shutil.copyfileobj(packed, copy)
                os.utime(copy.name, ns=(modified(path), modified(path)))
                if item := survey.add(label, build, copy.name):
                    item.is_named = is_named
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        survey.skip(path, f"it is not a readable wheel ({error})", is_named)


def add_latest(survey: Survey, paths: list[str], root: str) -> None:
    """Of the wheels lying in a project, only the newest of its own is expected to match it."""
    name = project_name(root)
    own = [p for p in paths if normalised(os.path.basename(p).partition("-")[0]) == name]
    if own:
        add_wheel(survey, max(own, key=modified), root)
