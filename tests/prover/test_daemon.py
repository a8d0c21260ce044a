"""`prover serve` as a real process, with real clients, on sockets in temporary folders."""

import asyncio
import os
import random
import shutil
import signal
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

import prover
from prover import _memory_file
from prover.cli import _routes
from tests.prover import circuits
from tests.prover.daemon import KEY
from tests.prover.reference import BN254, pack
from tests.prover.support import (
    CHAIN,
    CUBECHAIN,
    FIXTURES,
    MULTIPLY,
    ROOT,
    cli,
    cli_json,
    product,
    read_json,
    refusal,
    require,
    resident_bytes,
    run,
    wait_until,
)

grpc = pytest.importorskip("grpc")

from prover._daemon import protocol, server, shared_memory  # noqa: E402
from prover._daemon.scheduler import Scheduler  # noqa: E402


def test_the_descriptor_is_the_proto_files(tmp_path):
    pytest.importorskip("grpc_tools")
    from google.protobuf.descriptor_pb2 import FileDescriptorSet

    folder = ROOT / "prover" / "_daemon"
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "-o", tmp_path / "new"]
    run(*protoc, "prover.proto", cwd=folder)
    old, new = (path.read_bytes() for path in (folder / "prover.binpb", tmp_path / "new"))
    assert FileDescriptorSet.FromString(old) == FileDescriptorSet.FromString(new)


def test_without_the_extra_nothing_more_is_imported_and_serve_says_so():
    loaded = "import sys; from prover import *; print('grpc' in sys.modules)"
    assert run(sys.executable, "-c", loaded).stdout == "False\n"
    hidden = "import sys; sys.modules['grpc'] = None; from prover.cli import main; main()"
    assert "[serve]" in run(sys.executable, "-c", hidden, "serve", "--keys", ".", status=1).stderr


@pytest.mark.parametrize("route", ["shared", "streamed"])
def test_witnesses_and_assignments(start, backend, route, monkeypatch):
    daemon = start(backend=backend)
    if route == "streamed":  # As for a client in another container, whose ids mean nothing here.
        monkeypatch.setattr(shared_memory.os, "getpid", lambda: 0)
        monkeypatch.setattr("prover._daemon.client._CHUNK_BYTES", 1000)
    assert daemon.health() == "SERVING"
    assert os.stat(daemon.address.removeprefix("unix:")).st_mode & 0o777 == 0o600
    assert daemon.client.preload(KEY)["backend"] == backend
    assert daemon.client.status()["keys"] == [str(FIXTURES / KEY)]

    answer = daemon.client.wait(
        daemon.client.submit(CHAIN / "circuit.zkey", CHAIN / "witness.wtns")
    )
    assert prover.VerifyingKey.load(CHAIN / "verification_key.json").verify(answer.proof)
    assert answer.fingerprint == daemon.client.status()["fingerprint"] == prover.fingerprint()
    values = circuits.wtns_values(CUBECHAIN / "witness.wtns")
    assignment = circuits.assignment(CUBECHAIN / "circuit.r1cs", values)
    proof = daemon.prove(assignment, CUBECHAIN / "circuit.params")
    assert prover.VerifyingKey.load(CUBECHAIN / "circuit.vk").verify(proof)

    buffer = daemon.client.buffer(1000)
    buffer[256:384] = pack(product(3))
    assert daemon.prove(memoryview(buffer)[256:384]).public == (21,)
    assert daemon.client._can_share == (route == "shared")
    with pytest.raises(prover.RejectedError):
        daemon.prove([1, 2, 3, 4])
    with pytest.raises(prover.BadInputError, match="3 values"):
        daemon.prove([1, 2, 3])


