"""Gives a link by rustc its link note.

rustc's objects are temporary and its command is never the same twice, so this link is not cached.
Its stamp lists what the native units' own stamps cannot: the Rust sources and build scripts of the
crates that can be edited, and the sources of PTX that they embed.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from collections.abc import Iterable

from buildkit.base import documents
from buildkit.binary import elf, notes, objects
from buildkit.binary.contents import read_if_binary
from buildkit.compile import linking
from buildkit.drivers.run.journal import Journal, read_events
from buildkit.observe.facts import named
from buildkit.project.foreign_files import text_of, touched
from buildkit.project.layout import Layout, hide_home, is_generated, is_within
from buildkit.project.suffixes import DEVICE_CODE
from buildkit.store.projects import Project
from buildkit.tools import cargo


class _Stamp:
    def __init__(self, project: Project, target: cargo.Target) -> None:
        self.project, self.target, self.layout = project, target, Layout(project.root)
        self.files: dict[str, str] = {}
        self.absent: dict[str, list[str]] = {}
        self.unknown: list[str] = []

    def _name(self, path: str) -> str:
        return hide_home(self.layout.name(path))

    def add_files(self, paths: list[str], read_at: int) -> None:
        for path in paths:
            if digest := self.project.digests.file(path):
                self.files[self._name(path)] = digest
            if touched(path) > read_at:
                self.unknown.append(f"{self._name(path)} was touched after cargo began to read it")

    def add_manifests(self, folders: Iterable[str | None]) -> None:
        paths = [f"{folder}/Cargo.toml" for folder in (self.target.root, *filter(None, folders))]
        self.add_files([*paths, f"{self.target.root}/Cargo.lock"], time.time_ns())
        for path in (
            f"{self.target.root}/{name}" for name in (cargo.CONFIG, "rust-toolchain.toml")
        ):
            if os.path.isfile(path):
                self.add_files([path], time.time_ns())
            else:
                self.absent[os.path.basename(path)] = [self._name(os.path.dirname(path))]

    def add_script_run(self, unit: cargo.Unit, journal: Journal) -> None:
        self.add_files([p for p in unit.libraries if self._is_prebuilt(p)], unit.ended)
        for path in (path for path in unit.libraries if is_within(path, unit.out)):
            if (library := read_if_binary(path)) and library.unstamped:
                self.unknown.append(f"{os.path.basename(path)} has members with no stamp")
        for path in unit.products:
            step = journal.steps.get(path)
            if not path.endswith(DEVICE_CODE):
                continue
            if step is None or step["digest"] != self.project.digests.file(path):
                self.unknown.append(f"buildkit did not see {os.path.basename(path)} compiled")
                continue
            read = named(step["sources"], "file").items()
            self.files.update((hide_home(n), digest) for n, digest in read if not is_generated(n))

    def _is_prebuilt(self, path: str) -> bool:
        is_ours = is_within(path, self.project.root) or not path.startswith(
            ("/usr/", "/opt/", "/lib")
        )
        is_made = is_within(path, self.target.folder)
        return is_ours and not is_made and path.endswith((".a", ".o")) and "-packages/" not in path

    def document(self) -> documents.Document:
        listed = {"files": self.files, "absent": self.absent, "unknown": sorted(set(self.unknown))}
        return {**{k: v for k, v in listed.items() if v}, "digest": documents.digest_value(listed)}


def _rustc_arguments() -> list[str]:
    """rustc starts the linker itself, and only its own command names the crates under LTO."""
    with open(f"/proc/{os.getppid()}/cmdline", "rb") as file:
        words = os.fsdecode(file.read()).split("\0")
    listed = (text_of(word[1:]).splitlines() if word[:1] == "@" else [word] for word in words)
    return [word for each in listed for word in each]


def _describe(output: str, folder: str) -> documents.Document:
    project = Project(os.environ["BUILDKIT_ROOT"])
    target = cargo.Target(folder, os.getcwd())
    stamp, arguments = _Stamp(project, target), _rustc_arguments()
    crates = [word.partition("=")[2] for word in arguments if word.endswith((".rlib", ".rmeta"))]
    direct = [target.unit_of(path) for path in crates]
    direct += [unit for unit in target.units if unit.out == os.environ.get("OUT_DIR")]
    units, complete = cargo.closure(filter(None, direct))
    depfile = f"{os.path.dirname(output)}/{os.environ['CARGO_CRATE_NAME']}"
    extra = (w.partition("=")[2] for w in arguments if w.startswith("extra-filename="))
    depfile += next(extra, "") + ".d"
    own = target.read_sources(text_of(depfile))
    if not (complete and all(direct) and own and "--crate-name" in arguments):
        stamp.unknown.append("cargo's notes do not show every crate in it")
    stamp.add_files([path for path in own if not is_within(path, folder)], touched(depfile))
    editable = [unit.package_folder for unit in units if not unit.is_downloaded]
    stamp.add_manifests([os.environ.get("CARGO_MANIFEST_DIR"), *editable])
    journal = Journal(project)
    for event in read_events(os.environ["BUILDKIT_EVENTS"]):
        journal.add(event)
    for unit in units:
        stamp.add_files(unit.own_inputs, unit.started)
        if unit.is_script_run:
            stamp.add_script_run(unit, journal)
    return stamp.document()


def link(argv: list[str], words: list[str]) -> int:
    """`words` is `argv` with its options file expanded."""
    output = os.path.realpath(words[words.index("-o") + 1]) if "-o" in words[:-1] else "/"
    folder = cargo.target_around(output)
    models = (read_if_binary(word) for word in words if word.endswith(".o"))
    model = next(filter(None, models), None)
    if not folder or not model or os.environ["CARGO_CRATE_NAME"].startswith("build_script_"):
        os.execvp(argv[0], argv)
    stamp, first = _describe(output, folder), model.objects[0]
    note = notes.blank_link_note(first.order, len(documents.encode(stamp)))
    holder = objects.with_section(
        objects.empty_like(first), notes.SECTION, elf.SHT_NOTE, elf.SHF_ALLOC, note
    )
    with tempfile.TemporaryDirectory(prefix="buildkit-") as scratch:
        documents.write_bytes(path := f"{scratch}/buildkit-note.o", holder)
        status = subprocess.run([*argv, path], close_fds=False).returncode
    if status == 0 and (linked := read_if_binary(output)):
        linking.fill(linked, stamp, documents.digest_bytes(documents.read_bytes(output)))
    return status if status >= 0 else 128 - status
