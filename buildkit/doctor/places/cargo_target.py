"""A cargo target folder: its programs, and every copy of every native library."""

from __future__ import annotations

import os
import re

from buildkit.base import documents
from buildkit.binary import ar
from buildkit.compile import depfiles
from buildkit.doctor.model import Build, Item
from buildkit.doctor.survey import Survey
from buildkit.doctor.text import shown
from buildkit.observe.facts import Reason
from buildkit.project.foreign_files import looks_native, names_in, text_of
from buildkit.project.layout import is_within
from buildkit.project.root import find_root
from buildkit.project.suffixes import DEVICE_CODE
from buildkit.tools import cargo


def _workspace_of(folder: str, asked_from: str) -> str:
    """CARGO_TARGET_DIR can put a target anywhere; then cargo's own .d files name the sources."""
    if os.path.exists(f"{os.path.dirname(folder)}/Cargo.toml"):
        return os.path.dirname(folder)
    for profile in cargo.profiles_in(folder):
        for name in (name for name in names_in(profile) if name.endswith(".d")):
            for source in depfiles.prerequisites(text_of(f"{profile}/{name}")):
                found = cargo.workspace_around(os.path.dirname(os.path.abspath(source)))
                if found and (
                    is_within(asked_from, found) or not cargo.workspace_around(asked_from)
                ):
                    return found
    return cargo.workspace_around(asked_from) or asked_from


def _command(target: cargo.Target, profile: str, unit: cargo.Unit | None) -> list[str]:
    *triple, name = os.path.relpath(profile, target.folder).split("/")
    words = ["cargo", "build"]
    words += {"debug": [], "release": ["--release"]}.get(name, ["--profile", name])
    words += ["--target", *triple] if triple else []
    if unit and unit.name.startswith("example-"):
        words += ["--example", unit.name.removeprefix("example-")]
    elif unit and unit.name.startswith("test-"):
        words[1:2] = "test", "--no-run"
    if unit and unit.package_folder not in (None, target.root):
        words += ["-p", unit.package]
    features = [each for each in unit.features if each != "default"] if unit else []
    words += ["--features", ",".join(features)] if features else []
    if cargo.workspace_around(os.getcwd()) != target.root:
        words += ["--manifest-path", shown(f"{target.root}/Cargo.toml")]
    usual = os.environ.get("CARGO_TARGET_DIR") or f"{target.root}/target"
    return words + (
        [] if os.path.realpath(usual) == target.folder else ["--target-dir", target.folder]
    )


class _Reader:
    def __init__(self, survey: Survey, target: cargo.Target) -> None:
        self.survey, self.target = survey, target
        self.root = find_root(target.root)
        self.made_by: dict[cargo.Unit, list[Item]] = {}
        self.in_doubt: set[str] = set()  # Profiles with a program that cargo's notes miss.
        self._claimed: set[Item] = set()
        self._unlinked_budget = 16 << 20

    def _build(self, profile: str, unit: cargo.Unit | None, tree: str | None = None) -> Build:
        return Build(profile, self.root, _command(self.target, profile, unit), tree=tree)

    def libraries(self, run: cargo.Unit, is_unlinked: bool = False) -> list[Item]:
        if run not in self.made_by:
            is_top = run.package_folder == self.target.root
            build = self._build(run.profile, run if is_top else None, run.out)
            paths = run.libraries
            if not any(is_within(path, run.out) for path in paths):
                paths = [p for p in run.products if not p.endswith((".o", *DEVICE_CODE))] + paths
            items = []
            for path in paths:
                if is_within(path, run.out):
                    items.append(self._own(path, run, build, is_unlinked))
                elif is_within(path, self.root) and not is_within(path, self.target.folder):
                    items.append(self.survey.add(path, Build(self.root, self.root)))
            self.made_by[run] = list(filter(None, items))
        return self.made_by[run]

    def _own(self, path: str, run: cargo.Unit, build: Build, is_unlinked: bool) -> Item | None:
        """Old copies pile up, and reading them all would take longer than all the rest."""
        stand_in = None
        if is_unlinked and path not in self.survey.items and os.path.isfile(path):
            if os.path.getsize(path) > self._unlinked_budget:
                documents.write_bytes(stand_in := f"{self.survey.scratch}/empty.a", ar.MAGIC)
            else:
                self._unlinked_budget -= os.path.getsize(path)
        item = self.survey.add(path, build, stand_in)
        if item and item.script is None:
            item.script, item.in_use = run, False
            if stand_in:
                item.verdict = [Reason("unknown", path, "it is in no program, so it was not read")]
        return item

    def program(self, path: str, profile: str) -> None:
        unit = self.target.unit_of(path)
        crates, complete = cargo.closure([unit]) if unit else ([], False)
        self.in_doubt.update(() if complete else [profile])
        runs = [each for each in crates if each.is_script_run]
        inputs = list(dict.fromkeys(item for run in runs for item in self.libraries(run)))
        if path.endswith(".rlib"):  # Whoever uses the crate will link these.
            for each in inputs:
                each.in_use = True
        elif item := self.survey.add(path, self._build(profile, unit)):
            item.crates, item.inputs = crates, inputs if complete else None
            for each in (each for each in inputs if each.script and each not in self._claimed):
                self._claimed.add(each)  # The first program's command is the plainest.
                each.build.command = item.build.command


def _is_product(path: str) -> bool:
    return os.path.isfile(path) and looks_native(path)


def add_target(survey: Survey, folder: str, asked_from: str, also: list[str] | None = None) -> None:
    """`also` names programs that are not looked at unasked, such as tests."""
    folder = os.path.realpath(folder)
    target = survey.targets.get(folder) or cargo.Target(folder, _workspace_of(folder, asked_from))
    survey.targets[folder] = target
    reader = _Reader(survey, target)
    for profile in target.profiles:
        places = (profile, f"{profile}/examples")
        paths = [f"{p}/{n}" for p in places for n in names_in(p) if not re.search(r"-\w{16}$", n)]
        paths += [path for path in also or () if os.path.dirname(path) == f"{profile}/deps"]
        programs = [path for path in paths if _is_product(path)]
        for path in programs:
            if not path.endswith(".rlib") or all(each.endswith(".rlib") for each in programs):
                reader.program(path, profile)
        is_settled = bool(programs) and profile not in reader.in_doubt
        for unit in sorted(target.units, key=lambda unit: unit.is_script_run and -unit.started):
            if unit.is_script_run and unit.profile == profile:
                is_named = any(is_within(path, unit.out) for path in also or ())
                reader.libraries(unit, is_unlinked=is_settled and not is_named)
        if not programs:  # Only tests were built: the latest run of each script is the live one.
            runs = sorted(
                (u for u in reader.made_by if u.profile == profile), key=lambda u: u.started
            )
            for run in {run.package: run for run in runs}.values():
                for item in reader.made_by[run]:
                    item.in_use = True