def test_with_a_trusted_key_no_unchecked_bytes_of_the_daemons_are_written(start, monkeypatch):
    def garbled(*arguments):
        return replace(wait(*arguments), compressed=bytes(192))

    wait = prover.Client.wait
    monkeypatch.setattr(prover.Client, "wait", garbled)
    key, witness, r1cs, vk = (
        str(CUBECHAIN / name)
        for name in ("circuit.params", "witness.wtns", "circuit.r1cs", "circuit.vk")
    )
    delivered = []
    work = _routes.Work([witness], lambda *each: delivered.extend(each))
    _routes.on_server(key, work, start().address, None, r1cs, vk)
    _, proof, written = delivered
    assert prover.VerifyingKey.load(vk).verify(prover.Proof.from_bytes(written), proof.public)


def test_the_commands_are_clients_and_need_no_library(start, outputs, tmp_path):
    server = "--server", start().address
    arguments = CHAIN / "circuit.zkey", CHAIN / "witness.wtns", *outputs, *server
    no_library = {"BUILDKIT_PIN": "none such"}
    assert cli_json("prove", *arguments, env=no_library)["fingerprint"] == prover.fingerprint()
    cli("verify", CHAIN / "verification_key.json", outputs[1], outputs[0])
    refusal("prove", *arguments, "--vk", MULTIPLY / "verification_key.json")
    assert "does not go with" in cli("prove", *arguments, "--backend", "cpu", status=2).stderr
    bad = "bn254-chain/circuit.zkey", CHAIN / "bad_witness.wtns", *outputs, *server
    assert "bad_witness.wtns" in refusal("prove", *bad, status=1)

    witness = CUBECHAIN / "witness.wtns"
    partitions = witness, *outputs, "--also", witness, "--r1cs", CUBECHAIN / "circuit.r1cs"
    cli("prove", CUBECHAIN / "circuit.params", *partitions, *server, env=no_library)
    assert cli_json("verify", CUBECHAIN / "circuit.vk", outputs[1], outputs[0])["count"] == 2
    assert len(read_json(outputs[1])) == 2

    own = ["--key", CHAIN / "circuit.zkey", "--witness", CHAIN / "witness.wtns", "--batch", 4]
    for route in ((), server):
        (row,) = cli_json("bench", *own, "--runs", 2, *route)["results"]
        assert row["batch_ms"] > 0 and row["log_size"] == 11
        assert "batch_of_4=" in cli("bench", *own, "--runs", 1, *route).stdout


def test_keys_open_only_under_the_given_folders(start, tmp_path):
    allowed, outside = tmp_path / "keys", tmp_path / "keys-private"
    for folder in (allowed, outside):
        folder.mkdir()
        shutil.copy(FIXTURES / KEY, folder)
    (allowed / "link.zkey").symlink_to(outside / "circuit.zkey")
    daemon = start("--keys", allowed)
    assert daemon.prove(product(1), "circuit.zkey").public == (7,)
    for name in [outside / "circuit.zkey", "../keys-private/circuit.zkey", "link.zkey", "absent"]:
        with pytest.raises(prover.BadInputError, match="no such file in its key folders"):
            daemon.client.preload(name)
        with pytest.raises(prover.BadInputError, match="no such file in its key folders"):
            daemon.client.submit(KEY, product(1), r1cs=name)


def test_a_client_can_demand_a_fingerprint(start):
    daemon = start(expect_fingerprint="0" * 64)
    with pytest.raises(prover.UnavailableError, match=f"{daemon.fingerprint}, not 0000"):
        daemon.prove(product(1))
    with prover.Client(daemon.address, expect_fingerprint=daemon.fingerprint) as client:
        assert client.status()["pid"] == daemon.process.pid


def test_an_address_beyond_loopback_needs_tls_and_a_token():
    """Only the settings are judged: nothing is bound or dialled."""
    for text in ("0.0.0.0:1", "[::]:1", "prover.example:1"):
        address = protocol.Address.parse(text)
        server.Endpoint(address, "cert", "key", "token")
        for settings in [(None, None, None), ("cert", "key", None), (None, None, "token")]:
            with pytest.raises(prover.BadInputError, match="needs TLS and a token"):
                server.Endpoint(address, *settings)
    for text in ("127.0.0.1:1", "[::1]:1", "localhost:1", "unix:a", "./a:b"):
        assert protocol.Address.parse(text).is_local


