"""Reads a cargo target folder: which run of which build script went into which program.

The format is cargo's own. Each unit of work has a folder under `.fingerprint`, with a hash and a
JSON file that lists the hashes of the units that it was built from. Whatever is not of that shape
is left out, and a program with a dependency that cannot be found is marked incomplete.
"""

from __future__ import annotations

import filecmp
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from buildkit.base import documents
from buildkit.compile import depfiles
from buildkit.project.foreign_files import files_under, names_in, text_of, touched
from buildkit.project.layout import is_within
from buildkit.project.suffixes import C_FAMILY, DEVICE_CODE

CONFIG = ".cargo/config.toml"
_DIRECTIVE = re.compile(r"^cargo::?(rustc-link-[\w-]+)=(.*)$", re.MULTILINE)


def profiles_in(folder: str) -> list[str]:
    """The folders, such as target/release or target/TRIPLE/debug, that cargo has built in."""
    first = [f"{folder}/{name}" for name in names_in(folder)]
    plain = [path for path in first if os.path.isdir(f"{path}/.fingerprint")]
    triples = [path for path in first if path not in plain and "-" in os.path.basename(path)]
    second = [f"{path}/{name}" for path in triples for name in names_in(path)]
    return plain + [path for path in second if os.path.isdir(f"{path}/.fingerprint")]


def is_target(folder: str) -> bool:
    marked = os.path.exists(f"{folder}/.rustc_info.json") or os.path.basename(folder) == "target"
    return (marked or "cargo" in text_of(f"{folder}/CACHEDIR.TAG")) and bool(profiles_in(folder))


def target_around(path: str) -> str | None:
    """The target folder that `path` is, or lies in."""
    found = None
    while path != "/":
        if is_target(path):
            found = path
        elif found:
            break
        path = os.path.dirname(path)
    return found


def workspace_around(folder: str) -> str | None:
    """The nearest folder with a Cargo.lock or a [workspace], else the nearest package."""
    package = None
    while folder != "/":
        if manifest := text_of(f"{folder}/Cargo.toml"):
            if os.path.exists(f"{folder}/Cargo.lock") or re.search(r"(?m)^\[workspace", manifest):
                return folder
            package = package or folder
        folder = os.path.dirname(folder)
    return package


def targets_of(workspace: str) -> list[str]:
    """The usual target folder, and those that the environment or cargo's settings name."""
    variables = ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR")
    folders = [f"{workspace}/target", *(os.environ.get(name) for name in variables)]
    folder = workspace
    while folder != "/":
        named = re.findall(
            r"""(?m)^\s*target-dir\s*=\s*["'](.*)["']""", text_of(f"{folder}/{CONFIG}")
        )
        folders += [os.path.join(folder, name) for name in named]
        folder = os.path.dirname(folder)
    found = (os.path.realpath(each) for each in folders if each and is_target(each))
    return list(dict.fromkeys(found))


