"""Kills, full disks, crowds and damage."""

import hashlib
import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

GCC = shutil.which("gcc")


def wrap_gcc(project, before, after=""):
    """Runs shell text around each compile of the project's own sources."""
    wrapper = project.root.with_name("gcc")
    wrapper.write_text(
        f'#!/bin/sh\ncase "$*" in *app.dir*" -c "*) ;; *) exec {GCC} "$@";; esac\n'
        f'{before}\n{GCC} "$@" || exit\n{after}\n'
    )
    wrapper.chmod(0o755)
    project.env["CC"] = str(wrapper)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def leftovers(project):
    return [*project.store.rglob("*.tmp"), *project.store.glob("v1/tmp/*")]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_stopping_a_build_stops_every_child(hello, tmp_path, stop):
    (stall := tmp_path / "stall").touch()
    wrap_gcc(hello, f"if [ -e {stall} ]; then sleep 600 & echo $! >> {tmp_path}/pids; wait; fi")
    process = hello.start(
        "buildkit", "build", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_until(lambda: (tmp_path / "pids").exists() and (tmp_path / "pids").read_text())
    process.send_signal(stop)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == (130 if stop == signal.SIGINT else -9)
    wait_until(lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())))
    assert not list(hello.store.glob("v1/artifacts/*"))
    stall.unlink()
    assert hello.output() == "1"


@pytest.mark.parametrize("kills", [3, pytest.param(12, marks=pytest.mark.slow)])
def test_a_kill_at_any_moment_leaves_a_store_that_builds_right(hello, kills):
    hello.build()
    hello.edit("b/value.h", "1", "0")
    started = time.monotonic()
    hello.build()
    whole = time.monotonic() - started
    for value in range(1, kills + 1):
        hello.write({"b/value.h": f"#define VALUE {value + 10}\n"})
        process = hello.start("buildkit", "build")
        time.sleep(whole * (0.3 + 0.7 * value / (kills + 1)))
        process.kill(), process.communicate()
        assert hello.output() == str(value + 10)
    assert all(len(os.listdir(folder)) == 2 for folder in hello.store.glob("v1/artifacts/*"))
    hello.buildkit("gc")
    assert not leftovers(hello)


def test_eight_builds_at_once_compile_each_unit_once(hello, tmp_path):
    wrap_gcc(hello, f"echo x >> {tmp_path}/count")
    checkouts = [hello, hello.clone("second"), hello.clone("third"), hello.clone("fourth")]
    processes = [each.start("buildkit", "build") for each in checkouts * 2]
    outputs = [process.communicate(timeout=200)[0] for process in processes]
    assert [process.returncode for process in processes] == [0] * 8
    assert len({output.splitlines()[0] for output in outputs}) == 1
    assert (tmp_path / "count").read_text() == "x\n" * 2
    assert not leftovers(hello)


@pytest.mark.parametrize("limit", [0, 20_000, 100_000])
def test_running_out_of_room_is_an_error_that_leaves_nothing_wrong(hello, limit):
    hello.write({"other.c": "const char big[150000] = {1};\n"})
    hello.build()
    hello.edit("b/value.h", "1", "2")

    def cap():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    assert "fix:" in hello.buildkit("build", status=1, preexec_fn=cap).stderr
    assert len(list(hello.store.glob("v1/artifacts/*"))) == 1
    assert not leftovers(hello)
    assert hello.output() == "2"


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    before = path.stat()
    path.chmod(0o755), path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_damage_is_noticed_reported_and_mended(hello):
    app = Path(hello.build()["paths"]["app"])
    good = app.read_bytes()
    flip_a_bit(app)
    assert "damaged" in hello.buildkit("path", "app", status=1).stderr
    mended = hello.build()
    assert "damaged" in mended["stderr"] and mended["compiled"] == []
    assert app.read_bytes() == good

    for pattern in ("blobs/*/*", "units/*/*/*", "**/*"):
        shutil.rmtree(hello.root / ".buildkit")
        for path in [app, *hello.store.glob(f"v1/{pattern}")]:
            if path.is_file() and path.stat().st_size:
                path.unlink() if path == app else flip_a_bit(path)
        mended = hello.build()
        assert "damaged" in mended["stderr"] and mended["compiled"] == ["main.c", "other.c"]
        assert app.read_bytes() == good


