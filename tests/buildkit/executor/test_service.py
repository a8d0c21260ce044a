"""Against the stand-in: the protocol's rules, each way to fail, and the settings."""

import itertools
import os
import random
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import grpc
import pytest

from buildkit.base import documents
from buildkit.store.remote.reapi import protocol
from buildkit.store.remote.reapi.protocol import QUEUED, messages
from tests.buildkit.conftest import PACKAGE
from tests.buildkit.executor import stand_in
from tests.buildkit.executor.stand_in import Code, lacking_blobs, operation
from tests.buildkit.executor.support import LOCAL, MAIN, compile_afresh, here_and_there
from tests.buildkit.remote_servers import TOKEN, another_machine, compile_one, warnings


def test_the_descriptor_is_that_of_the_proto(tmp_path):
    folder, made = Path(protocol.__file__).parent, tmp_path / "reapi.binpb"
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", f"--descriptor_set_out={made}"]
    subprocess.run([*protoc, "reapi.proto"], cwd=folder, check=True)
    assert made.read_bytes() == (folder / "reapi.binpb").read_bytes()


def test_two_checkouts_make_the_same_actions_and_send_tools_once(hello, service, nvcc):
    hello.write({"k.cu": "#include <cassert>\n__global__ void k(int* x) { assert(x); }\n"})
    hello.env["BUILDKIT_EXECUTOR_PLATFORM"] = "pool=cuda, OSFamily=Linux,note=a%2Cb"
    actions = []
    for machine in (hello, another_machine(hello)):
        service.actions.clear()
        source, output = machine.root / "k.cu", machine.root / "k.o"
        assert len(compile_afresh(machine, [nvcc, "-g", "-c", source, "-o", output]).remote) == 4
        actions.append(set(service.actions))
    assert actions[0] == actions[1] and len(service.commands) == 4
    large = [digest for digest in service.written if len(service.blobs[digest]) > 100_000]
    assert len(large) == len(set(large))
    assert not any(str(hello.root).encode() in blob for blob in service.blobs.values())
    properties = [(each.name, each.value) for each in service.commands[0].platform.properties]
    assert properties == [("OSFamily", "Linux"), ("note", "a,b"), ("pool", "cuda")]


def refusing(code):
    return lambda own, request, context: context.abort(code, f"bad token {TOKEN}")


def answering(*operations):
    return lambda own, request, context: iter(operations)


def hanging(*first):
    def hang(own, request, context):
        yield from first
        while context.is_active():
            time.sleep(0.02)

    return hang


def changing(change):
    def execute(own, request, context):
        *_, last = own(request, context)
        result = messages.ExecuteResponse.FromString(last.response.value).result
        change(result)
        yield operation(last.name, result=result)

    return execute


def output_digest(**fields):
    return changing(
        lambda result: result.output_files[0].digest.MergeFrom(messages.Digest(**fields))
    )


def emptied(result):
    result.output_files[0].digest.size_bytes = 0


def once(fault):
    left = [fault]
    return lambda own, *call: left.pop()(own, *call) if left else own(*call)


def cut_short(own, request, context):
    yield next(own(request, context))
    context.abort(Code.UNAVAILABLE, "")


def lacking_in_trailer(own, request, context):
    context.set_trailing_metadata(
        [("grpc-status-details-bin", lacking_blobs().SerializeToString())]
    )
    context.abort(Code.FAILED_PRECONDITION, "")


def stalled(own, request, context):
    return next(hanging()(own, request, context), messages.Empty())


