"""Keeps what FetchContent and ExternalProject download, clone and unpack.

CMake writes a script for each of those. The first time, we run it and store what it left; after
that we put those files back. Patches and updates still run as CMake has them. What is pinned by a
hash or a commit serves every project. Anything else lasts as long as its work tree, as with CMake.
"""

from __future__ import annotations

import os
import re
import shutil
import stat
from contextlib import suppress
from typing import NamedTuple

from buildkit.base import documents
from buildkit.base.processes import Finished
from buildkit.compile.cache import Step
from buildkit.compile.runner import Runner
from buildkit.drivers.cmake.go_between import Asker
from buildkit.drivers.cmake.tree import WorkTree
from buildkit.project.layout import is_generated, is_within
from buildkit.store import units
from buildkit.store.locks import locked
from buildkit.store.store import mark_used

_SCRIPT = re.compile(r"(download|verify|extract)-(.+)\.cmake|.+-gitclone\.cmake")
_HASH = re.compile(r'file\("(\w+)" "(.+)" actual_value\)\s+if\(NOT "\S+" STREQUAL "(\w+)"\)')
_ARCHIVE = re.compile(r'file\("\w*" "(.+)" actual_value\)')
_CLONE = re.compile(r'checkout "([^"]*)".*\s+WORKING_DIRECTORY "(.+)"')
_EXTRACT = re.compile(r'\(filename "(.+)" ABSOLUTE\)\s+\w+\(directory "(.+)" ABSOLUTE\)')
_COMMIT = re.compile(r"[0-9a-fA-F]{7,64}")


class _Download(NamedTuple):
    identity: object
    path: str  # The file or folder that the script makes.


def _text(path: str) -> str:
    return os.fsdecode(documents.read_bytes(path)) if os.path.isfile(path) else ""


def _pin(text: str) -> list[str] | None:
    found = _HASH.search(text)
    return [found[1], found[3].lower()] if found else None


def _contents(top: str) -> dict[str, os.stat_result]:
    """Everything at or under `top`, by the rest of its path, each folder before what is in it."""
    if not os.path.lexists(top):
        return {}
    found = [("", os.lstat(top))]
    for rest, status in found:
        if stat.S_ISDIR(status.st_mode):
            entries = os.scandir(top + rest)
            found += [(f"{rest}/{e.name}", e.stat(follow_symlinks=False)) for e in entries]
    return dict(found)


