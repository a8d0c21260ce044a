"""Runs one compile through the launcher, and says where its passes ran."""

import json
import shutil
from types import SimpleNamespace

from tests.buildkit.remote_servers import TOKEN, warnings

LOCAL = {"BUILDKIT_EXECUTOR": ""}
MAIN = ["gcc", "-Ia", "-Ib", "-MD", "-c", "main.c", "-o", "main.o"]


def compile_afresh(machine, command=MAIN, env=None, status=0):
    shutil.rmtree(machine.store / "v1/units", ignore_errors=True)
    log = machine.store / f"events{len(list(machine.store.glob('events*')))}"
    log.touch()
    done = machine.launch(*command, env={"BUILDKIT_EVENTS": log, **(env or {})}, status=status)
    assert "Traceback" not in done.stderr and TOKEN not in done.stderr, done.stderr
    event = json.loads(log.read_text())
    return SimpleNamespace(
        **event,
        said=done.stderr,
        warnings=[line for line in warnings(done.stderr) if line.startswith("buildkit")],
        files={name: (machine.root / name).read_bytes() for name in event["outputs"]},
    )


def here_and_there(machine, command=MAIN, env=None):
    """Compiles without and with the executor, checks that nothing differs, and returns both."""
    here = compile_afresh(machine, command, {**(env or {}), **LOCAL})
    there = compile_afresh(machine, command, env)
    assert here.files and not here.remote
    read = [
        {f: v for f, v in (e.sources | e.system).items() if f[:5] == "file:"} for e in (here, there)
    ]
    assert read[1] == read[0]
    assert there.stamp == here.stamp and there.files == here.files
    return here, there