FAULTS = {
    "refuses": ("GetCapabilities", refusing(Code.UNAUTHENTICATED), "refused access"),
    "is a cache": ("GetCapabilities", lambda *_: messages.ServerCapabilities(), "only a cache"),
    "silent": ("FindMissingBlobs", stalled, "slow"),
    "stalled upload": ("Write", stalled, "slow"),
    "full": ("Write", refusing(Code.RESOURCE_EXHAUSTED), "RESOURCE_EXHAUSTED"),
    "short write": ("Write", lambda *_: messages.WriteResponse(committed_size=1), "only part"),
    "refused blob": (
        "BatchUpdateBlobs",
        lambda *_: messages.BatchUpdateBlobsResponse(responses=[{"status": {"code": 3}}]),
        "INVALID_ARGUMENT",
    ),
    "forgets blobs": ("Execute", answering(operation("a", status=lacking_blobs())), "losing files"),
    "no worker": ("Execute", refusing(Code.FAILED_PRECONDITION), "no worker"),
    "dead worker": ("Execute", answering(operation("a", status={"code": 14})), "could not run"),
    "hung worker": ("Execute", hanging(operation("a")), "slow"),
    "endless queue": ("Execute", hanging(operation("a", QUEUED)), "no free worker"),
    "no result": ("Execute", answering(messages.Operation(done=True)), "malformed"),
    "garbage": ("Execute", answering(b"\xff\xff\xff"), "INTERNAL"),
    "false failure": (
        "Execute",
        answering(operation("a", result={"exit_code": 1})),
        "succeeds here",
    ),
    "no output": ("Execute", changing(lambda r: r.ClearField("output_files")), "too few"),
    "huge output": ("Execute", output_digest(size_bytes=1 << 40), "larger than"),
    "empty output": ("Execute", changing(emptied), "wrong digest"),
    "odd digest": ("Execute", output_digest(hash="../x"), "wrong digest"),
    "lost output": ("Execute", output_digest(hash="0" * 64), "NOT_FOUND"),
    "wrong bytes": ("Read", answering(messages.ReadResponse(data=b"nop\n")), "wrong digest"),
    "endless read": (
        "Read",
        lambda *_: itertools.repeat(messages.ReadResponse(data=bytes(1000))),
        "wrong digest",
    ),
}


@pytest.fixture
def warm(hello, service):
    """Of the right result, with the compiler already at the service."""
    here, there = here_and_there(hello)
    assert there.remote and not there.warnings
    service.results.clear()
    return here


def test_each_fault_costs_one_warning(hello, service, warm):
    blobs = dict(service.blobs)
    for name, (method, fault, cause) in FAULTS.items():
        service.faults, service.results = {method: fault}, {}
        service.blobs = {} if method in ("Write", "BatchUpdateBlobs") else dict(blobs)
        if method == "BatchUpdateBlobs":
            service.blobs = {key: data for key, data in blobs.items() if len(data) > 2000}
        settings = {"BUILDKIT_EXECUTOR_TIMEOUT": 0.5} if cause == "slow" else {}
        if name == "endless queue":  # As on a first build: the queue alone starts the race.
            settings = {"BUILDKIT_EXECUTOR_MIN_SECONDS": ""}
            next(hello.store.glob("v1/projects/*/pass-times")).unlink()
        done = compile_afresh(hello, env=settings)
        assert len(done.warnings) == 1 and cause in done.warnings[0], (name, done.said)
        assert done.files == warm.files and not done.remote, name
    assert service.cancelled == ["a", "a"]


def test_what_can_be_mended_costs_nothing(hello, service, warm):
    def evicting(own, request, context):
        del service.blobs[request.action_digest.hash]
        return own(request, context)

    def cached(**result):
        return once(answering(operation("a", result=result, cached_result=True)))

    lost = {"path": "unit.s", "digest": {"hash": "0" * 64, "size_bytes": 1}}
    for faults, calls in [
        ({"FindMissingBlobs": once(refusing(Code.UNAVAILABLE))}, ["Execute"]),
        ({"Execute": once(evicting)}, ["Execute", "Execute"]),
        ({"Execute": once(lacking_in_trailer)}, ["Execute", "Execute"]),
        ({"Execute": cut_short}, ["Execute", "WaitExecution"]),
        ({"Execute": once(answering(operation("gone")))}, ["Execute", "WaitExecution", "Execute"]),
        ({"Execute": cached(exit_code=1)}, ["Execute", "Execute"]),
        ({"Execute": cached(output_files=[lost])}, ["Execute", "Execute"]),
    ]:
        service.faults, service.results, service.calls = faults, {}, []
        done = compile_afresh(hello)
        assert done.remote and not done.warnings and done.files == warm.files, done.said
        assert [call for call in service.calls if "Execut" in call] == calls