class Downloads:
    def __init__(self, runner: Runner, tree: WorkTree) -> None:
        self._runner, self._store, self._tree = runner, runner.project.store, tree
        self.places: list[str] = []  # The names of the files and folders that were put in place.
        self._files: list[str] = []
        self._archives: dict[str, str] = {}  # The facts about those read from where they lie.

    def add_to(self, step: Step) -> None:
        """The recorder saw none of this done, and took the files for inputs."""
        under = tuple(place + "/" for place in self.places)
        step.inputs.sources = self._archives | {
            fact: value
            for fact, value in step.inputs.sources.items()
            if not (fact.partition(":")[2] + "/").startswith(under)
        }
        digests = ((name, self._runner.output_digest(name)) for name in self._files)
        step.outputs.update((name, digest) for name, digest in digests if digest)

    def answer(self, asker: Asker) -> Finished | None:
        script = os.path.join(asker.cwd, asker.path)
        named, text = _SCRIPT.fullmatch(os.path.basename(script)), _text(script)
        if not named or not is_generated(self._runner.layout.name(script)):
            return None
        if named[1] == "verify":  # A local archive that is out of reach, but was unpacked before.
            archive, key = _ARCHIVE.search(text), self._key(["unpacked", _pin(text)])
            is_gone = archive and not os.path.exists(archive[1])
            return (
                Finished(0)
                if is_gone and any(units.candidates(self._store, key, units.DOWNLOADS))
                else None
            )
        download = self._described(named, script, text)
        # A folder of the user's choosing is CMake's to keep, and not ours to overwrite.
        if download is None or not is_within(download.path, self._tree.path):
            return None
        key = self._key(download.identity)
        with locked(self._store, key):
            entry = self._restore(key, download.path) or self._fetch(key, download.path, asker)
        if entry is None:
            return None  # CMake runs the script itself, and says what is wrong.
        self.places.append(name := self._runner.layout.name(download.path))
        self._files += [name + rest for rest in (*entry["outputs"], *entry["links"])]
        return Finished(0)

    @staticmethod
    def _key(identity: object) -> str:
        return documents.digest_value(["download", 1, identity])

    def _described(self, named: re.Match[str], script: str, text: str) -> _Download | None:
        spelled = self._runner.cache.portable(text)
        if named[1] == "download" and (found := _ARCHIVE.search(text)):
            return _Download(_pin(text) or [spelled, self._tree.identity()], found[1])
        if named[1] is None and (found := _CLONE.search(text)):
            scope = "" if _COMMIT.fullmatch(found[1]) else self._tree.identity()
            return _Download([spelled, scope], os.path.normpath(found[2]))
        if named[1] == "extract" and (found := _EXTRACT.search(text)):
            folder = os.path.dirname(script)
            checks = (_text(f"{folder}/{kind}-{named[2]}.cmake") for kind in ("download", "verify"))
            pin: object = _pin("".join(checks))
            if pin is None:
                archive = os.path.join(self._tree.path, found[1])
                pin, name = self._runner.project.digests.file(archive), self._name(archive)
                self._archives.update({} if name in self.places else {f"file:{name}": pin or ""})
            return _Download(["unpacked", pin], os.path.normpath(found[2])) if pin else None
        return None

    def _name(self, path: str) -> str:
        return self._runner.layout.name(path)

    def _fetch(self, key: str, top: str, asker: Asker) -> documents.Document | None:
        command = [asker.argv[0], "-P", asker.path]
        if self._runner.processes.run(command, asker.cwd, asker.environment).status != 0:
            return None
        entry: documents.Document = {"outputs": {}, "links": {}, "folders": []}
        for rest, status in _contents(top).items():
            if stat.S_ISDIR(status.st_mode):
                entry["folders"].append(rest)
            elif stat.S_ISLNK(status.st_mode):
                entry["links"][rest] = os.readlink(top + rest)
            else:
                digest = self._runner.project.digests.file(top + rest)
                if not digest or not self._store.put_file(top + rest, digest):
                    return None
                # A release's makefiles compare the dates that its archive gave them.
                mode, date = stat.S_IMODE(status.st_mode), status.st_mtime_ns
                entry["outputs"][rest] = {"digest": digest, "mode": mode, "date": date}
        units.add(self._store, key, entry, units.DOWNLOADS)
        return entry

    def _restore(self, key: str, top: str) -> documents.Document | None:
        for path, entry in units.candidates(self._store, key, units.DOWNLOADS):
            with suppress(OSError):  # Moving the last configure's copy saves writing each file.
                os.makedirs(os.path.dirname(top), exist_ok=True)
                os.rename(self._tree.before(top), top)
            if self._make_like(entry, top):
                mark_used(path)
                return entry
        return None

    def _make_like(self, entry: documents.Document, top: str) -> bool:
        outputs, folders, intact = entry["outputs"], set(entry["folders"]), set()
        for rest, status in reversed(_contents(top).items()):
            if stat.S_ISDIR(status.st_mode):
                if rest not in folders:
                    shutil.rmtree(top + rest)
            elif (
                (stored := outputs.get(rest))
                and status.st_mode == stat.S_IFREG | stored["mode"]
                and status.st_mtime_ns == stored["date"]
                and self._runner.project.digests.file(top + rest, status) == stored["digest"]
            ):
                intact.add(rest)
            else:
                os.unlink(top + rest)
        for rest in entry["folders"]:
            os.makedirs(top + rest, exist_ok=True)
        for rest, target in entry["links"].items():
            os.symlink(target, top + rest)
        for rest in outputs.keys() - intact:
            if not self._store.get_file(outputs[rest]["digest"], top + rest, 0o600):
                return False
            os.chmod(top + rest, outputs[rest]["mode"])
            os.utime(top + rest, ns=(outputs[rest]["date"],) * 2)
        return True
