"""A scratch project with its own store, driven through the real command."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import buildkit
from buildkit.drivers.cmake import go_between
from buildkit.drivers.cmake.schedule import relay_program
from buildkit.drivers.run.interception import interceptor_library
from buildkit.observe.recorder import recorder_library
from buildkit.observe.trace import tracer_program
from buildkit.project.toolchain import Toolchain
from buildkit.store.store import Store

PACKAGE = Path(buildkit.__file__).parent


class Workspace:
    def __init__(self, root, store):
        self.root, self.store = root, store
        root.mkdir(parents=True, exist_ok=True)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("BUILDKIT_")}
        self.env |= {"BUILDKIT_STORE": str(store), "PYTHONPATH": str(PACKAGE.parent)}

    def write(self, files):
        for name, text in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            if text.startswith("#!"):
                path.chmod(0o755)

    def cmake(self, body, languages="C"):
        head = f"cmake_minimum_required(VERSION 3.20)\nproject(demo {languages})\n"
        self.write({"CMakeLists.txt": head + body + "\n"})

    def edit(self, name, old, new):
        """Replaces text in place and puts the file's date back."""
        path = self.root / name
        before, text = path.stat(), path.read_text()
        assert old in text
        path.write_text(text.replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        # git compares whole seconds, so may miss this. It rereads files newer than its index.
        if (index := self.root / ".git/index").exists():
            os.utime(index, (1, 1))

    def start(self, *command, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [str(word) for word in command]
        if command[0] == "buildkit":
            command[:1] = sys.executable, "-m", "buildkit"
        environment = self.env | {name: str(value) for name, value in (env or {}).items()}
        return subprocess.Popen(command, cwd=self.root, env=environment, text=True, **options)

    def call(self, *command, status=0, **options):
        process = self.start(*command, **options)
        stdout, stderr = process.communicate(timeout=300)
        assert "Traceback" not in stderr or command[0] != "buildkit", stderr
        assert status is None or process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def buildkit(self, *arguments, **options):
        return self.call("buildkit", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.buildkit(*arguments, "--json", **options).stdout)

    def build(self, *arguments, **options):
        """The build's JSON, with `paths` and `fingerprints` by target, and its `stderr`."""
        done = self.buildkit("build", *arguments, "--json", **options)
        result = json.loads(done.stdout)
        for field in ("path", "fingerprint"):
            result[field + "s"] = {each["target"]: each[field] for each in result["artifacts"]}
        return result | {"stderr": done.stderr}

    def output(self, *arguments, **options):
        """Builds, then returns what the target `app` prints."""
        return self.call(self.build(*arguments, **options)["paths"]["app"]).stdout.strip()

    def launch(self, *command, **options):
        return self.call(sys.executable, "-IS", PACKAGE / "launcher.py", *command, **options)

    def python(self, code, **options):
        return self.call(sys.executable, "-c", code, **options)

    def clone(self, name, store=None):
        """A copy of the sources in a sibling folder, with the same store unless one is given."""
        ignored = shutil.ignore_patterns(".buildkit")
        shutil.copytree(self.root, self.root.parent / name, symlinks=True, ignore=ignored)
        copy = Workspace(self.root.parent / name, store or self.store)
        copy.env = self.env | {"BUILDKIT_STORE": str(copy.store)}
        return copy


@pytest.fixture(scope="session")
def compiled_tools(tmp_path_factory):
    """Our native helpers, compiled once and not once for each test's store."""
    folder = tmp_path_factory.mktemp("tools")
    recorder_library(str(folder))
    tracer_program(str(folder))
    interceptor_library(str(folder))
    relay_program(str(folder))
    go_between.library(str(folder))
    return folder


@pytest.fixture
def project(tmp_path, compiled_tools):
    store = tmp_path / "store"
    shutil.copytree(compiled_tools, Store(str(store)).path("tools"))
    return Workspace(tmp_path / "project", store)


@pytest.fixture
def hello(project):
    """A C program, `app`, that prints VALUE from a header two levels deep."""
    project.cmake("add_executable(app main.c other.c)\ntarget_include_directories(app PRIVATE a b)")
    project.write(
        {
            "main.c": "#include <stdio.h>\n#include <outer.h>\n"
            'int main(void) { printf("%d\\n", VALUE); }\n',
            "other.c": "int other(void) { return 0; }\n",
            "a/.keep": "",
            "b/outer.h": "#include <value.h>\n",
            "b/value.h": "#define VALUE 1\n",
        }
    )
    return project


@pytest.fixture(scope="session")
def nvcc():
    found = Toolchain(os.environ).nvcc
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs nvcc")
    return found
