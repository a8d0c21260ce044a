"""One project's short life, and what it leaves behind.

As a script, it has release 0.1.0 live that life, and writes `stored.tar.xz` and `surface.json`:

    PYTHONPATH=. python tests/buildkit/released/scenario.py /tmp/released

Those two are the record of that release. A later release adds its own, and leaves these alone.
"""

import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.buildkit.conftest import Workspace
from tests.buildkit.remote_keys import key_pair

RELEASE = "263b9f8"
HERE = Path(__file__).parent
ROOT = HERE.parents[2]
SOURCES = {
    "buildkit.toml": "archs = [80]\n",
    ".gitignore": ".buildkit\nplain/tool*\n!tool.c\n",
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.20)
project(demo C CUDA)
add_library(answer SHARED answer.c)
add_library(kernels STATIC kernel.cu)
add_executable(app main.c)
target_link_libraries(app answer)
""",
    "main.c": '#include <stdio.h>\nint answer(void);\nint main(void) { printf("%d", answer()); }\n',
    "answer.c": '#include "value.h"\nint answer(void) { return VALUE; }\n',
    "kernel.cu": '#include "value.h"\n__global__ void k(int* x) { *x = VALUE; }\n',
    "value.h": "#define VALUE 1\n",
    "plain/Makefile": "tool: tool.o\n",
    "plain/tool.c": '#include "../value.h"\nint main(void) { return VALUE; }\n',
}
MAKE = ["--", "make", "-C", "plain"]
BINARIES = ["bin/app", "bin/libanswer.so", "bin/libkernels.a", "plain/tool", "plain/tool.o"]
# None of these depends on the compilers of the machine that is asked.
QUESTIONS = ["log", "diff before", *(f"inspect {name}" for name in BINARIES)]


def has_release():
    asking = ["git", "cat-file", "-e", RELEASE]
    return shutil.which("git") and not subprocess.call(asking, cwd=ROOT, stderr=subprocess.DEVNULL)


def released_workspace(top):
    """A project in `top` whose `buildkit` is the release, from this repository's history."""
    archive = subprocess.check_output(["git", "archive", RELEASE, "buildkit"], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(top / "release")
    project = Workspace(top / "project", top / "store")
    project.env["PYTHONPATH"] = str(top / "release")
    # An editable install's hook would serve this checkout instead.
    unhook = "sys.meta_path[:] = [f for f in sys.meta_path if 'skbc' not in f.__module__]"
    project.write({"../release/sitecustomize.py": f"import sys; {unhook}"})
    assert project.python("import buildkit; print(buildkit.__file__)").stdout.startswith(str(top))
    return project


def commit(project):
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    project.call("git", "add", ".")
    project.call("git", *who, "commit", "-qm", "values")


def leave_files(project):
    """Fills a store, a signed shared cache and an export file, and notes what was said of them."""
    top = project.root.parent
    key, _ = key_pair(top, "key")
    project.env |= {"BUILDKIT_REMOTE": str(top / "cache"), "BUILDKIT_SIGNING_KEY": str(key)}
    project.write(SOURCES)
    project.build("--label", "before")
    project.write({"value.h": "#define VALUE 2\n"})
    built = project.build()
    project.buildkit("run", *MAKE)
    project.buildkit("export", "app", "-o", top / "app.buildkit")
    shutil.copytree(Path(built["paths"]["app"]).parent, project.root / "bin")
    (project.root / "bin/manifest.json").unlink()
    shutil.copy(built["paths"]["kernels"], project.root / "bin")
    said = {question: project.json(*question.split()) for question in QUESTIONS}
    said |= {"top": str(top), "fingerprints": built["fingerprints"]}
    (top / "said.json").write_text(json.dumps(said))


def fields(value, path=""):
    """Each field's path and type. A key that is not a plain name is data, as a file's path is."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from fields(each, f"{path}.{key if re.fullmatch('[a-zA-Z_]+', key) else '*'}")
    for each in value if isinstance(value, list) else ():
        yield from fields(each, f"{path}[]")
    kind = {int: "number", float: "number"}.get(type(value), type(value).__name__)
    yield path if value is None else f"{path}: {kind}"


def reports(project):
    """The exit status and the JSON fields of each command that reports, in good times and bad."""
    found = {}

    def ask(when, line):
        ours, dashes, command = line.partition(" -- ")
        words = [*ours.split(), "--json", *dashes.split(), *command.split()]
        done = project.buildkit(*words, status=None)
        assert done.stdout, done.stderr
        found[f"{when}: {line}"] = [
            f"exit {done.returncode}",
            *sorted({*fields(json.loads(done.stdout))}),
        ]

    project.write(SOURCES)
    project.call("git", "init", "-q")
    commit(project)
    for line in ("build --label before", "run -- make -C plain", "inspect plain/tool", "path app"):
        ask("fresh", line)
    for line in ("doctor", "export app -o ../app.buildkit", "import ../app.buildkit", "verify app"):
        ask("fresh", line)
    ask("fresh", "inspect --provenance plain/tool")
    project.write({"value.h": "#define VALUE 2\n"})
    project.call("git", "add", "value.h")
    for line in ("why", "why value.h", "hook run", "doctor", "doctor --fix --dry-run", "check"):
        ask("edited", line)
    ask("edited", "run -- make -C plain")
    project.build()
    for line in ("log", "diff before --all-kernels", "gc --dry-run --max-size 0"):
        ask("rebuilt", line)
    project.write({"start": '#!/bin/sh\nexec "$($PYTHON -m buildkit path app)"\n'})
    project.env["PYTHON"] = sys.executable
    ask("rebuilt", "compare before last --runs 3 --warmup 0 -- ./start")
    project.write({"value.h": "#define VALUE oops\n"})
    for line in ("build app", "check app", "run -- make -C plain"):
        ask("broken", line)
    events = project.root.parent / "events"
    project.launch("gcc", "-c", "main.c", "-o", "../main.o", env={"BUILDKIT_EVENTS": events})
    found["BUILDKIT_EVENTS"] = sorted(json.loads(events.read_text()))
    return found


def calls(project):
    """The public names and flags of whichever buildkit the project runs."""
    return json.loads(project.call(sys.executable, HERE / "names.py").stdout)


def record(top):
    leave_files(released_workspace(top))
    unwanted = re.compile(r"project/\.buildkit|store/v1/tools")

    def without_owner(member):
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return None if unwanted.match(member.name) else member

    with tarfile.open(HERE / "stored.tar.xz", "w:xz") as archive:
        for name in ("project", "store", "cache", "app.buildkit", "key.pub", "said.json"):
            archive.add(top / name, name, filter=without_owner)
    project = released_workspace(top / "surface")
    surface = {"calls": calls(project), "reports": reports(project)}
    (HERE / "surface.json").write_text(json.dumps(surface, indent=1) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
