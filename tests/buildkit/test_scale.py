"""The short cuts that keep a small edit cheap in a large project. None may change a result."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from buildkit.base import documents
from buildkit.base.digests import Digests
from buildkit.binary.contents import Binary
from buildkit.binary.linked_stamps import read_just_made
from buildkit.observe.facts import Snapshot
from buildkit.project.layout import Layout
from buildkit.store.projects import Project
from buildkit.store.store import Store

UNITS = [f"u{index}" for index in range(8)]
OBJECTS = ".buildkit/release/CMakeFiles/app.dir"
BUILD_AND_LIST_OPENS = """
import json, sys, buildkit
opened = []
sys.addaudithook(lambda event, given: event == "open" and opened.append(str(given[0])))
print(json.dumps([buildkit.build(".").compiled, opened]))
"""


@pytest.fixture
def many(project):
    project.cmake("file(GLOB sources *.c)\nadd_executable(app ${sources})")
    project.write({f"{name}.c": f"int {name} = 1;\n" for name in UNITS})
    declared = f"#include <stdio.h>\nextern int {', '.join(UNITS)};\n"
    project.write({"main.c": declared + f'int main() {{ printf("%d", {"+".join(UNITS)}); }}\n'})
    project.build()
    return project


def test_an_edit_opens_no_other_unit_and_gives_what_a_build_from_nothing_gives(many):
    time.sleep(0.05)  # A digest is remembered only once its file is older than a clock tick.
    many.build("--tree")
    many.edit("u3.c", "1", "2")
    compiled, opened = json.loads(many.python(BUILD_AND_LIST_OPENS).stdout)
    assert compiled == ["u3.c"] and any(path.endswith("u3.c.o") for path in opened)
    assert not [path for path in opened for name in UNITS if name != "u3" and f"/{name}.c" in path]

    ours = many.build()["paths"]["app"]
    fresh = many.clone("fresh", many.store.with_name("empty")).build()["paths"]["app"]
    assert Path(ours).read_bytes() == Path(fresh).read_bytes()
    quick, whole = read_just_made(ours), Binary(ours)
    assert [s.document for s in quick.all_stamps] == [s.document for s in whole.all_stamps]
    manifest = json.loads(Path(ours).with_name("manifest.json").read_text())
    assert manifest["units"] == [unit.source for unit in whole.units]

    # While one unit has its head start, the others are still checked.
    many.edit("u3.c", "2", "3"), many.edit("u7.c", "1", "2")
    shutil.copy(many.root / OBJECTS / "u0.c.o", many.root / OBJECTS / "u1.c.o")
    assert many.output("-j", "2") == "11"
    many.edit("u7.c", "2", "oops")
    assert "oops" in many.buildkit("build", "-j", "2", status=1).stderr


def test_a_record_whose_steps_have_only_the_first_fields_still_serves(hello):
    hello.build()
    project = Project(str(hello.root), Store(str(hello.store)))
    record, request = project.last_record(), project.request(project.last_options())
    fields = ("kind", "source", "output", "command", "sources", "system", "outputs", "entry")
    steps = [{field: step[field] for field in fields} for step in record.steps()]
    os.unlink(record.path)
    older = {**record.document, "steps": project.store.put_table({"steps": steps})}
    project.set_last(request, older := project.add_record(request.key, older))
    assert hello.build()["build"] == older.id
    hello.edit("b/value.h", "1", "2")
    assert "b/value.h changed" in hello.buildkit("path", "app", status=1).stderr


def test_a_compilers_version_is_asked_again_only_if_it_could_differ(project, tmp_path):
    asked = tmp_path / "asked"
    for turn, version in enumerate(["1.2.3", "1.2.3", "4.5.6"]):
        gcc = f'#!/bin/sh\n[ "$1" = --version ] && echo >> {asked} && exec echo gcc {version}\n'
        project.write({"../bin/gcc": gcc + f'exec {shutil.which("gcc")} "$@"\n'})
        project.write({"a.c": f"int a = {turn};\n"})
        project.launch(tmp_path / "bin/gcc", "-c", "a.c")
        assert Binary(str(project.root / "a.o")).stamps[0].compiler == f"gcc {version}"
    assert asked.read_text() == "\n" * 2


def test_digests_survive_in_both_of_their_files_and_never_outlive_an_edit(tmp_path):
    paths = [tmp_path / f"{index}.h" for index in range(20)]
    for edited in (paths, paths[:1], paths[1:2], paths[:9]):
        for path in edited:
            path.write_bytes(os.urandom(8))
        time.sleep(0.04)
        digests = Digests(str(tmp_path / "digests"))
        known = [path for path in paths if digests.remembered(str(path), path.stat())]
        assert known == [path for path in paths if path not in edited]
        for path in paths:
            assert digests.file(str(path)) == documents.digest_bytes(path.read_bytes())
        digests.save()


@pytest.mark.parametrize("others", [0, 3000])
def test_a_name_is_found_whether_its_folder_is_listed_or_probed(tmp_path, others):
    for name in [*(f"other-{index}" for index in range(others)), "here.h"]:
        (tmp_path / name).touch()
    now = Snapshot(Layout(str(tmp_path)), Digests())
    assert now.holds({"absent:.": "a/b/c/d/e"})
    assert [str(r) for r in now.reasons({"absent:.": "a/b/here.h"})] == ["here.h was added"]