class Unit:
    """One compile by rustc, or one run of a build script."""

    def __init__(self, target: Target, profile: str, folder: str, name: str) -> None:
        self.target, self.profile, self.folder, self.name = target, profile, folder, name
        self.package, _, self.suffix = folder.rpartition("-")
        self.notes = f"{profile}/.fingerprint/{folder}"
        self.is_script_run = name.startswith("run-build-script-")
        self.is_script = name.startswith("build-script-")
        self.home = f"{profile}/build/{folder}"  # Of a script and of its runs.
        self.out = f"{self.home}/out"

    @cached_property
    def _document(self) -> documents.Document:
        try:
            return documents.decode(documents.read_bytes(f"{self.notes}/{self.name}.json"))
        except (OSError, ValueError):
            return {}

    @cached_property
    def needs(self) -> list[list[Unit]]:
        """For each dependency, the units that have its hash: normally one."""
        try:
            hashes = [each[3].to_bytes(8, "little").hex() for each in self._document["deps"]]
        except (LookupError, TypeError, AttributeError, OverflowError):
            return [[]]
        found = [self.target.by_hash.get(each, []) for each in hashes]
        return [[u for u in units if u.profile == self.profile] or units for units in found]

    def _local(self, kind: str) -> list[documents.Document]:
        listed = self._document.get("local")
        entries = (
            [e.get(kind) for e in listed if isinstance(e, dict)] if type(listed) is list else []
        )
        return [entry for entry in entries if isinstance(entry, dict)]

    @property
    def features(self) -> list[str]:
        return re.findall(r'"([^"]+)"', str(self.script._document.get("features", "")))

    @property
    def script(self) -> Unit:
        """The compile of the script that this unit runs; for any other unit, itself."""
        needed = (unit for units in self.needs for unit in units if self.is_script_run)
        return next((unit for unit in needed if unit.is_script), self)

    @cached_property
    def started(self) -> int:
        """In nanoseconds; 0 if cargo left no note."""
        with suppress(OSError):
            folder = self.home if self.is_script_run else self.notes
            return os.stat(f"{folder}/invoked.timestamp").st_mtime_ns
        return 0

    @property
    def trigger(self) -> str:
        """The file whose age or absence makes cargo do this unit again, and all that needs it."""
        return f"{self.home}/output" if self.is_script_run else f"{self.notes}/dep-{self.name}"

    @cached_property
    def sources(self) -> list[str]:
        """What rustc read; for a run, to compile the script."""
        if self.is_script_run:
            return self.script.sources if self.script is not self else []
        crate = re.sub(r"^(?:test-)?(?:build-script|integration-test|\w+)-", "", self.name)
        folders = [self.home] if self.is_script else [self.profile + "/deps"]
        for folder in (*folders, self.profile + "/examples"):
            if text := text_of(f"{folder}/{crate.replace('-', '_')}-{self.suffix}.d"):
                return self.target.read_sources(text)
        return self.target.read_sources(text_of(f"{folders[0]}/{crate.replace('-', '_')}.d"))

    @cached_property
    def package_folder(self) -> str | None:
        folder = os.path.dirname(self.sources[0]) if self.sources else "/"
        while folder != "/" and not os.path.exists(f"{folder}/Cargo.toml"):
            folder = os.path.dirname(folder)
        return folder if folder != "/" else None

    @property
    def is_downloaded(self) -> bool:
        return os.path.exists(f"{self.package_folder}/.cargo-ok")

    @cached_property
    def watched(self) -> list[str]:
        """The files and folders that make a script run again. With no rerun-if line, all."""
        if self.package_folder is None:
            return []
        lists = [entry.get("paths") for entry in self._local("RerunIfChanged")]
        if not lists and not self.variables:
            return [self.package_folder]
        listed = (str(path) for paths in lists if isinstance(paths, list) for path in paths)
        named = [path for path in listed if path.isprintable()]
        return [os.path.normpath(os.path.join(self.package_folder, path)) for path in named]

    @property
    def upstream_runs(self) -> list[Unit]:
        """This run and all that it needs, any of which makes it run again."""
        return [unit for unit in closure([self], with_tools=True)[0] if unit.is_script_run]

    @cached_property
    def watched_files(self) -> list[str]:
        """Those that the script named itself, one by one or by their folder."""
        named = self.watched if self._local("RerunIfChanged") else []
        return [file for path in named for file in files_under(path)]

    @property
    def variables(self) -> dict[str, object]:
        """Those that the script watches, with the values that it ran with."""
        return {str(e.get("var")): e.get("val") for e in self._local("RerunIfEnvChanged")}

    @cached_property
    def products(self) -> list[str]:
        """The native files that a script left."""
        pattern = re.compile(r".*\.(?:a|o|so(?:\.\d+)*)", re.DOTALL)
        found = files_under(self.out, skipped=("CMakeScratch", "CMakeTmp"))
        return [path for path in found if pattern.fullmatch(path) or path.endswith(DEVICE_CODE)]

    @property
    def embeds_device_code(self) -> bool:
        return self.is_script_run and any(path.endswith(DEVICE_CODE) for path in self.products)

    @cached_property
    def own_inputs(self) -> list[str]:
        """The files that decide this unit and that no compiler of ours reads."""
        if self.is_downloaded:
            return []
        watched = self.watched_files if self.is_script_run else []
        files = [*self.sources, *(p for p in watched if not p.endswith((*C_FAMILY, ".md")))]
        return [path for path in files if not is_within(path, self.target.folder)]

    @property
    def is_behind(self) -> bool:
        """Whether one of those was touched since, whatever its date says."""
        return any(touched(path) > self.started for path in self.own_inputs)

    @cached_property
    def libraries(self) -> list[str]:
        """The files that a script told rustc to link, in order, from the folders that it named."""
        directives = _DIRECTIVE.findall(text_of(self.trigger))
        home = text_of(f"{self.home}/root-output") or self.out  # Before the folder was moved.
        folders, wanted, found = [], [], []
        for key, value in directives:
            value = value.replace(home, self.out)
            if key == "rustc-link-search":
                folders.append(re.sub(r"^(?:native|all|dependency|crate)=", "", value))
            elif key == "rustc-link-lib":
                kind, _, name = value.rpartition("=")
                name = name.partition(":")[0]
                endings = (".a",) if kind.startswith("static") else (".so", ".a")
                wanted.append([name] if "+verbatim" in kind else [f"lib{name}{e}" for e in endings])
            elif value.endswith((".a", ".o")):
                wanted.append([value])
        for names in wanted:
            bases = [os.path.join(self.target.root, folder) for folder in folders] or [self.out]
            paths = (os.path.join(base, name) for base in bases for name in names)
            found += [os.path.realpath(path) for path in paths if os.path.isfile(path)][:1]
        return list(dict.fromkeys(found))


