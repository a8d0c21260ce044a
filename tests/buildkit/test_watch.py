"""`buildkit watch`, as a process, on real file events."""

import os
import queue
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from tests.hooks.repository import start_repository

pytest.importorskip("watchdog")


class Watching:
    def __init__(self, project, arguments):
        self.process = project.start("buildkit", "watch", *arguments, stderr=subprocess.STDOUT)
        self.lines, self.said = queue.Queue(), []
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout as output:
            for line in output:
                self.lines.put(line.rstrip("\n"))

    def until(self, start):
        """The lines up to one that starts so."""
        begun = len(self.said)
        while len(self.said) == begun or not self.said[-1].startswith(start):
            try:
                self.said.append(self.lines.get(timeout=60))
            except queue.Empty:
                pytest.fail(f"no {start!r} in:\n" + "\n".join(self.said))
        return "\n".join(self.said[begun:])

    def is_quiet(self):
        time.sleep(1)
        return self.lines.empty()

    def wake_ups(self):
        statuses = Path(f"/proc/{self.process.pid}/task").glob("*/status")
        lines = (line for status in statuses for line in status.read_text().splitlines())
        return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)


@pytest.fixture
def watch():
    started = []
    yield lambda project, *arguments: started.append(Watching(project, arguments)) or started[-1]
    for each in started:
        each.process.terminate()
        each.process.wait(timeout=30)
        assert "Traceback" not in "\n".join([*each.said, *each.lines.queue])


def save_by_rename(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def test_watch_follows_every_kind_of_change_and_nothing_else(hello, watch):
    outside = hello.root.parent / "sdk"
    hello = hello.clone("mon dépôt")
    hello.write({"../sdk/far.h": "#define FAR 30\n"})
    with open(hello.root / "CMakeLists.txt", "a") as file:
        file.write(f"target_include_directories(app PRIVATE {outside})\n")
    start_repository(hello)
    watching = watch(hello, "--", "sh", "-c", "echo value $(app) | tee result.txt")

    def ran(value):
        said = watching.until("value")
        assert said.endswith(f"value {value}")
        watching.until("watch: the command exited with status 0")
        return said

    ran(1)
    save_by_rename(hello.root / "b/value.h", "#define VALUE 2\n")
    assert "b/value.h changed" in ran(2)
    hello.call("git", "checkout", "-qb", "other")
    hello.call("git", "commit", "-qam", "two")
    hello.call("git", "checkout", "-q", "-")
    ran(1)
    hello.write({"a/value.h": "#include <far.h>\n#define VALUE FAR\n"})
    assert "a/value.h was added" in ran(30)
    save_by_rename(outside / "far.h", "#define FAR 40\n")
    ran(40)

    hello.write({"a/value.h": '#include "soon.h"\n'})
    assert "soon.h: No such file" in watching.until("watch: the build failed")
    assert watching.is_quiet()
    hello.write({"a/soon.h": "#define VALUE 50\n"})
    ran(50)

    os.utime(hello.root / "main.c")
    hello.write({"notes.md": "no input\n", "unused.c": "nor this\n"})
    assert watching.is_quiet()
    before = watching.wake_ups()
    assert watching.is_quiet() and watching.wake_ups() - before <= 4


def wait_for(path):
    deadline = time.monotonic() + 60
    while not (path.exists() and path.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_an_overtaken_build_is_dropped_and_the_command_restarted(hello, watch):
    # The step hangs for one value only, and writes among the sources on every run.
    pid_file = hello.root.parent / "pid"
    hello.write(
        {
            "slow.sh": '#!/bin/sh\necho "// $$" > "$1/made.h"\n'
            'grep -q 2 "$1/b/value.h" || exit 0\n'
            f"echo $$ > {pid_file}\nexec sleep 200\n"
        }
    )
    with open(hello.root / "CMakeLists.txt", "a") as file:
        file.write("add_custom_target(slow ALL ${CMAKE_SOURCE_DIR}/slow.sh ${CMAKE_SOURCE_DIR})\n")
    watching = watch(hello, "--", "sh", "-c", "echo serving $(app) $$; exec sleep 200")
    first = watching.until("serving 1").split()[-1]
    hello.edit("b/value.h", "1", "2")
    wait_for(pid_file)
    assert is_running(first)
    hello.edit("b/value.h", "2", "3")
    said = watching.until("serving")
    assert "dropping the build under way" in said and "serving 3" in said
    assert not is_running(first) and not is_running(pid_file.read_text().strip())
    assert watching.is_quiet()

    watching.process.send_signal(signal.SIGINT)
    assert watching.process.wait(timeout=30) == 130 and not is_running(said.split()[-1])


def test_a_first_build_is_dropped_too_and_a_failing_one_does_not_feed_itself(hello, watch):
    hello.write(
        {
            "step.sh": '#!/bin/sh\ncd "$1"\necho "// $$" > made.h\necho $$ >> steps.log\n'
            "grep -q 1 b/value.h && exec sleep 200\ngrep -q 3 b/value.h\n"
        }
    )
    with open(hello.root / "CMakeLists.txt", "a") as file:
        file.write("add_custom_target(step ALL ${CMAKE_SOURCE_DIR}/step.sh ${CMAKE_SOURCE_DIR})\n")
    watching = watch(hello, "--", "app")
    wait_for(hello.root / "steps.log")
    hello.edit("b/value.h", "1", "2")
    said = watching.until("watch: the build failed")
    assert "b/value.h changed; dropping" in said and said.count("dropping") == 1
    assert watching.is_quiet()
    hello.edit("b/value.h", "2", "3")
    watching.until("3")
