"""Times the installed hook on a generated project: `python -m tests.hooks.benchmark`."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.buildkit.conftest import Workspace
from tests.hooks.repository import start_repository

UNITS, BUILDS, RUNS = 200, 20, 21


def report(project, case, status):
    project.call("git", "add", ".")
    times, before = [], sum(os.times()[2:4])
    for _ in range(RUNS):
        started = time.perf_counter()
        hook = project.start(".git/hooks/pre-commit", stdout=None, stderr=subprocess.DEVNULL)
        assert hook.wait() == status
        times.append(1000 * (time.perf_counter() - started))
    cpu, median = 1000 * (sum(os.times()[2:4]) - before) / RUNS, statistics.median(times)
    print(f"{case:<24}median {median:.0f} ms, worst {max(times):.0f} ms, CPU {cpu:.0f} ms")


def main(folder):
    project = Workspace(folder / "project", folder / "store")
    project.cmake(f"add_library(all_of_it {' '.join(f'u{n}.c' for n in range(UNITS))})")
    for n in range(UNITS):
        includes = "".join(f'#include "h/{(n + k) % UNITS}.h"\n' for k in range(10))
        project.write({f"u{n}.c": f"#include <stdio.h>\n{includes}int u{n};\n", f"h/{n}.h": "\n"})
    for number in range(BUILDS):
        project.write({"u0.c": f"int u0 = {number};\n"})
        project.build()
    start_repository(project).buildkit("hook", "install")
    project.write({"README": "words\n"})
    report(project, "no native file", 0)
    project.write({"h/5.h": "// edited\n"})
    report(project, "a header, not built", 1)
    project.build()
    report(project, "a header, built", 0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