def test_any_answer_is_taken_or_refused(tmp_path, service):
    from buildkit.compile.remote.cluster import Cluster
    from buildkit.compile.remote.job import Job
    from buildkit.compile.remote.settings import Settings
    from buildkit.store.projects import Project
    from buildkit.store.remote.errors import Fault, Unavailable
    from buildkit.store.store import Store

    settings = Settings({"BUILDKIT_EXECUTOR": service.url})
    cluster = Cluster(Project(str(tmp_path), Store(str(tmp_path / "unused"))), settings)
    output = {"path": "out", "digest": service.put(b"right")}
    whole = messages.ExecuteResponse(result={"output_files": [output]}).SerializeToString()
    chance, refused = random.Random(1), 0
    for _ in range(150):
        (damaged := bytearray(whole))[chance.randrange(len(whole))] = chance.randrange(256)
        last = messages.Operation(done=True, response={"value": bytes(damaged)})
        service.faults["Execute"] = answering(last)
        try:
            answer = cluster.send(Job(["tool"], {}, {}, ["out"])).answer.result(60)
            assert answer.finished.status or answer.files == {"out": b"right"}
        except (Fault, Unavailable):
            refused += 1
    cluster.close()
    assert refused > 100


def units(machine, count):
    sources = {f"u{n}.c": f"int u{n};\n" for n in range(count)}
    machine.write({**sources, "Makefile": f"all: {' '.join(sources).replace('.c', '.o')}\n"})
    machine.cmake(f"add_library(units {' '.join(sources)})")


@pytest.mark.parametrize("command", [["build", "-j1"], ["run", "--", "make"]])
def test_a_whole_build_warns_once_and_gives_up(hello, service, command):
    units(hello, 10)
    service.faults["Execute"] = answering(operation("a", status={"code": 13}))
    assert len(warnings(hello.buildkit(*command).stderr)) == 1
    # make runs one at a time, so its last two find the cluster given up.
    assert service.calls.count("Execute") in ([8] if "make" in command else [8, 9, 10])


def test_a_service_that_is_down(hello, service):
    with socket.socket() as unserved:  # Ours, so that nothing else can be listening there.
        unserved.bind(("127.0.0.1", 0))
        built = hello.build(
            env={"BUILDKIT_EXECUTOR": f"grpc://127.0.0.1:{unserved.getsockname()[1]}"}
        )
    (warning,) = warnings(built["stderr"])
    assert "cannot be reached" in warning and built["compiled"] == ["main.c", "other.c"]


def wait_until(holds):
    deadline = time.monotonic() + 120
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("through", ["build", "run", "launcher"])
def test_more_jobs_are_away_than_cores_and_an_interrupt_cancels_them(hello, service, through):
    names = (f"operation {n}" for n in itertools.count())
    service.faults["Execute"] = lambda *call: hanging(operation(next(names)))(*call)
    units(hello, 5)
    command, away = {
        "build": (["buildkit", "build", "-j1"], 5),
        "run": (["buildkit", "run", "--", "make", "-j5"], 5),
        "launcher": ([sys.executable, "-IS", PACKAGE / "launcher.py", *MAIN], 1),
    }[through]
    keyboard, terminal = os.openpty()
    process = hello.start(*command, stdin=terminal, process_group=0)
    wait_until(lambda: service.calls.count("Execute") == away or process.poll() is not None)
    time.sleep(0.5)  # For the operations' names to arrive.
    os.killpg(process.pid, signal.SIGINT)
    stderr = process.communicate(timeout=60)[1]
    os.close(keyboard), os.close(terminal)
    # make 4.3 sometimes loses track of its interrupted children, and then exits with 2.
    assert process.returncode == (2 if "No child processes" in stderr else 130), stderr
    assert "Traceback" not in stderr and not warnings(stderr), stderr
    assert len(set(service.cancelled)) == away


