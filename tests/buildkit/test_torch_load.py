"""Kernels compiled at run time, by a stand-in for torch.utils.cpp_extension.load."""

import json
import shutil
import sys
import sysconfig

import pytest

from buildkit.project.toolchain import packaged_program

CPP_EXTENSION = '''import importlib.util, os, subprocess, sysconfig, time
def load(name, source):
    folder = f"{os.environ['XDG_CACHE_HOME']}/torch_extensions/py3_cu130/{name}"
    os.makedirs(folder, exist_ok=True)
    open(source).read()  # torch hashes its sources.
    flags = f"-isystem {os.path.dirname(__file__)}/include -isystem {sysconfig.get_path('include')}"
    rules = f"""cflags = -DTORCH_EXTENSION_NAME={name} {flags} -fPIC
rule compile
  command = cc -MMD -MF $out.d $cflags -c $in -o $out
  depfile = $out.d
  deps = gcc
rule link
  command = cc $in -shared -o $out
build ext.o: compile {os.path.abspath(source)}
build {name}.so: link ext.o
"""
    lock = os.open(f"{folder}/lock", os.O_CREAT | os.O_EXCL)  # torch would wait for ever.
    if not os.path.exists(f"{folder}/build.ninja") or open(f"{folder}/build.ninja").read() != rules:
        with open(f"{folder}/build.ninja", "w") as file:
            file.write(rules)
    subprocess.run([os.environ["NINJA"]], cwd=folder, check=True, capture_output=True)
    os.close(lock), os.remove(f"{folder}/lock")
    spec = importlib.util.spec_from_file_location(name, f"{folder}/{name}.so")
    return importlib.util.module_from_spec(spec)
'''
MODULE = """#include <Python.h>
#include <torch.h>
#include "value.h"
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ext"};
PyMODINIT_FUNC PyInit_ext(void) {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "value", VALUE * FACTOR);
  return module;
}
"""
SCRIPT = """import sys, buildkit, torch
ext = torch.load("ext", "ext.c")
if sys.argv[1:]:
    buildkit.assert_fresh(ext)
print("value", ext.value)
"""


@pytest.fixture
def jit(project):
    project.write({"ext.c": MODULE, "value.h": "#define VALUE 2\n", "train.py": SCRIPT})
    project.env["XDG_CACHE_HOME"] = str(project.root.with_name("cache"))
    project.env["NINJA"] = packaged_program("ninja", project.env)
    project.folder = project.root.with_name("cache") / "torch_extensions/py3_cu130/ext"
    return project


def environment(project, name):
    prefix = project.root.with_name(name)
    project.call(sys.executable, "-m", "venv", "--without-pip", prefix)
    packages = sysconfig.get_path("platlib", "venv", {"platbase": prefix})
    project.write({f"{packages}/torch/__init__.py": CPP_EXTENSION})
    project.write({f"{packages}/torch/include/torch.h": "#define FACTOR 10\n"})
    return prefix / "bin/python"


def run(project, *command):
    done = project.buildkit("run", "--json", "--", *command)
    result = json.loads(done.stdout)
    (module,) = result["programs"]
    assert module["state"] == "fresh" and module["path"] == str(project.folder / "ext.so")
    return (
        int(done.stderr.partition("value ")[2].split()[0]),
        result["compiled"],
        module["fingerprint"],
    )


def states(project):
    return [each["state"] for each in project.json("doctor", status=None)["libraries"]]


def test_it_is_cached_stamped_and_found(jit):
    python = environment(jit, "env")
    value, compiled, fingerprint = run(jit, python, "train.py", "asserts")
    assert (value, compiled, states(jit)) == (20, ["ext.c"], ["fresh"])
    jit.call(python, "train.py", "asserts")
    jit.edit("value.h", "2", "3")
    assert states(jit) == ["stale"]
    assert "value.h changed" in jit.call(python, "train.py", "asserts", status=1).stderr
    assert run(jit, python, "train.py", "asserts")[:2] == (30, ["ext.c"])
    jit.edit("ext.c", "VALUE * FACTOR", "VALUE + FACTOR")
    assert run(jit, python, "train.py", "asserts")[0] == 13
    jit.edit("ext.c", "VALUE + FACTOR", "VALUE * FACTOR")
    jit.edit("value.h", "3", "2")
    shutil.rmtree(jit.folder)
    assert run(jit, environment(jit, "second"), "train.py") == (20, [], fingerprint)


def test_an_edit_after_the_load_is_seen_within_the_same_run(jit):
    edits = "if sys.argv[1:]:\n    print('#define LATER', file=open('value.h', 'a'), flush=True)"
    jit.edit("train.py", "if sys.argv[1:]:", "sys.tracebacklimit = 0\n" + edits)
    done = jit.buildkit("run", "--", environment(jit, "env"), "train.py", "asserts", status=1)
    assert "StaleBuildError" in done.stderr and "value.h changed" in done.stderr


def test_two_scripts_load_one_extension(jit):
    python = environment(jit, "env")
    jit.write({"evaluate.py": SCRIPT})
    assert run(jit, python, "train.py")[0] == 20
    for script, old, new in (("evaluate.py", 1, 2), ("train.py", 2, 3)):
        jit.edit("ext.c", "FACTOR" + " * 2" * (old - 1), f"FACTOR * {new}")
        assert run(jit, python, script)[0] == 20 * new
        assert states(jit) == ["fresh"]


def test_a_lock_file_that_the_kernel_holds_is_not_abandoned(jit):
    jit.call(python := environment(jit, "env"), "train.py")
    (package,) = python.parents[1].rglob("site-packages/torch")
    jit.write({package / "utils/cpp_extension.py": "with FileLock(path):\n    build()\n"})
    (jit.folder / "lock").touch()
    assert "abandoned-lock" not in [each["code"] for each in jit.json("doctor")["findings"]]


def test_a_folder_that_torch_filled_alone_and_its_abandoned_lock(jit):
    jit.call(python := environment(jit, "env"), "train.py")
    assert states(jit) == ["unknown"]

    def codes():
        return [each["code"] for each in jit.json("doctor")["findings"]]

    with open(jit.folder / "lock", "w"):
        assert "abandoned-lock" not in codes()
    assert "abandoned-lock" in codes()
    jit.edit("value.h", "2", "3")
    assert run(jit, python, "train.py")[0] == 30
