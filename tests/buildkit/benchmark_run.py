"""Times `buildkit run` beside the plain command, taking turns so that load hits both alike.

    python -m tests.buildkit.benchmark_run --idle 2000            # nothing to do, under make
    python -m tests.buildkit.benchmark_run --cold FOLDER -- make -j2   # any project, from nothing

Each cold build has its own copy of FOLDER and an empty store.
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from tests.buildkit.benchmark import timed

RULES = """\
app: $(patsubst %.c,%.o,$(wildcard *.c))
\t@cc $^ -o $@
%.o: %.c common.h
\t@cc -c $<
"""
WAYS = {"plain": [], "run": [Path(sys.executable).with_name("buildkit"), "run", "--"]}


def environment(store):
    given = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    # Meson takes up any cache that it finds, and the plain build would then not be cold.
    return {"CC": "cc", "CXX": "c++"} | given | {"BUILDKIT_STORE": str(store)}


def take_turns(rounds, once):
    """Prints each way's median wall seconds."""
    found = {way: [] for way in WAYS}
    for turn in range(rounds):
        for way in WAYS if turn % 2 else reversed(WAYS):
            found[way].append(once(way))
    plain, ours = (statistics.median(found[way]) for way in WAYS)
    print(f"plain {plain:.3f}  run {ours:.3f}", end="  ")
    print(f"{ours - plain:+.3f} s, {ours / plain:.3f} times; load {os.getloadavg()[0]:.1f}")


def measured(way, command, folder, store):
    return timed([*WAYS[way], *command], folder, environment(store))[0]


def cold(source, inside, command, rounds):
    def once(way):
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copytree(source, Path(scratch, source.name), symlinks=True)
            # Our helpers are compiled once for each store, as a compiler is installed once.
            timed([*WAYS["run"], "cc", "--version"], scratch, environment(f"{scratch}/store"))
            return measured(way, command, copy / inside, f"{scratch}/store")

    take_turns(rounds, once)


def idle(units, rounds):
    with tempfile.TemporaryDirectory() as scratch:
        (root := Path(scratch, "project")).mkdir()
        files = {f"unit{n}.c": f'#include "common.h"\nint unit{n};\n' for n in range(1, units)}
        files |= {"main.c": "int main(void) {}\n", "common.h": "", "Makefile": RULES}
        for name, text in files.items():
            (root / name).write_text(text)
        command = ["make", f"-j{len(os.sched_getaffinity(0))}"]
        for _ in range(2):
            measured("run", command, root, f"{scratch}/store")
        take_turns(5 * rounds, lambda way: measured(way, command, root, f"{scratch}/store"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--idle", type=int, metavar="UNITS")
    parser.add_argument("--cold", type=Path, metavar="FOLDER")
    parser.add_argument("--inside", default=".", help="where in FOLDER the command runs")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("command", nargs="*")
    options = parser.parse_args()
    if options.cold:
        cold(options.cold.resolve(), options.inside, options.command, options.rounds)
    else:
        idle(options.idle or 2000, options.rounds)


if __name__ == "__main__":
    main()