def test_a_killed_compile_is_reported_as_such_and_not_stored(hello, tmp_path):
    (doom := tmp_path / "doom").touch()
    wrap_gcc(hello, "", f"if [ -e {doom} ]; then kill -9 $$; fi")
    assert "killed" in hello.buildkit("build", status=1).stderr
    assert not list(hello.store.glob("v1/units/*/*/*"))
    doom.unlink()
    assert hello.build()["compiled"] == ["main.c", "other.c"]


def test_recorded_peaks_limit_how_many_compiles_overlap(hello, tmp_path):
    log = tmp_path / "log"
    # With MEET set, neither compile goes on before both have begun. The recorder ignores /proc.
    size = f"$(stat -Lc %s /proc/{os.getpid()}/root{log})"
    meet = f'for i in $(seq 600); do [ "$MEET" ] && [ {size} -lt 2 ] || break; sleep 0.05; done'
    wrap_gcc(hello, f"printf '(' >> {log}; {meet}; sleep 0.3", f"printf ')' >> {log}")
    hello.build("-j", "2", env={"MEET": 1})
    assert log.read_text() == "(())"
    log.unlink()
    hello.edit("b/value.h", "1", "2"), hello.edit("other.c", "0", "2")
    hello.build("-j", "2", env={"BUILDKIT_MEMORY": "10M"})
    assert log.read_text() == "()()"


def test_the_memory_and_cores_of_a_cgroup_count(monkeypatch):
    from buildkit.project import host

    files = {
        "/proc/self/cgroup": "0::/job/step\n",
        "/proc/meminfo": "MemAvailable: 8000000 kB\n",
        "/sys/fs/cgroup//job/step/memory.max": "max\n",
        "/sys/fs/cgroup//job/memory.max": "3000\n",
        "/sys/fs/cgroup//job/memory.stat": "anon 1000\nfile 2000\n",
        "/sys/fs/cgroup//job/cpu.max": "50000 100000\n",
    }
    monkeypatch.setattr(host, "_read", lambda path: files.get(path, ""))
    assert (host.usable_memory(), host.usable_cores()) == (2000, 1)


def test_gc_keeps_what_a_checkout_or_a_process_uses(hello):
    hello.edit("main.c", "VALUE);", "VALUE); fflush(stdout); getchar();")
    apps = []
    for value in (1, 2, 3):
        hello.write({"b/value.h": f"#define VALUE {value}\n"})
        apps.append(Path(hello.build()["paths"]["app"]))
    running = hello.start(apps[0], stdin=subprocess.PIPE)
    assert running.stdout.readline() == "1\n"

    assert hello.json("gc")["removed"] == []
    planned = hello.json("gc", "--max-size", "0", "--dry-run")
    assert planned["freed"] > 0 and all(app.exists() for app in apps)
    assert sorted(hello.json("gc", "--max-size", "0")["removed"]) == sorted(planned["removed"])
    assert [app.exists() for app in apps] == [True, False, True]
    assert "compile" not in hello.build("--tree")["stderr"]

    running.communicate("\n")
    hello.buildkit("gc", "--max-age", "0s")
    assert [app.exists() for app in apps] == [False, False, True]
    assert hello.clone("clone").build()["compiled"] == []

    hello.edit("b/value.h", "3", "4")
    hello.build(env={"BUILDKIT_MAX_SIZE": "1K"})
    assert apps[2].exists(), "the clone uses it"
    shutil.rmtree(hello.root.with_name("clone"))
    hello.edit("b/value.h", "4", "5")
    last = Path(hello.build(env={"BUILDKIT_MAX_SIZE": "1K"})["paths"]["app"])
    assert list(hello.store.glob("v1/artifacts/*")) == [last.parent]
    assert len(list(hello.store.glob("v1/projects/*"))) == 1


def test_what_a_later_release_stored_is_passed_over_and_left_alone(hello):
    hello.build()
    later = []
    for path in [
        *hello.store.glob("v1/units/*/*/*"),
        *hello.store.glob("v1/projects/*/builds/*/*"),
    ]:
        data = path.read_bytes().replace(b'"version":1', b'"version":2')
        later.append(path.with_name(hashlib.sha256(data).hexdigest() + ".json"))
        later[-1].write_bytes(data), path.unlink()
    shutil.rmtree(hello.root / ".buildkit")
    built = hello.build()
    assert built["compiled"] == ["main.c", "other.c"] and "damaged" not in built["stderr"]
    assert all(path.exists() for path in later)

    head = b"buildkit\0\0\0\0"
    data = Path(built["paths"]["app"]).read_bytes().replace(head + b"\1", head + b"\2")
    (hello.root / "later").write_bytes(data)
    assert "newer buildkit" in hello.buildkit("inspect", "later", status=2).stderr
