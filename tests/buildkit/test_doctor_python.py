"""Extension modules: in place, installed by real pip, and in wheels."""

import os
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

TAGGED = "mod" + sysconfig.get_config_var("EXT_SUFFIX")
MODULE = """\
#include <Python.h>
#include "value.h"
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "mod"};
__attribute__((constructor)) static void leave_a_trace(void) { fclose(fopen("imported", "w")); }
PyMODINIT_FUNC PyInit_mod(void) {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "value", VALUE);
  return module;
}
"""
BACKEND = '[build-system]\nrequires = []\nbuild-backend = "scikit_build_core.build"\n'
COMPILE = ["cc", "-shared", "-fPIC", "-I" + sysconfig.get_path("include"), "mod.c", "-o"]


def errors(project, *arguments, **options):
    found = project.json("doctor", *arguments, status=None, **options)["findings"]
    return {each["code"]: each for each in reversed(found) if each["severity"] == "error"}


@pytest.fixture
def extension(project):
    project.write({"mod.c": MODULE, "value.h": "#define VALUE 1\n"})
    project.write({"pyproject.toml": BACKEND + '[project]\nname = "mod"\nversion = "1"\n'})
    return project


def test_an_old_tagged_module_wins_over_a_new_abi3_one(extension):
    extension.call(*COMPILE, TAGGED)
    assert errors(extension) == {}
    extension.write({"value.h": "#define VALUE 2\n"})
    extension.call(*COMPILE, "mod.abi3.so")
    finding = errors(extension)["wrong-module"]
    assert finding["path"].endswith(TAGGED)
    assert "stale" in finding["message"] and "mod.abi3.so" in finding["message"]
    assert not (extension.root / "imported").exists()
    assert extension.python("import mod; print(mod.value)").stdout == "1\n"


def test_a_wheel(extension):
    extension.launch(*COMPILE, built := extension.root.parent / TAGGED)
    wheel = extension.root / "mod-1-py3-none-linux_x86_64.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"../../{TAGGED}", built.read_bytes())
    built.unlink()
    assert [each["state"] for each in extension.json("doctor", wheel)["libraries"]] == ["fresh"]
    assert not built.exists()
    extension.edit("value.h", "1", "2")
    assert errors(extension)["stale"]["message"] == "value.h changed"


def test_pip_install_and_an_installed_copy_that_is_left_behind(extension):
    pytest.importorskip("scikit_build_core")
    venv = extension.root.parent / "venv"
    extension.call(sys.executable, "-m", "venv", "--without-pip", venv)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "tools.pth").write_text(sysconfig.get_path("purelib"))
    extension.env["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    body = "find_package(Python COMPONENTS Interpreter Development.Module)\n"
    body += "python_add_library(mod MODULE WITH_SOABI mod.c)\ninstall(TARGETS mod DESTINATION .)"
    extension.cmake(body)
    python = venv / "bin/python"
    install = python, "-m", "pip", "install", "--no-index", "--no-build-isolation", "."
    assert "fresh" in extension.buildkit("run", "--", *install).stderr.splitlines()[-1]
    assert extension.json("doctor", venv)["findings"] == []

    extension.edit("value.h", "1", "2")
    (extension.root / "build").mkdir()
    extension.launch(*COMPILE, f"build/{TAGGED}")
    found = errors(extension, env={"VIRTUAL_ENV": venv})
    assert found["stale"]["path"] == found["wrong-module"]["path"] == str(packages / TAGGED)
    assert "pip install" in found["stale"]["fix"]
    extension.buildkit("doctor", venv, "--fix", status=1)
    assert (packages / TAGGED).exists()
