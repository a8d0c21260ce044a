"""Starts buildbox-casd, a real service of the protocol, on loopback."""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).parent


def find_program():
    return os.environ.get("BUILDBOX_CASD") or shutil.which("buildbox-casd")


@contextmanager
def running(folder, jobs, prefix=()):
    """Yields its port."""
    (home := folder / "worker").mkdir(parents=True)
    runner, words = folder / "runner", [sys.executable, str(HERE / "worker.py"), str(home)]
    runner.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    runner.chmod(0o755)
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    options = [f"--bind=127.0.0.1:{port}", f"--buildbox-run={runner}", f"--jobs={jobs}"]
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    path = os.pathsep.join(filter(None, [str(HERE.parents[2]), os.environ.get("PYTHONPATH")]))
    environment |= {"BUILDBOX_STAGER": "copy-or-link", "PYTHONPATH": path}
    with open(folder / "log", "wb") as log:
        command = [*prefix, find_program(), *options, folder / "cache"]
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log, process_group=0)
    try:
        while server.poll() is None:
            with socket.socket() as knock:
                if knock.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.05)
        assert server.poll() is None, (folder / "log").read_text()
        yield port
    finally:
        if server.poll() is None:
            os.killpg(server.pid, 9)
        server.wait()
