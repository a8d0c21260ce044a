"""The import assertion, and what a binary says about itself."""

import shutil
import subprocess
from pathlib import Path

import pytest

import buildkit


@pytest.fixture
def here(hello, monkeypatch):
    for name in ("BUILDKIT_AUTO", "BUILDKIT_PIN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("BUILDKIT_STORE", str(hello.store))
    return hello


def test_locate_asserts_and_never_compiles(here, monkeypatch):
    assert buildkit.locate(here.root, "app") is None
    result = buildkit.build(here.root, ["app"], profile="debug")
    assert result.compiled == ["main.c", "other.c"]
    (first,) = result.artifacts
    with monkeypatch.context() as bare:
        bare.setenv("PATH", "/nowhere"), bare.setenv("CPATH", "/elsewhere")
        assert buildkit.locate(here.root, "app") == first

    here.edit("b/value.h", "1", "2")
    with pytest.raises(ImportError, match=r"(?s)b/value.h.*buildkit build app --profile debug"):
        buildkit.locate(here.root, "app")
    with monkeypatch.context() as auto:
        auto.setenv("BUILDKIT_AUTO", "1")
        second = buildkit.locate(here.root, "app")
    assert here.call(second.path).stdout == "2\n"

    with monkeypatch.context() as pinned:
        pinned.setenv("BUILDKIT_PIN", first.fingerprint[:12])
        assert buildkit.locate(here.root, "app") == first
        pinned.setenv("BUILDKIT_PIN", "../" + "0" * 12)
        with pytest.raises(buildkit.BuildkitError, match="no stored build"):
            buildkit.locate(here.root, "app")

    here.edit("b/value.h", "2", "1")
    assert buildkit.locate(here.root, "app") == first
    here.edit("CMakeLists.txt", "a b)", "b a)")
    for check in (
        lambda: buildkit.locate(here.root, "app"),
        lambda: buildkit.assert_fresh(first, here.root),
    ):
        with pytest.raises(buildkit.StaleBuildError, match=r"CMakeLists\.txt changed"):
            check()


def test_an_installed_package_builds_elsewhere_and_again_after_an_upgrade(here):
    installed = here.clone("lib/site-packages/demo/csrc")
    before = sorted(installed.root.rglob("*"))
    (artifact,) = buildkit.build(installed.root).artifacts
    assert sorted(installed.root.rglob("*")) == before
    assert buildkit.locate(installed.root, "app") == artifact
    installed.edit("b/value.h", "1", "2")
    assert buildkit.locate(installed.root, "app") is None


def test_assert_fresh_needs_no_store_and_never_passes_without_evidence(here, monkeypatch, tmp_path):
    built = here.build()
    app = shutil.copy(built["paths"]["app"], tmp_path / "app")
    app.chmod(0o755)
    here.call("strip", app)
    shutil.rmtree(here.store)
    assert buildkit.assert_fresh(app, here.root) == built["fingerprints"]["app"]
    monkeypatch.chdir(here.root)
    assert buildkit.assert_fresh(app) == built["fingerprints"]["app"]

    here.write({"a/value.h": ""})
    with pytest.raises(buildkit.StaleBuildError, match=r"a/value\.h was added"):
        buildkit.assert_fresh(app, here.root)
    (here.root / "a/value.h").unlink()

    objects = here.root.glob(".buildkit/release/CMakeFiles/app.dir/*.o")
    here.call("gcc", *objects, "-o", "by-hand")
    assert here.json("inspect", "by-hand")["link"] == "unknown"
    for path in ("by-hand", shutil.which("sh"), "main.c", "missing"):
        with pytest.raises(buildkit.StaleBuildError):
            buildkit.assert_fresh(path, here.root)


@pytest.mark.parametrize("linking", ["", "-static", "-fuse-ld=gold -Wl,--gc-sections"])
def test_a_program_reports_the_fingerprint_that_inspect_prints(project, linking):
    if "gold" in linking and not shutil.which("ld.gold"):
        linking = "-Wl,--gc-sections"
    include = Path(buildkit.__file__).with_name("include")
    project.write(
        {
            "main.c": "#include <stdio.h>\n#include <buildkit_fingerprint.h>\nint main(void) {\n"
            "  char hex[65];\n  int found = buildkit_fingerprint(hex);\n"
            '  printf("%d %s\\n", found, hex), fflush(stdout), getchar();\n}\n'
        }
    )
    project.launch("gcc", "-O2", "-Wall", "-Werror", "-I", include, "-c", "main.c")
    project.launch("gcc", "main.o", "-o", "app", *linking.split())
    fingerprint = project.json("inspect", "app")["fingerprint"]
    running = project.start("./app", stdin=subprocess.PIPE)
    assert running.stdout.readline() == f"1 {fingerprint}\n"

    (project.root / "app").unlink()
    project.call("gcc", "main.o", "-o", "app")
    inspected = project.json("inspect", "--pid", running.pid)
    running.communicate("\n")
    assert (inspected["fingerprint"], inspected["replaced"]) == (fingerprint, True)
    assert project.call("./app", stdin=subprocess.DEVNULL).stdout == "0 \n"