def test_a_quick_pass_stays_here_once_it_has_been_timed(hello, service):
    del hello.env["BUILDKIT_EXECUTOR_MIN_SECONDS"]

    def taking(seconds):
        def change(result):
            times = result.execution_metadata
            times.execution_start_timestamp.CopyFrom(times.execution_completed_timestamp)
            times.execution_completed_timestamp.nanos += 1000
            times.execution_completed_timestamp.seconds += seconds

        return changing(change)

    places = []
    for seconds in (60, 0, 0):
        service.faults["Execute"] = taking(seconds)
        places.append(bool(compile_afresh(hello).remote))
    assert places == [True, True, False]


def test_a_new_pass_is_judged_by_others_of_its_kind(hello, service, warm):
    del hello.env["BUILDKIT_EXECUTOR_MIN_SECONDS"]
    (path,) = hello.store.glob("v1/projects/*/pass-times")
    quick = {f"u{n}.o": 0.01 for n in range(16)}
    for times, goes in [(quick | {"k.ptx": 99}, False), (quick | {"slow.o": 99}, True)]:
        documents.write_cache(str(path), times)
        assert bool(compile_afresh(hello).remote) == goes


def test_verify_finds_a_worker_that_lies(hello, service):
    def lie(result):
        output = result.output_files[0]
        output.digest.CopyFrom(service.put(service.get(output.digest) + b"\t.text\n\tnop\n"))

    service.faults["Execute"] = changing(lie)
    hello.build()
    assert not hello.json("verify", status=1)["identical"]


def test_tls_with_a_token_headers_and_a_client_certificate(hello, service, worker_home, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext"
    hello.call(*request.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate)
    pair = key.read_bytes(), certificate.read_bytes()
    with stand_in.serving(
        worker_home, grpc.ssl_server_credentials([pair], pair[1], True)
    ) as secure:
        given = {"": secure.url, "_TOKEN": TOKEN, "_HEADERS": "X-Api-Key=a=b", "_KEY": key}
        settings = {f"BUILDKIT_EXECUTOR{k}": v for k, v in (given | {"_CERT": certificate}).items()}
        assert "cannot be reached" in compile_afresh(hello, env=settings).said and not secure.calls
        assert compile_afresh(hello, env=settings | {"BUILDKIT_EXECUTOR_CA": certificate}).remote
    sent = {(headers["authorization"], headers["x-api-key"]) for headers in secure.headers}
    assert sent == {(f"Bearer {TOKEN}", "a=b")}
    assert not any(TOKEN.encode() in blob for blob in secure.blobs.values())


@pytest.mark.parametrize(
    ("suffix", "value"),
    [
        ("", f"https://127.0.0.1/{TOKEN}"),
        ("", f"grpc://me:{TOKEN}@127.0.0.1"),
        ("", "grpc://127.0.0.1:port"),
        ("_TOKEN", f"{TOKEN}\né"),
        ("_HEADERS", TOKEN),
        ("_PLATFORM", "linux"),
        ("_JOBS", "0"),
        ("_TIMEOUT", "0"),
        ("_MIN_SECONDS", "-1"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_quoted(hello, service, suffix, value):
    stderr = hello.buildkit("build", env={f"BUILDKIT_EXECUTOR{suffix}": value}, status=2).stderr
    assert f"cannot use BUILDKIT_EXECUTOR{suffix}\n" in stderr and TOKEN not in stderr


def test_without_the_extra_the_build_is_local(hello, service):
    done = hello.python("import sys, buildkit; sys.modules['grpc'] = None; buildkit.build('.')")
    (warning,) = warnings(done.stderr)
    assert ".[executor]" in warning and not service.calls


def test_as_a_cache_lost_and_damaged_blobs_are_misses(hello, service):
    hello.env |= {"BUILDKIT_REMOTE": service.url, "BUILDKIT_REMOTE_TIMEOUT": "60", **LOCAL}
    second, third, fourth, fifth = (another_machine(hello) for _ in range(4))
    assert [compile_one(hello), compile_one(second)] == [(False, []), (True, [])]
    service.blobs.clear()
    assert compile_one(third) == (False, [])
    service.faults["Read"] = once(answering(messages.ReadResponse(data=b"x")))
    hit, (warning,) = compile_one(fourth)
    assert not hit and "is damaged" in warning
    assert compile_one(fifth) == (True, [])
