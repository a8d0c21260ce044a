"""Surveys the places that were named, and runs the checks on what is there."""

from __future__ import annotations

import os
import resource
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from buildkit.base.errors import UsageError
from buildkit.doctor.checks import (
    copies,
    duplicates,
    gpu,
    host_compiler,
    imports,
    loading,
    locks,
    members,
    no_cuda,
    replaced,
    second_tree,
    stale,
    unused_crates,
    unwatched,
)
from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import ERROR, FILE, GPU_CODE, NOTE, WARNING, Library, Report
from buildkit.doctor.model import Build, Item
from buildkit.doctor.places import cargo_target, folders, observed, process, python, store, wheel
from buildkit.doctor.places.origin import PROJECT_MARKS, root_of
from buildkit.doctor.survey import Survey
from buildkit.project.foreign_files import looks_native, names_in
from buildkit.project.layout import is_within
from buildkit.project.root import cmake_source, find_root
from buildkit.project.suffixes import DEVICE_CODE
from buildkit.tools import cargo, torch

_CHECKS = (
    stale,
    unwatched,
    unused_crates,
    second_tree,
    duplicates,
    members,
    loading,
    imports,
    replaced,
    no_cuda,
    gpu,
    host_compiler,
    locks,
    copies,
)


@contextmanager
def surveying(gpus: list[str] | None = None) -> Iterator[Survey]:
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limits[1], limits[1]))  # Each map holds one.
    try:
        with tempfile.TemporaryDirectory(prefix="buildkit-") as scratch:
            yield Survey(scratch, gpus)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def add_folder(survey: Survey, folder: str, also: list[str] | None = None) -> None:
    if target := cargo.target_around(folder):
        before = set(survey.items)
        cargo_target.add_target(survey, target, find_root(os.getcwd()), also)
        survey.hidden |= {p for p in survey.items.keys() - before if not is_within(p, folder)}
        survey.roots += [survey.targets[target].root] * (folder == target)
        return
    if python.is_environment(folder):
        python.add_environment(survey, folder, find_root(os.getcwd()), everything=True)
        return
    source = cmake_source(folder)
    root = find_root(source if source and os.path.isdir(source) else folder)
    if root == folder and not source and is_within(folder, here := find_root(os.getcwd())):
        root = here if PROJECT_MARKS.isdisjoint(names_in(folder)) else root
    survey.roots.append(root if source else folder)
    folders.add_folder(survey, folder, root, also)
    if source and source != folder:
        return
    store.add_artifacts(survey, find_root(folder, of_cmake=True))
    workspace = cargo.workspace_around(folder)
    for target in cargo.targets_of(workspace) if workspace else ():
        if target not in survey.targets:
            cargo_target.add_target(survey, target, folder, also)
    for prefix in python.active_environments():
        if not any(is_within(each.packages, prefix) for each in survey.environments):
            python.add_environment(survey, prefix, root)
    for built in torch.build_folders_of(folder, os.environ):
        folders.add_folder(survey, built, root)
    observed.add_products(survey, folder, root)


def add_file(survey: Survey, path: str, also: Sequence[str] = (), near: Sequence[str] = ()) -> None:
    """The file, and for its sake the rest of the build that it lies in."""
    folder, before = os.path.dirname(path), set(survey.items)
    if path.endswith(".whl"):
        wheel.add_wheel(survey, path, find_root(os.getcwd()), is_named=True)
        return
    root = root_of(path, folder, *(near or [os.getcwd()]))
    if target := cargo.target_around(folder):
        cargo_target.add_target(survey, target, root, [path, *also])
    elif "-packages/" in path:
        packages = path[: path.index("-packages/") + len("-packages")]
        python.add_environment(survey, packages, root, holding=path)
    build = folders.build_around(folder, root)
    if item := survey.add(path, build):
        item.is_named = item.in_use = True
        if not item.script and not item.crates:
            folders.read_link(survey, item)
        if item.is_linked and item.inputs is None and not target and is_within(path, root):
            folders.add_beside(survey, item)
    else:
        cause = next(each.message for each in survey.problems if each.path == path)
        survey.skip(path, cause.partition(": ")[2], is_named=True)
    survey.hidden = (survey.hidden | (survey.items.keys() - before)) - {path}


def _build_of(path: str) -> Build:
    return folders.build_around(os.path.dirname(path), find_root(os.path.dirname(path)))


def add_places(survey: Survey, paths: Sequence[str], pids: Sequence[int]) -> None:
    files = [os.path.realpath(path) for path in paths if os.path.isfile(path)]
    for path in sorted(paths, key=os.path.isfile) or ([] if pids else ["."]):
        real = os.path.realpath(path)
        if os.path.isdir(real):
            add_folder(survey, real, files)
        elif not os.path.lexists(path):
            raise UsageError(f"cannot check {path}", "there is no such file", "check the path")
        elif real.endswith(DEVICE_CODE):
            survey.others[real] = _build_of(real)
        elif real.endswith(".whl") or looks_native(real, whatever_its_name=True):
            add_file(survey, real, files)
        elif survey.judge.file(real, None).step:
            survey.others[real] = _build_of(real)
        else:
            fix = "give a program, a library, an object, a wheel or a folder"
            raise UsageError(f"cannot check {path}", "it is not a binary", fix)
    for pid in pids:
        for path in process.add_process(survey, pid):
            add_file(survey, path, near=process.folders_of(pid))
            if item := survey.items.get(path):
                item.environment = process.loader_variables(pid)


def library_of(examination: Examination, item: Item) -> Library:
    programs = [each.path for each in examination.links.programs_with(item)]
    return Library(item.path, examination.state(item), programs, item.kind, item.binary.fingerprint)


def report_on(examination: Examination) -> Report:
    libraries = [library_of(examination, item) for item in examination.listed]
    for path, verdict in examination.others.items():
        kind = GPU_CODE if path.endswith(DEVICE_CODE) else FILE
        libraries.append(Library(path, verdict.state, [], kind, None))
    findings = [finding for module in _CHECKS for finding in module.check(examination)]
    unasked = examination.survey.hidden - {item.path for item in examination.listed}
    findings = [
        each for each in (*findings, *examination.survey.problems) if each.path not in unasked
    ]
    findings = list({(each.code, each.path, each.message): each for each in findings}.values())
    return Report(
        sorted(findings, key=lambda f: (ERROR, WARNING, NOTE).index(f.severity)), libraries
    )
