"""What release 0.1.0 stored opens whole: stamps and notes, a store, a shared cache, an export."""

import hashlib
import json
import shutil
import tarfile
from pathlib import Path

import pytest

import buildkit
from buildkit.store import units
from buildkit.store.store import Store
from tests.buildkit.conftest import PACKAGE, Workspace
from tests.buildkit.released import scenario

for needed in ("cryptography", "obstore", "zstandard"):
    pytest.importorskip(needed, reason="needs the extra remote")


@pytest.fixture
def old(tmp_path):
    """The release's project and store. Only what ties the store to the project's folder changes."""
    with tarfile.open(scenario.HERE / "stored.tar.xz") as archive:
        archive.extractall(tmp_path)
    project = Workspace(tmp_path / "project", tmp_path / "store")
    (folder,) = project.store.glob("v1/projects/*")
    name = hashlib.sha256(json.dumps(str(project.root)).encode()).hexdigest()[:24]
    last = folder.rename(folder.with_name(name)) / "last.json"
    last.write_text(json.dumps(json.loads(last.read_text()) | {"root": str(project.root)}))
    said = (tmp_path / "said.json").read_text()
    project.said = json.loads(said.replace(json.loads(said)["top"], str(tmp_path)))
    project.fingerprints = project.said["fingerprints"]
    return project


def as_far_as(old, new):
    """`new`, less the fields that have been added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(old[key], new[key]) for key in old.keys() & new.keys()}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


@pytest.mark.parametrize("question", scenario.QUESTIONS)
def test_the_answers_are_those_of_the_release(old, question):
    assert as_far_as(old.said[question], old.json(*question.split())) == old.said[question]


def test_stamps_are_judged_against_the_sources(old, monkeypatch):
    monkeypatch.setenv("BUILDKIT_STORE", str(old.store))
    # The release did not observe make, so only a new run can call make's files fresh.
    for name in (each for each in scenario.BINARIES if not each.startswith("plain/")):
        fingerprint = old.said[f"inspect {name}"]["fingerprint"]
        assert buildkit.assert_fresh(old.root / name, old.root) == fingerprint, name
    old.edit("value.h", "2", "3")
    for name in scenario.BINARIES:
        with pytest.raises(buildkit.StaleBuildError, match=r"value\.h"):
            buildkit.assert_fresh(old.root / name, old.root)


def test_the_store_serves_its_builds_and_gc_keeps_them(old):
    old.buildkit("gc", "--max-size", "0")
    for target, fingerprint in old.fingerprints.items():
        assert old.json("path", target)["fingerprint"] == fingerprint
    assert "+#define VALUE 2" in old.buildkit("diff", "before").stdout
    before = old.json("path", "app", env={"BUILDKIT_PIN": "before"})
    assert before["fingerprint"] != old.fingerprints["app"]
    old.edit("value.h", "2", "3")
    assert "value.h" in old.buildkit("path", "app", status=1).stderr
    old.edit("value.h", "3", "1")
    assert old.json("path", "app") == before


def test_every_stored_result_is_read(old):
    store, files = Store(str(old.store)), list(old.store.glob("v1/units/*/*/*.json"))
    keys = {file.parent.name for file in files}
    results = [result for key in keys for _, result in units.candidates(store, key)]
    assert len(results) == len(files) > 10
    for result in results:
        assert "system" not in result or store.get_table(result["system"])
        assert all(store.get(each["digest"]) for each in result["outputs"].values())
    assert not store.damage


def elsewhere(old):
    top = old.root.parent
    machine = Workspace(top / "elsewhere", top / "empty")
    machine.env |= {"BUILDKIT_REMOTE": str(top / "cache")}
    machine.env |= {"BUILDKIT_TRUSTED_KEYS": str(top / "key.pub")}
    return machine


@pytest.mark.parametrize("source", ["export file", "shared cache"])
def test_an_artifact_is_imported_with_its_signature(old, source):
    name = "../app.buildkit" if source == "export file" else old.fingerprints["app"]
    imported = elsewhere(old).json("import", name)
    assert imported["fingerprint"] == old.fingerprints["app"] and imported["signer"]
    for file in ("app", "libanswer.so"):
        came = Path(imported["path"]).with_name(file)
        assert came.read_bytes() == (old.root / "bin" / file).read_bytes()


def test_every_shared_result_is_fetched(old, tmp_path):
    from buildkit.compile.shared import _vetted
    from buildkit.store.remote.remote import Remote

    machine = elsewhere(old)
    remote = Remote(Store(str(machine.store)), machine.env)
    fetched = {}
    for file in (tmp_path / "cache/v1/units").iterdir():
        for line in remote.fetch_lines(f"units/{file.name}"):
            unit, _ = remote.keys.unseal(line, "unit", file.name)
            output, *depfile = sorted(unit["result"]["outputs"], key=len)
            _, table, outputs = _vetted(unit, output, "".join(depfile))
            fetched |= {str(machine.root / blob.digest): blob for blob in (table, *outputs)}
    remote.fetch_files(fetched)
    remote.close()
    assert (old.root / "plain/tool.o").read_bytes() in [Path(p).read_bytes() for p in fetched]


# Results hold for one machine's compilers, so this runs the release itself, out of git's history.
@(pytest.mark.slow if scenario.has_release() else pytest.mark.long)
def test_an_upgrade_compiles_nothing_again(tmp_path, nvcc):
    if not scenario.has_release():
        pytest.skip(f"needs commit {scenario.RELEASE}")
    scenario.leave_files(project := scenario.released_workspace(tmp_path))
    shutil.rmtree(project.root / "bin")
    project.env["PYTHONPATH"] = str(PACKAGE.parent)
    laptop = project.clone("laptop", tmp_path / "empty")
    del project.env["BUILDKIT_REMOTE"]
    assert not json.loads(project.buildkit("run", "--json", *scenario.MAKE).stdout)["compiled"]
    assert {each["state"] for each in project.json("doctor")["libraries"]} == {"fresh"}
    for machine in (project, project.clone("beside"), laptop):
        assert machine.build()["compiled"] == []
