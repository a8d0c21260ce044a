"""Builds from nothing, with an empty store, and compares every step's output with our own."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass

from buildkit.base.errors import BuildkitError
from buildkit.binary import elf, notes
from buildkit.drivers.cmake import driver
from buildkit.drivers.reporter import default_reporter
from buildkit.project.layout import BUILD
from buildkit.project.settings import Options
from buildkit.store.locks import IN_USE, locked
from buildkit.store.projects import Project, Record
from buildkit.store.store import Store


@dataclass(frozen=True)
class Difference:
    unit: str  # The step's source, or else its output.
    output: str
    sections: list[str]


def verify(project: Project, options: Options, jobs: int | None) -> tuple[int, list[Difference]]:
    """How many outputs were compared, and those that differ, each before what was made from it."""
    ours = driver.build(project, options, jobs).record
    request, reporter = project.request(options), default_reporter()
    reporter.remark("building again from nothing")
    with (
        locked(project.store, IN_USE, shared=True),
        tempfile.TemporaryDirectory(dir=project.store.path("tmp")) as folder,
    ):
        # In the same work tree, since a project may write that path into its code.
        layout = project.layout(request.profile)
        again = driver.Build(Project(project.root, Store(folder)), request, layout, reporter, jobs)
        try:
            return _compare(ours, again.run_from_nothing())
        finally:
            reporter.close()


def _outputs(record: Record) -> dict[str, tuple[str, str]]:
    """Each output's unit and digest. CMake's own files are left out: they hold temporary names."""
    steps = record.steps()
    if steps is None:
        raise BuildkitError(
            "cannot verify this build",
            "its list of steps is missing from the store",
            "run `buildkit build --tree`, then verify again",
        )
    return {
        name: (step["source"] or step["output"].removeprefix(BUILD + "/"), digest)
        for step in steps[1:]
        for name, digest in step["outputs"].items()
        if not name.endswith(".d")
    }


def _compare(ours: Record, theirs: Record) -> tuple[int, list[Difference]]:
    stored, rebuilt = _outputs(ours), _outputs(theirs)
    differences = []
    for name, (unit, _) in (stored | rebuilt).items():
        one, other = (side.get(name, ("", ""))[1] for side in (stored, rebuilt))
        if one != other:
            contents = ours.store.get(one), theirs.store.get(other)
            differences.append(Difference(unit, name, _differing_sections(*contents)))
    return len(stored | rebuilt), differences


def _differing_sections(one: bytes | None, other: bytes | None) -> list[str]:
    def sections(data: bytes | None) -> dict[str, bytes]:
        binary, found = elf.Elf(data or b""), dict[str, bytes]()
        for section in binary.sections:
            found[section.name] = found.get(section.name, b"") + binary.contents(section)
        return found

    try:
        first, second = sections(one), sections(other)
    except elf.FormatError:
        return []
    names = [name for name in first | second if first.get(name) != second.get(name)]
    # The stamp differs whenever an input does, so it is worth naming only by itself.
    return [name for name in names if name != notes.SECTION] or names