def closure(units: Iterable[Unit], with_tools: bool = False) -> tuple[list[Unit], bool]:
    """`units` and all that is linked with them, users first; and whether all of it was found.

    `with_tools` adds what their build scripts are linked with.
    """
    ordered = list(units)
    seen, complete = set(ordered), True
    for unit in ordered:
        for candidates in [] if unit.is_script and not with_tools else unit.needs:
            complete = complete and bool(candidates)
            ordered += [each for each in candidates if each not in seen]
            seen.update(candidates)
    return ordered, complete


class Target:
    """`root` is the workspace, from which rustc names the sources."""

    def __init__(self, folder: str, root: str) -> None:
        self.folder, self.root = folder, root
        self.profiles = profiles_in(folder)
        self.units: list[Unit] = []
        self.by_hash: dict[str, list[Unit]] = {}
        for profile in self.profiles:
            for home in names_in(f"{profile}/.fingerprint"):
                for name in names_in(f"{profile}/.fingerprint/{home}"):
                    if name.endswith(".json"):
                        unit = Unit(self, profile, home, name.removesuffix(".json"))
                        self.units.append(unit)
                        self.by_hash.setdefault(text_of(f"{unit.notes}/{unit.name}"), []).append(
                            unit
                        )
        self._by_suffix = {(u.profile, u.suffix): u for u in self.units if not u.is_script_run}

    def read_sources(self, depfile: str) -> list[str]:
        words = depfiles.prerequisites(depfile)
        return [os.path.normpath(os.path.join(self.root, word)) for word in words]

    def unit_of(self, path: str) -> Unit | None:
        """The unit that made a file in deps/ or examples/, or the one that `path` is a copy of."""
        folder, name = os.path.split(path)
        inner = os.path.basename(folder) in ("deps", "examples")
        profile = os.path.dirname(folder) if inner else folder
        stem = name.partition(".")[0].replace("-", "_")
        for original in [path] if inner else (), self._originals(path, profile, stem):
            for each in original:
                suffix = os.path.basename(each).partition(".")[0].rpartition("-")[2]
                if unit := self._by_suffix.get((profile, suffix)):
                    return unit
        # A cdylib has no hash in its name, so every feature set overwrites the one file.
        named = [u for u in self.units if u.profile == profile and u.name == f"lib-{stem[3:]}"]
        return max(named, key=lambda unit: unit.started, default=None) if "." in name else None

    def _originals(self, path: str, profile: str, stem: str) -> Iterator[str]:
        """By inode; in a copied tree, which has lost its hard links, by content."""
        folders = (f"{profile}/deps", f"{profile}/examples")
        twins = [f"{f}/{n}" for f in folders for n in names_in(f) if n.startswith(stem + "-")]
        with suppress(OSError):
            yield from (twin for twin in twins if os.path.samefile(twin, path))
            yield from (twin for twin in twins if filecmp.cmp(twin, path, shallow=False))
