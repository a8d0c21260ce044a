"""One extension under real pip, uv and build: compiled once, one fingerprint, never old."""

import json
import os
import re
import shlex
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

SETUP = """import os, framework, setuptools
source = os.path.abspath("src/ext.c") if %r else "src/ext.c"
module = setuptools.Extension("ext", [source], include_dirs=framework.__path__)
setuptools.setup(ext_modules=[module], py_modules=[], include_package_data=False)
"""
PYPROJECT = """[build-system]
requires = ["framework"]
build-backend = "setuptools.build_meta"
[project]
name = "ext"
version = "1"
"""
WORKSPACE = """[project]
name = "app"
version = "1"
dependencies = ["ext"]
[tool.uv]
workspace.members = ["members/*"]
sources.ext.workspace = true
"""
MODULE = """#include <Python.h>
#include <framework.h>
#include "value.h"
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ext"};
PyMODINIT_FUNC PyInit_ext(void) {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "value", VALUE * FACTOR);
  PyModule_AddStringConstant(module, "where", where());
  return module;
}
"""
HEADER = """#define FACTOR %d
static inline const char* where(void) { return __LINE__ ? __FILE__ : 0; }
"""
SOURCES = {
    "setup.py": SETUP % False,
    "pyproject.toml": PYPROJECT,
    "MANIFEST.in": "include src/*\n",
    "src/ext.c": MODULE,
    "src/value.h": "#define VALUE 2\n",
}


class FrontEnds:
    """`framework` stands for torch or NumPy. It also lends our own setuptools to each build."""

    def __init__(self, project):
        self.project, self.beside = project, project.root.parent
        (self.beside / "index").mkdir()
        self.publish(10)
        project.env |= {
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(self.beside / "index"),
            "PIP_NO_CACHE_DIR": "1",
            "UV_OFFLINE": "1",
            "UV_NO_CONFIG": "1",
            "UV_FIND_LINKS": str(self.beside / "index"),
            "UV_CACHE_DIR": str(self.beside / "uv-cache"),
            "UV_PYTHON_DOWNLOADS": "never",
        }
        project.env.pop("VIRTUAL_ENV", None)
        self.uv = pytest.importorskip("uv").find_uv_bin()

    def publish(self, factor):
        info = f"framework-{factor}.dist-info"
        files = {
            "framework/__init__.py": "",
            "framework/framework.h": HEADER % factor,
            "lent.pth": sysconfig.get_path("purelib"),
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: framework\nVersion: {factor}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/RECORD": "",
        }
        path = self.beside / f"index/framework-{factor}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as wheel:
            for name, text in files.items():
                wheel.writestr(name, text)

    def environment(self, name, *packages):
        python = self.beside / name / "bin/python"
        self.project.call(sys.executable, "-m", "venv", "--without-pip", self.beside / name)
        if packages:
            self.project.call(self.uv, "pip", "install", "-p", python, *packages)
        return python

    def compiled(self, *command):
        done = self.project.buildkit("run", "--json", "--", *command)
        result = json.loads(done.stdout)
        assert result["findings"] == [], done.stderr
        return result["compiled"]

    def imported(self, python):
        """The module's value and its fingerprint, once that is shown to be fresh."""
        code = "import ext; print(ext.value, ext.__file__, sep='\\n')"
        value, path = self.project.call(python, "-I", "-c", code).stdout.splitlines()
        check = f"import buildkit; print(buildkit.assert_fresh({path!r}))"
        return int(value), self.project.python(check).stdout.strip()

    def in_wheel(self, folder):
        (path,) = Path(self.beside / folder).glob("*.whl")
        with zipfile.ZipFile(path) as wheel:
            return wheel.read("ext" + sysconfig.get_config_var("EXT_SUFFIX"))


@pytest.fixture
def ends(project):
    project.write(SOURCES)
    return FrontEnds(project)


PIP = sys.executable, "-m", "pip"


def test_pips_isolation_hits_until_a_requirement_changes(ends):
    assert ends.compiled(*PIP, "wheel", "-w", "../one", ".") == ["src/ext.c"]
    ends.project.call("rm", "-r", "build")
    assert ends.compiled(*PIP, "wheel", "-w", "../two", ".") == []
    assert ends.in_wheel("one") == ends.in_wheel("two")
    assert b"site-packages/framework/framework.h" in ends.in_wheel("one")
    ends.publish(11)
    ends.project.call("rm", "-r", "build")
    assert ends.compiled(*PIP, "wheel", "-w", "../three", ".") == ["src/ext.c"]


