"""Builds the prover from nothing on two cores: alone, and with a service on the other cores.

    PYTHONPATH=. python tests/buildkit/executor/benchmark.py [--at-once] [OPTION...]

With --at-once the local build runs meanwhile, on two cores that the service does without. Other
options go to `buildkit build`. BUILDBOX_CASD gives the service's program.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from buildkit.base import documents
from tests.buildkit.executor import real_server

ROOT = Path(__file__).parents[3]


class Meter:
    """Stands between the client and the service, and counts the bytes each way."""

    def __init__(self, port):
        self.listener, self.sizes = socket.create_server(("127.0.0.1", 0)), {"up": [], "down": []}
        self.url = f"grpc://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.serve, args=[port], daemon=True).start()

    def serve(self, port):
        while True:
            ends = self.listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for way, pair in (("up", ends), ("down", ends[::-1])):
                threading.Thread(target=self.carry, args=[way, *pair], daemon=True).start()

    def carry(self, way, source, target):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while block := source.recv(1 << 20):
                self.sizes[way].append(len(block))
                target.sendall(block)
            target.shutdown(socket.SHUT_WR)


def build(folder, cores, options, executor=""):
    for name in ("csrc", "buildkit/include"):
        shutil.copytree(
            ROOT / name, folder / "tree" / name, ignore=shutil.ignore_patterns("target")
        )
    shutil.copy(ROOT / "pyproject.toml", folder / "tree")
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    settings = {"PYTHONPATH": path, "PYTHONSAFEPATH": "1", "BUILDKIT_REMOTE": ""}
    settings |= {"BUILDKIT_STORE": str(folder / "store"), "BUILDKIT_EXECUTOR": executor}
    command = ["taskset", "-c", ",".join(map(str, cores)), sys.executable, "-m", "buildkit"]
    command += ["build", "--json", "--trace", folder / "trace.json", *options]
    started = time.monotonic()
    with open(folder / "log", "w") as log:
        child = subprocess.Popen(
            command, cwd=folder / "tree", env=os.environ | settings, stdout=-1, stderr=log
        )
    said = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    wall, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    lines = (folder / "log").read_text().splitlines()
    assert status == 0, "\n".join(lines[-30:])
    notable = [line for line in lines if line.startswith("warning") or line == lines[-1]]
    print(f"{folder.name}: {wall:.1f} s, {cpu:.1f} s of processor time", *notable, sep="\n  ")
    files = [Path(each["path"]).read_bytes() for each in json.loads(said)["artifacts"]]
    return wall, cpu, files


def main(top, options):
    at_once, cores = "--at-once" in options, sorted(os.sched_getaffinity(0))
    options = [each for each in options if each != "--at-once"]
    client, local = cores[:2], cores[2:4] if at_once else cores[:2]
    workers = cores[4 if at_once else 2 :] or cores
    os.sched_setaffinity(0, workers)
    print(f"client on {client}, local build on {local}, service on {workers}")
    with ThreadPoolExecutor(2 if at_once else 1) as pool:
        with real_server.running(top / "service", len(workers)) as port:
            meter = Meter(port)
            remote = pool.submit(build, top / "remote", client, options, meter.url)
            alone = pool.submit(build, top / "local", local, options)
            wall, cpu, files = remote.result()
        sent, received = (sum(meter.sizes[way]) / 1e6 for way in ("up", "down"))
        print(f"sent {sent:.0f} MB, received {received:.0f} MB")
        (times,) = top.glob("remote/store/v1/projects/*/pass-times")
        work = sum(documents.read_cache(str(times)).values())
        print(f"{work:.0f} s of passes: each client core feeds {work / cpu:.1f} workers,", end=" ")
        print(f"and a gigabit link {work / sent * 125:.0f}")
        local_wall, _, local_files = alone.result()
    assert files == local_files, "the libraries differ"
    print(f"the same bytes, in {wall / local_wall:.2f} of the time")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:])
