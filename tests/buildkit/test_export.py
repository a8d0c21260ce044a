"""`export`, `import` and `inspect --provenance`."""

import gzip
import hashlib
import json
from pathlib import Path

import pytest

from tests.buildkit.conftest import Workspace
from tests.buildkit.remote_keys import key_pair, resealed


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A program that loads a library of the project, and its export file."""
    top = tmp_path_factory.mktemp("export")
    project = Workspace(top / "project", top / "store")
    project.cmake(
        "add_library(value SHARED value.c)\nadd_library(plain STATIC value.c)\n"
        "add_executable(app main.c)\ntarget_link_libraries(app value)\n"
        "target_compile_definitions(app PRIVATE PASSWORD=hunter2)"
    )
    project.write(
        {
            "value.c": "int value(void) { return 7; }\n",
            "main.c": '#include <stdio.h>\nint value(void);\nint main() { printf("%d", value()); }',
        }
    )
    project.result = project.build()
    project.file = project.root / project.json("export", "app")["path"]
    return project


@pytest.fixture
def far(tmp_path):
    """A machine with no sources and no compiler."""
    machine = Workspace(tmp_path / "far", tmp_path / "store")
    machine.env["PATH"] = "/nonexistent"
    return machine


def test_an_artifact_runs_where_it_is_imported(built, far):
    imported = far.json("import", built.file)
    assert imported["fingerprint"] == built.result["fingerprints"]["app"]
    assert far.call(imported["path"]).stdout == "7"
    assert far.buildkit("import", built.file).stdout == imported["path"] + "\n"
    pin = {"BUILDKIT_PIN": imported["fingerprint"]}
    assert far.json("path", "app", env=pin)["path"] == imported["path"]
    far.buildkit("export", imported["fingerprint"], "-o", "again")
    assert (far.root / "again").read_bytes() == built.file.read_bytes()
    built.buildkit("export", "plain", "-o", far.root / "plain")
    assert far.json("import", "plain")["fingerprint"] == built.result["fingerprints"]["plain"]


def test_a_stale_build_is_not_exported(built):
    built.edit("value.c", "7", "8")
    try:
        assert "value.c changed" in built.buildkit("export", "app", "-o", "x", status=1).stderr
    finally:
        built.edit("value.c", "8", "7")
    assert "cannot write" in built.buildkit("export", "app", "-o", "no/x", status=2).stderr


def forged(data, change=lambda _: None, contents=lambda plain: plain):
    head, line, packed = data.split(b"\n", 2)
    packed = gzip.compress(contents(gzip.decompress(packed)))
    return b"\n".join([head, resealed(line, change), packed])


def renamed(name):
    return lambda parcel: parcel["files"].update({name: parcel["files"].pop("libvalue.so")})


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-100], "is cut off"),
        (lambda data: data[:100], "is damaged"),
        (lambda data: b"", "not written by"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (lambda data: data.replace(b"export 1", b"export 2", 1), "newer buildkit"),
        (lambda data: forged(data, contents=lambda plain: plain[:-1] + b"!"), "is damaged"),
        (lambda data: forged(data, contents=lambda plain: plain + bytes(1 << 24)), "holds more"),
        (lambda data: forged(data, renamed("../../../../outside")), "outside its folder"),
        (lambda data: forged(data, renamed("manifest.json")), "outside its folder"),
        (lambda data: forged(data, lambda p: p.update(name="../outside")), "malformed"),
        (lambda data: forged(data, lambda p: p.update(name="0" * 64)), "fingerprint"),
        (lambda data: forged(data, lambda p: p["files"]["app"].update(size=1 << 40)), "larger"),
    ],
)
def test_a_bad_file_gets_a_cause_and_leaves_nothing(built, far, tmp_path, spoil, cause):
    (far.root / "bad").write_bytes(spoil(built.file.read_bytes()))
    assert cause in far.buildkit("import", "bad", status=2).stderr
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} <= {"bad", "lock"}


def test_an_import_cannot_change_a_stored_artifact(built, far):
    path = Path(far.json("import", built.file)["path"])
    (far.root / "bad").write_bytes(forged(built.file.read_bytes(), renamed("libc.so.6")))
    assert "differs from the stored" in far.buildkit("import", "bad", status=2).stderr
    assert not path.with_name("libc.so.6").exists()


def test_trusted_keys_bind_an_import(built, far, tmp_path):
    key, public = key_pair(tmp_path, "ci")
    far.env["BUILDKIT_TRUSTED_KEYS"] = public.read_text()
    built.buildkit("export", "app", "-o", far.root / "signed", env={"BUILDKIT_SIGNING_KEY": key})
    (far.root / "bad").write_bytes(forged((far.root / "signed").read_bytes(), renamed("libz.so")))
    for file in (built.file, "bad"):
        assert "not signed by a trusted key" in far.buildkit("import", file, status=1).stderr
    assert len(far.json("import", "signed")["signer"]) == 64


def test_provenance_comes_from_the_stamps_alone(built, far):
    def sha256(path):
        return {"sha256": hashlib.sha256(Path(path).read_bytes()).hexdigest()}

    path = far.json("import", built.file)["path"]
    text = far.buildkit("inspect", "--provenance", path).stdout
    assert text == built.buildkit("inspect", "--provenance", built.result["paths"]["app"]).stdout
    assert "hunter2" not in text and str(built.root) not in text
    statement = json.loads(text)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["predicateType"] == "https://slsa.dev/provenance/v1"
    assert statement["subject"] == [{"name": "app", "digest": sha256(path)}]
    definition, fingerprints = (
        statement["predicate"]["buildDefinition"],
        built.result["fingerprints"],
    )
    digests = {each["name"]: each["digest"] for each in definition["resolvedDependencies"]}
    assert digests["main.c"] == sha256(built.root / "main.c")
    assert digests["libvalue.so"] == {"buildkitFingerprint": fingerprints["value"]}
    assert definition["internalParameters"]["fingerprint"] == fingerprints["app"]
    assert "unknown" in far.buildkit("inspect", "--provenance", "/bin/sh", status=1).stderr
