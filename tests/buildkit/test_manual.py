"""The commands and options on the pages about doctor, run, the daily loop and sharing."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml

DOCS = Path(__file__).parents[2] / "docs"


def text_of(page):
    (found,) = DOCS.rglob(f"{page}.md")
    return found.read_text()


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", text_of(page))


def block(page, holding):
    (found,) = [each for each in blocks(page, "sh") if holding in each]
    return found


@pytest.fixture
def awkward(hello):
    """A project, a store and a remote in folders with spaces and accents."""
    top = hello.root.parent
    project = hello.clone("mon dépôt", top / "mon dépôt à part")
    project.write(
        {"../bin/buildkit": f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m buildkit "$@"\n'}
    )
    project.env["PATH"] = f"{top}/bin:{os.path.dirname(sys.executable)}:{project.env['PATH']}"
    return project


def test_the_keys_the_ci_recipe_and_the_laptop(awkward):
    awkward.call("sh", "-ec", block("shared-cache", "openssl"))
    (job,) = yaml.safe_load(blocks("shared-cache", "yaml")[0])["jobs"].values()
    install, build = job["steps"][-2:]
    assert re.search(r'install "buildkit-cuda\[remote\] @ git\+', install["run"])
    remote = (awkward.root.parent / "caché partagé").as_uri()
    secrets = {"BUILDKIT_REMOTE": remote, "BUILDKIT_REMOTE_READONLY": "false"}
    secrets["BUILDKIT_SIGNING_KEY"] = (awkward.root / "ci.key").read_text()
    assert secrets.keys() <= build["env"].keys()
    plain = {name: value for name, value in build["env"].items() if "${{" not in value}
    assert "compiled 2" in awkward.call("sh", "-ec", build["run"], env=plain | secrets).stdout
    laptop = awkward.clone("portable", awkward.root.parent / "autre")
    script = block("shared-cache", "$PWD/ci.pub").replace("s3://my-bucket/buildkit", remote)
    assert "compiled 0" in laptop.call("sh", "-ec", script).stdout


def test_export_import_doctor_and_the_hook(awkward):
    awkward.call("sh", "-ec", "git init -q; git add .; buildkit hook install; buildkit build")
    assert awkward.call("sh", "-ec", block("export", "app.buildkit")).stdout.endswith("\n1\n")
    assert [each["state"] for each in awkward.json("doctor")["libraries"]] == ["fresh"]
    awkward.call(".git/hooks/pre-commit")
    awkward.edit("b/value.h", "1", "2")
    awkward.call("git", "add", "--renormalize", "b")
    assert "b/value.h is staged" in awkward.call(".git/hooks/pre-commit", status=1).stderr


@pytest.mark.slow
def test_the_launcher_and_run_in_a_cmake_tree(awkward):
    script = block("adopting", "CMAKE_PROJECT_INCLUDE") + "cmake --build build"
    awkward.call("sh", "-ec", script)
    assert [each["state"] for each in awkward.json("doctor")["libraries"]] == ["fresh"]
    awkward.edit("b/value.h", "1", "2")
    fix = awkward.json("doctor", status=1)["findings"][0]["fix"]
    assert fix in block("adopting", "--require-cuda").splitlines()
    awkward.call("sh", "-ec", fix)
    assert awkward.call("build/app").stdout == "2\n"


def test_the_four_commands_of_a_cmake_project(awkward):
    presets = '{"version": 3, "configurePresets": [{"name": "ci"}]}'
    rules = "install(TARGETS app)\nenable_testing()\nadd_test(NAME runs COMMAND app)\n"
    listing = (awkward.root / "CMakeLists.txt").read_text()
    awkward.write({"CMakePresets.json": presets, "CMakeLists.txt": listing + rules})
    said = awkward.call("sh", "-ec", block("cmake-projects", "--preset")).stdout
    assert "100% tests passed" in said and "0 hits, 2 misses" in said
    assert awkward.call("installed/bin/app").stdout == "1\n"
