"""The tracer by itself: beside strace on real tools, and with logs that are damaged."""

import os
import random
import re
import signal
import sys

import pytest

from buildkit.observe.trace import Trace, traced, tracer_program
from tests.buildkit.test_recorder import FILES, TOOLS, need


@pytest.fixture
def trace(project, compiled_tools, tmp_path):
    def run(*command, status=0):
        log = str(tmp_path / "trace")
        project.call(*traced(tracer_program(str(compiled_tools)), log, command), status=status)
        return Trace(log)

    project.write(FILES)
    return run


def own_names(project, paths):
    names = {os.path.relpath(project.root / path, project.root) for path in paths}
    return {name for name in names if not name.startswith(".")}


@pytest.mark.parametrize("tool", TOOLS)
def test_every_project_file_that_strace_sees_is_traced(project, trace, tmp_path, tool):
    need("strace"), need(TOOLS[tool][0])
    project.call("strace", "-f", "-e", "trace=%file", "-o", tmp_path / "calls", *TOOLS[tool])
    calls = re.findall(r'(?m)^\d+ +\w+\((?:AT_FDCWD, )?"([^"]+)"', (tmp_path / "calls").read_text())
    seen = trace(*TOOLS[tool])
    assert seen.is_whole and "o" not in {kind for kind, _, _ in seen.events}
    paths = [text for _, _, text in seen.events if text.startswith("/")]
    assert own_names(project, calls) and own_names(project, calls) <= own_names(project, paths)


def test_a_debugger_in_the_build_works_and_is_owned_up_to(trace):
    need("strace")
    seen = trace("sh", "-c", "strace -o /dev/null cat data/a.txt")
    assert [text for kind, _, text in seen.events if kind == "o"] == ["it is a debugger"]


def test_statuses_signals_and_threads_pass_through(trace):
    assert trace("sh", "-c", "kill -TERM $$", status=128 + signal.SIGTERM).is_whole
    code = "import os, threading; threading.Thread(target=os.execlp, args=['sh', 'sh', '-c', "
    seen = trace(sys.executable, "-Sc", code + "'cat data/a.txt; exit 3']).start()", status=3)
    assert ("r", "cat") in {(k, p.program) for k, p, text in seen.events if text.endswith("a.txt")}


def test_a_log_that_is_cut_or_damaged_is_never_a_crash(trace, tmp_path):
    assert trace("make", "-r").is_whole
    chance, path = random.Random(1), tmp_path / "trace"
    log = path.read_bytes()
    for _ in range(200):
        at = chance.randrange(len(log))
        path.write_bytes(log[:at])
        assert not Trace(str(path)).is_whole
        path.write_bytes(log[:at] + chance.choice([b"\0", b"\0X", b"\0P9 9\0", b"\xff"]) + log[at:])
        Trace(str(path))


def test_a_log_read_as_it_grows_is_the_same_log(trace, tmp_path):
    def told(seen):
        return [(kind, each.pid, each.argv, text) for kind, each, text in seen.events]

    whole, chance = trace("make", "-r"), random.Random(2)
    log, path = (tmp_path / "trace").read_bytes(), tmp_path / "growing"
    path.touch()
    growing = Trace(str(path))
    for end in sorted(chance.sample(range(len(log)), 50)):
        path.write_bytes(log[:end])
        growing.read_more()
        assert not growing.is_whole
    path.write_bytes(log)
    growing.read_more()
    assert growing.is_whole and told(growing) == told(whole)


def test_a_busy_process_and_its_children_keep_all_their_cores(trace):
    code = f"""import os, subprocess
for _ in range(20):
    [os.getppid() for _ in range(200)]
    assert os.sched_getaffinity(0) == {os.sched_getaffinity(0)}
    [os.getppid() for _ in range(200)]
    if not (child := os.fork()):
        os._exit(os.sched_getaffinity(0) != {os.sched_getaffinity(0)})
    assert os.waitpid(child, 0)[1] == 0"""
    assert trace(sys.executable, "-Sc", code).is_whole