@pytest.mark.slow
@pytest.mark.parametrize("unusual", [False, True], ids=["plain", "subfolder and absolute source"])
def test_every_front_end_gives_the_same_module(project, unusual):
    at = "./python" if unusual else "."
    files = SOURCES | {"setup.py": SETUP % unusual}
    project.write({f"{at}/{name}": text for name, text in files.items()})
    project.call("git", "init", "-q")
    ends = FrontEnds(project)
    assert ends.compiled(ends.uv, "build", "-o", "../uv", at) == ["src/ext.c"]
    module, sdist = ends.in_wheel("uv"), "../uv/ext-1.tar.gz"
    for folder, command in {
        "build": (sys.executable, "-m", "build", "--installer=uv", "-o", "../build", at),
        "sdist": (*PIP, "wheel", "-w", "../sdist", sdist),
        "tree": (*PIP, "wheel", "-w", "../tree", at),
    }.items():
        assert ends.compiled(*command) == [], folder
        assert ends.in_wheel(folder) == module, folder
    first, second = ends.environment("first"), ends.environment("second", "framework")
    assert ends.compiled(ends.uv, "pip", "install", "-p", first, "-e", at) == []
    editable = ends.imported(first)
    project.call("rm", "-r", f"{at}/build")
    assert ends.compiled(second, "-m", "pip", "install", "--no-build-isolation", at) == []
    assert ends.imported(second) == editable == (20, editable[1])


@pytest.mark.slow
@pytest.mark.parametrize("how", ["sync", "a script's sync of a workspace", "pip install"])
def test_uv_never_keeps_an_old_module(project, how):
    at = "members/ext" if "workspace" in how else "."
    project.write({f"{at}/{name}": text for name, text in SOURCES.items()})
    ends, python = FrontEnds(project), project.root / ".venv/bin/python"
    command = ends.uv, "sync", "-p", sys.executable
    if "workspace" in how:
        project.write({"pyproject.toml": WORKSPACE})
        command = "sh", "-c", shlex.join([*command, "--no-editable"])
    elif how == "pip install":
        python = ends.environment("other")
        project.write({"requirements.txt": "ext @ file://" + str(project.root)})
        command = ends.uv, "pip", "install", "-p", python, "-r", "requirements.txt"
    project.call(*command)
    project.edit(f"{at}/src/value.h", "2", "3")
    assert ends.compiled(*command) == [os.path.normpath(f"{at}/src/ext.c")]
    assert ends.imported(python)[0] == 30
    project.edit(f"{at}/src/value.h", "3", "4")
    assert "src/value.h changed" in project.buildkit("doctor", status=1).stdout
    assert len(ends.compiled(*command)) == 1
    module = ends.imported(python)
    assert module[0] == 40
    project.call(*command)  # By itself, uv now finds nothing to build.
    assert ends.imported(python) == module


def test_stamps_alone_compare_the_packages_of_the_modules_own_environment(project):
    isolated, installed = "../isolated/site-packages", "../env/site-packages"
    project.write(SOURCES | {f"{isolated}/framework/framework.h": HEADER % 10})
    (project.root / installed).mkdir(parents=True)
    headers = (
        f"-I{project.root.parent}/{isolated[3:]}/framework",
        "-I" + sysconfig.get_path("include"),
    )
    project.launch("cc", "-shared", "-fPIC", *headers, "src/ext.c", "-o", f"{installed}/ext.so")
    project.call("rm", "-r", isolated, "setup.py", "pyproject.toml")

    def said():
        return project.buildkit("doctor", f"{installed}/ext.so").stdout

    assert said().startswith("fresh")
    project.write({f"{installed}/framework/framework.h": HEADER % 10})
    assert said().startswith("fresh")
    project.write({f"{installed}/framework/framework.h": HEADER % 11})
    assert "built with another framework than this environment has" in said()


@pytest.mark.slow
def test_every_command_of_the_page_for_extension_authors(ends):
    project = ends.project
    project.edit("pyproject.toml", 'name = "ext"', 'name = "scale"')
    project.write({"train.py": "import buildkit, ext\nbuildkit.assert_fresh(ext)\n"})
    for name in ("venv", "other-venv"):
        python = ends.environment(name, "framework")
        project.write({python.with_name("pip"): f'#!/bin/sh\nexec {python} -m pip "$@"\n'})
    folders = [ends.beside / "venv/bin", Path(sys.executable).parent, project.env["PATH"]]
    project.env |= {"PATH": ":".join(map(str, folders)), "VIRTUAL_ENV": str(ends.beside / "venv")}
    page = (Path(__file__).parents[2] / "docs/extensions.md").read_text()
    lines = "".join(re.findall(r"(?s)```sh\n(.*?)```", page)).splitlines()
    assert len(lines) > 10
    for line in lines:
        line = line.replace("/srv/venv", "../other-venv").replace("cp312-cp312-linux_x86_64", "*")
        if "--pid" in line:  # Asked from a process that has imported the module.
            asking = line.partition("#")[0].replace("4242", "$PPID")
            line = f"python -c {shlex.quote(f'import ext, os; os.system({asking!r})')}"
        done = project.call("sh", "-c", line)
        said = done.stdout + done.stderr
        assert not re.search(r"(?m)^(?:stale|unknown) ", said), f"{line}\n{said}"
        assert "fresh " in said or "train.py" in line, f"{line}\n{said}"