def test_tls_and_a_token(start, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run(require("openssl"), *request.split(), "-keyout", key, "-out", cert)
    options = "--listen", "127.0.0.1:0", "--tls-cert", cert, "--tls-key", key
    daemon = start(*options, env={"PROVER_TOKEN": "sesame"}, ca=cert, token="sesame")
    assert daemon.prove(product(2)).public == (14,)
    for settings, cause in [
        ({"ca": cert}, "token"),
        ({"ca": cert, "token": "wrong"}, "token"),
        ({"token": "sesame"}, "did not answer"),
    ]:
        with pytest.raises(prover.UnavailableError, match=cause):
            prover.Client(daemon.address, **settings).status()
    assert "cannot listen" in refusal("serve", "--keys", ".", "--listen", daemon.address, status=1)


def test_bounds_priorities_cancellation_and_idempotency(start, slow):
    daemon = start("--keys", slow[0].parent, "--max-jobs", 5, "--max-bytes", "3M", "--threads", 1)
    client = daemon.client
    running = daemon.occupy(slow)
    with pytest.raises(prover.UnavailableError, match="queue is full"):
        client.submit(*slow)
    with pytest.raises(prover.OutOfMemoryError, match="--max-bytes"):
        client.submit(KEY, bytes(4 << 20))
    low = client.submit(KEY, product(1), idempotency_key="low", priority=-1)
    doomed = client.submit(KEY, product(2), idempotency_key="doomed")
    high = client.submit(KEY, product(3), priority=5)
    with pytest.raises(prover.UnavailableError, match="queue is full"):
        client.submit(KEY, product(4))
    assert client.submit(KEY, product(1), idempotency_key="low") == low
    with pytest.raises(prover.BadInputError, match="another key"):
        client.submit(*slow, idempotency_key="low")
    with pytest.raises(TimeoutError):
        client.wait(low, timeout=0.01)

    assert client.cancel(doomed) and client.cancel(running[0])
    again = client.submit(KEY, product(2), idempotency_key="doomed")
    for job in (doomed, running[0]):
        with pytest.raises(prover.UnavailableError, match="cancelled"):
            client.wait(job)
    assert [client.wait(job).proof.public[0] for job in (low, again, high)] == [7, 14, 21]
    assert client.wait(low).proof == daemon.prove(product(1), idempotency_key="low")
    assert not client.cancel(low)


def test_steps_run_by_priority_then_by_the_arrival_of_their_jobs():
    async def order():
        scheduler, steps = Scheduler(["device"], 9, 9, "build"), []

        async def job(names, priority):
            async with scheduler.job(1, priority) as ticket:
                for name in names:
                    await scheduler.run(ticket, lambda _, name=name: steps.append(name), 1)

        await asyncio.gather(*map(job, ["ABC", *"abcde"], [0, 0, 2, -1, 2, 0]))
        return "".join(steps)

    assert asyncio.run(order()) == "AbdBCaec"


def test_malformed_submissions_are_refused_and_hold_no_room(start):
    daemon, messages = start(), protocol.messages
    buffer = shared_memory.SharedBuffer(128)

    def header(size=128, span=128, **more):
        key, witness = messages.Key(path=KEY.encode()), messages.Span(size=span)
        return {"header": messages.SubmitHeader(key=key, size=size, witness=witness, **more)}

    def reference(**changes):
        fields = {field.name: value for field, value in buffer.reference.ListFields()}
        return messages.SharedMemory(**{**fields, **changes})

    unsealed = _memory_file.create("prover-open")
    os.ftruncate(unsealed, 128)
    whole = {"chunk": pack(product(1))}
    invalid, unmapped = grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.FAILED_PRECONDITION
    for parts, code in [
        ([], invalid),
        ([whole], invalid),
        ([header(), {"chunk": b"short"}], invalid),
        ([header(size=64), whole], invalid),
        ([header(span=2**63), whole], invalid),
        ([header(span=100), whole], invalid),
        ([header(shared=reference(secret="guess"))], unmapped),
        ([header(shared=reference(), size=4096)], unmapped),
        ([header(shared=reference(secret="open", descriptor=unsealed))], unmapped),
        ([header(), whole], grpc.StatusCode.OK),
    ]:
        assert daemon.submit_by_hand(parts).code() is code
    os.close(unsealed)

    def stalled():
        yield header()
        wait_until(lambda: abandoned)

    abandoned = False
    wait_until(lambda: daemon.client.status()["held_bytes"] == 0)
    upload = daemon.submit_by_hand(stalled())
    wait_until(lambda: daemon.client.status()["held_bytes"] == 128)
    abandoned = upload.cancel()
    wait_until(lambda: daemon.client.status()["held_bytes"] == 0)


def test_sigterm_drains(start, slow):
    daemon = start("--keys", slow[0].parent, "--threads", 1)
    jobs = [*daemon.occupy(slow), daemon.client.submit(KEY, product(1))]
    daemon.process.send_signal(signal.SIGTERM)
    wait_until(lambda: daemon.health() == "NOT_SERVING")
    with pytest.raises(prover.UnavailableError, match="shutting down"):
        daemon.client.submit(KEY, product(2))
    assert all(daemon.client.wait(job).proof.public for job in jobs)
    assert daemon.process.communicate(timeout=60)[1] == "" and daemon.process.returncode == 0


def test_a_client_whose_daemon_died_gets_an_error_and_can_resubmit(start, slow):
    daemon = start("--keys", slow[0].parent, "--threads", 1)
    assert "is listening" in refusal("serve", "--keys", ".", "--listen", daemon.address, status=1)
    job = daemon.occupy(slow)[1]
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(daemon.client.wait, job)
        time.sleep(0.1)
        daemon.process.kill()
        assert isinstance(waiting.exception(timeout=60), prover.UnavailableError)
    start()

    def reconnected():
        with pytest.raises(prover.UnavailableError) as caught:
            daemon.client.wait(job)
        return "no such job" in caught.value.cause

    wait_until(reconnected)
    assert daemon.prove(product(5)).public == (35,)


def test_32_clients_and_1000_jobs_each_get_their_own_answer_in_flat_memory(start, backend):
    daemon = start("--metrics", 0, "--keep-results", 300, backend=backend)
    verifier = prover.VerifyingKey.load(MULTIPLY / "verification_key.json")
    secret = random.Random(9).randrange(BN254.r // 2000)

    def one_client(numbers):
        with prover.Client(daemon.address) as client:
            for n in numbers:
                bad, cancel = n % 10 == 3, n % 10 == 7
                job = client.submit(KEY, [1, secret * n + bad, secret, n], priority=n % 3)
                if bad or (cancel and client.cancel(job)):
                    with pytest.raises(prover.RejectedError if bad else prover.UnavailableError):
                        client.wait(job)
                else:
                    assert verifier.verify(client.wait(job).proof, [secret * n])

    def usage_after(first, last):
        with ThreadPoolExecutor(32) as threads:
            list(threads.map(one_client, (range(first + n, last, 32) for n in range(32))))
        wait_until(lambda: daemon.client.status()["held_bytes"] == 0)
        maps = Path(f"/proc/{daemon.process.pid}/maps").read_text()
        return resident_bytes(daemon.process.pid), maps.count("memfd:prover")

    before, after = usage_after(0, 400), usage_after(400, 1000)
    assert after[0] - before[0] < 8 << 20 and after[1] == 0

    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(daemon.metrics) as page:
        metrics = dict(line.rsplit(" ", 1) for line in page.read().decode().splitlines())
    counts = {k.split('"')[1]: float(v) for k, v in metrics.items() if "prover_jobs_total{" in k}
    assert counts["error"] == 100 and counts["cancelled"] > 0 and sum(counts.values()) == 1000
    daemon.process.terminate()
    assert daemon.process.communicate(timeout=60) == ("", ""), "nothing is logged"
