"""A cargo target folder: its programs, and every copy of every native library."""

from __future__ import annotations

import os
import re

from buildkit.compile import depfiles
from buildkit.doctor.model import Build, Item, shown
from buildkit.doctor.survey import Survey, project_root
from buildkit.drivers.foreign import cargo
from buildkit.drivers.foreign.files import DEVICE_CODE, looks_native, names_in, text_of
from buildkit.inputs.layout import is_within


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
        self.root = project_root(target.root)
        self.made_by: dict[cargo.Unit, list[Item]] = {}

    def _build(self, profile: str, unit: cargo.Unit | None, tree: str | None = None) -> Build:
        return Build(profile, self.root, _command(self.target, profile, unit), tree=tree)

    def libraries(self, run: cargo.Unit) -> list[Item]:
        if run not in self.made_by:
            is_top = run.package_folder == self.target.root
            build = self._build(run.profile, run if is_top else None, run.out)
            kept = (path for path in run.products if not path.endswith((".o", *DEVICE_CODE)))
            inside = [path for path in run.libraries if is_within(path, run.out)]
            paths = run.libraries if inside else [*kept, *run.libraries]
            items = []
            for path in paths:
                is_own = is_within(path, run.out)
                if is_own or (
                    is_within(path, self.root) and not is_within(path, self.target.folder)
                ):
                    item = self.survey.add(path, build if is_own else Build(self.root, self.root))
                    if item and is_own and item.script is None:
                        item.script, item.in_use = run, False
                    items += [item] if item else []
            self.made_by[run] = items
        return self.made_by[run]

    def program(self, path: str, profile: str) -> None:
        unit = self.target.unit_of(path)
        crates, complete = cargo.closure([unit]) if unit else ([], False)
        runs = [each for each in crates if each.is_script_run]
        inputs = list(dict.fromkeys(item for run in runs for item in self.libraries(run)))
        if path.endswith(".rlib"):  # Whoever uses the crate will link these.
            for each in inputs:
                each.in_use = True
        elif item := self.survey.add(path, self._build(profile, unit)):
            item.crates, item.inputs = crates, inputs if complete else None
            for each in inputs:
                each.build.command = item.build.command if each.script else each.build.command


def _is_product(path: str) -> bool:
    return os.path.isfile(path) and looks_native(path)


def add_target(survey: Survey, folder: str, asked_from: str, also: list[str] | None = None) -> None:
    """`also` names programs that are not looked at unasked, such as tests."""
    folder = os.path.realpath(folder)
    target = survey.targets.get(folder) or cargo.Target(folder, _workspace_of(folder, asked_from))
    survey.targets[folder] = target
    reader = _Reader(survey, target)
    for unit in target.units:
        if unit.is_script_run:
            reader.libraries(unit)
    for profile in target.profiles:
        places = (profile, f"{profile}/examples")
        paths = [f"{p}/{n}" for p in places for n in names_in(p) if not re.search(r"-\w{16}$", n)]
        paths += [path for path in also or () if os.path.dirname(path) == f"{profile}/deps"]
        programs = [path for path in paths if _is_product(path)]
        for path in programs:
            if not path.endswith(".rlib") or all(each.endswith(".rlib") for each in programs):
                reader.program(path, profile)
        if not programs:  # Only tests were built: the latest run of each script is the live one.
            runs = sorted(
                (u for u in reader.made_by if u.profile == profile), key=lambda u: u.started
            )
            for run in {run.package: run for run in runs}.values():
                for item in reader.made_by[run]:
                    item.in_use = True
