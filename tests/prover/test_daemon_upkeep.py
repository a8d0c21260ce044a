"""What lets the daemon run for months: room, timeouts, replaced files, and ending when it must."""

import math
import os
import shutil
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import prover
from tests.prover.daemon import KEY
from tests.prover.support import CHAIN, MULTIPLY, cli_json, product, wait_until

REAL_FAULT = """
import contextlib, signal, prover
from prover import _native
def fault(*_):
    with contextlib.suppress(prover.ProverError):
        _native.call("test_device_fault", 0)
signal.signal(signal.SIGUSR1, fault)
"""
MOCK_FAULT = """
import signal, prover
def prove(*_):
    raise prover.DeviceLostError("GPU 0", "an illegal address", "restart")
signal.signal(signal.SIGUSR1, lambda *_: setattr(prover.ProvingKey, "prove", prove))
"""


@pytest.fixture
def gate(script, tmp_path):
    """A generator whose jobs go on until `gate.open()`."""

    class Gate:
        job = {"key": KEY, "witness": {"a": 3, "b": 11}, "generator": tmp_path / "circuit"}  # noqa: RUF012
        open = (tmp_path / "open").touch

    waiting = f"until [ -e {tmp_path}/open ]; do sleep 0.02; done"
    script(f'{waiting}; cat {MULTIPLY}/witness.wtns >"$2"')
    yield Gate
    Gate.open()


@pytest.mark.parametrize("limit", [("--max-bytes", 60000), ("--max-jobs", 1)])
def test_a_batch_waits_for_room(start, limit, outputs):
    key, witness, server = CHAIN / "circuit.zkey", CHAIN / "witness.wtns", start(*limit).address
    batch = "prove", key, witness, *outputs, *["--also", witness] * 4, "--server", server
    with ThreadPoolExecutor() as threads:
        assert [each["count"] for each in threads.map(lambda _: cli_json(*batch), "ab")] == [5, 5]
    cli_json(
        "bench", "--key", key, "--witness", witness, "--batch", 4, "--runs", 1, "--server", server
    )


def test_one_who_waits_for_room_may_leave_and_is_told_of_a_drain(start, gate, tmp_path):
    daemon = start("--keys", tmp_path, "--max-jobs", 1)
    first = daemon.client.submit(**gate.job)
    with ThreadPoolExecutor() as threads, prover.Client(daemon.address) as leaving:
        gone, staying = (
            threads.submit(client.submit, KEY, product(1), wait_for_room=True)
            for client in (leaving, daemon.client)
        )
        time.sleep(0.3)
        assert not gone.done() and not staying.done()
        leaving.close()
        assert isinstance(gone.exception(timeout=60), prover.UnavailableError)
        daemon.process.terminate()
        assert "shutting down" in str(staying.exception(timeout=60))
    gate.open()
    assert daemon.client.wait(first).proof.public == (33,)
    assert daemon.process.wait(timeout=60) == 0


def test_any_timeout_works(start, gate, tmp_path):
    client = start("--keys", tmp_path).client
    job = client.submit(**gate.job)
    for short in (-math.inf, -1, 0, 1e-9, 0.05):
        with pytest.raises(TimeoutError):
            client.wait(job, short)
    with pytest.raises(prover.BadInputError, match="not a number"):
        client.wait(job, math.nan)
    endless = [None, math.inf, sys.maxsize, sys.float_info.max, 10**400, 1e10, 1e7]
    with ThreadPoolExecutor(len(endless)) as threads:
        answers = threads.map(lambda timeout: client.wait(job, timeout), endless)
        time.sleep(0.2)
        gate.open()
        assert len({answer.proof for answer in answers}) == 1
    assert client.wait(job, 0).proof.public == (33,)


def test_a_pool_takes_any_timeout():
    pool = prover.HostPool(1, 8)
    for timeout in (math.inf, 10**400, -1):
        assert len(pool.take(timeout)) == 8


def test_a_replaced_or_deleted_key_leaves_memory(start, tmp_path):
    live = tmp_path / "live.zkey"
    daemon = start("--keys", tmp_path)

    def is_mapped():
        return "live.zkey" in Path(f"/proc/{daemon.process.pid}/maps").read_text()

    for source, witness in [(MULTIPLY, product(1)), (CHAIN, CHAIN / "witness.wtns")] * 2:
        os.replace(shutil.copy(source / "circuit.zkey", tmp_path / "next"), live)
        proof = daemon.prove(witness, live)
        assert prover.VerifyingKey.load(source / "verification_key.json").verify(proof)
    assert daemon.client.status()["keys"] == [str(live)]
    live.unlink()
    wait_until(lambda: not daemon.client.status()["keys"] and not is_mapped())


def test_a_key_manager_lets_a_replaced_key_go_after_its_last_use(tmp_path):
    live, manager = tmp_path / "live.zkey", prover.KeyManager(1 << 30, backend="cpu")

    def replace():
        os.replace(shutil.copy(MULTIPLY / "circuit.zkey", tmp_path / "next"), live)

    for _ in range(3):
        replace()
        with manager.use(live):
            assert len(manager.resident()) == 1
    with manager.use(live) as key:
        replace()
        assert key.prove(product(1)).public == (7,)
    assert manager.resident() == []


def test_only_a_lasting_failure_is_remembered(start, tmp_path):
    live, whole = tmp_path / "live.zkey", (MULTIPLY / "circuit.zkey").read_bytes()
    daemon = start("--keys", tmp_path)

    def failed(witness, name):
        job = daemon.client.submit(live, witness, idempotency_key=name)
        with pytest.raises(prover.ProverError):
            daemon.client.wait(job)
        return job

    live.write_bytes(whole[:1000])  # Still being copied.
    assert failed(product(1), "one") != failed(product(1), "one")
    live.write_bytes((CHAIN / "circuit.zkey").read_bytes())  # The wrong one.
    failed(product(1), "one")
    os.replace(shutil.copy(MULTIPLY / "circuit.zkey", tmp_path / "next"), live)
    assert daemon.prove(product(1), live, idempotency_key="one").public == (7,)
    assert failed([1, 2, 3, 4], "two") == failed([1, 2, 3, 4], "two")


@pytest.mark.parametrize(
    ("prelude", "device"),
    [(MOCK_FAULT, "cpu"), pytest.param(REAL_FAULT, "cuda", marks=pytest.mark.gpu)],
    ids=["mock", "real"],
)
def test_a_lost_gpu_fails_the_health_check_and_ends_the_daemon(
    start, prelude, device, gate, tmp_path
):
    daemon = start("--keys", tmp_path, backend=device, prelude=prelude)
    assert daemon.prove(product(1)).public == (7,) and daemon.health() == "SERVING"
    waiting = daemon.client.submit(**gate.job)
    daemon.process.send_signal(signal.SIGUSR1)

    def is_unhealthy():
        with suppress(prover.FaultError, prover.UnavailableError):
            daemon.prove(product(1))
        return daemon.health() == "NOT_SERVING"

    wait_until(is_unhealthy)
    with pytest.raises(prover.UnavailableError, match="GPU has failed"):
        daemon.client.submit(KEY, product(1))
    gate.open()
    with pytest.raises(prover.UnavailableError, match="GPU has failed"):
        daemon.client.wait(waiting)
    error = daemon.process.communicate(timeout=60)[1]
    assert daemon.process.returncode == 1 and error.startswith("error: ")
    assert start(backend=device).prove(product(2)).public == (14,)
