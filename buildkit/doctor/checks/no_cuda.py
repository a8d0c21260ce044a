"""A project with .cu files whose programs hold none of them, as after a build with CUDA off."""

from __future__ import annotations

import os
from collections.abc import Iterator

from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import WARNING, Finding
from buildkit.doctor.model import Item
from buildkit.doctor.text import shown, some
from buildkit.project.layout import is_within


def reaches_cuda(examination: Examination, item: Item) -> bool:
    loaded = (link.part for link in examination.links.parts.get(item, []) if link.part.is_linked)
    with examination.survey.reading(item.path):
        return item.has_cuda or any(library.has_cuda for library in loaded)
    return True


def check(examination: Examination) -> Iterator[Finding]:
    builds: dict[str, list[Item]] = {}
    for item in examination.items:
        if item.is_linked and item.in_use:
            builds.setdefault(item.build.folder, []).append(item)
    for programs in builds.values():
        build = programs[0].build
        files = examination.survey.sources(build.root).cuda_files
        if build.plan:  # A repository can hold other projects.
            files = [path for path in files if is_within(path, build.plan.source or build.folder)]
        # One program without kernels is normal beside another that has them.
        if files and not any(reaches_cuda(examination, item) for item in programs):
            first = max(programs, key=lambda item: (item.is_named, item.date))
            message = (
                f"the project has {some([*map(shown, files)], 1)}, but this holds no CUDA code"
            )
            fix = "build with CUDA turned on; `buildkit run --require-cuda` insists on it"
            rest = [f"nor does {shown(each.path)}" for each in programs if each is not first]
            if (
                is_within(os.path.abspath(first.path), build.root)
                or first.binary.units
                or build.command
            ):
                yield Finding("no-cuda", WARNING, first.path, message, fix, rest)
