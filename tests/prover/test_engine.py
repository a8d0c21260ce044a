"""The split API, the pipeline, the host pool and the key manager."""

import itertools
import os
import pickle
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import prover
from tests.prover.reference import BN254, pack
from tests.prover.support import CHAIN, MULTIPLY, PATIENCE, product, resident_bytes, wait_until


@pytest.fixture
def key(backend):
    return prover.ProvingKey.load(MULTIPLY / "circuit.zkey", backend=backend)


def outputs_of(results):
    return [each.public[0] if isinstance(each, prover.Proof) else type(each) for each in results]


def test_buffers_and_the_key_may_go_once_start_returns(key):
    buffer, jobs, verifier = bytearray(128), [], key.verifying_key
    for n in range(5):
        buffer[:] = pack(product(n))
        jobs.append(key.start(buffer))
    buffer.clear()
    key.close()
    proofs = [job.finish() for job in reversed(jobs)]
    assert outputs_of(proofs) == [28, 21, 14, 7, 0]
    assert all(map(verifier.verify, proofs)) and jobs[0].finish() is proofs[-1]
    assert pickle.loads(pickle.dumps(proofs[0])) == proofs[0]
    with pytest.raises(prover.BadInputError, match="closed"):
        key.prove(product(1))


def test_dropped_jobs_and_keys_leak_nothing(backend):
    def usage_after(rounds):
        for _ in range(rounds):
            key = prover.ProvingKey.load(CHAIN / "circuit.zkey", backend=backend, expected_proofs=1)
            key.start(CHAIN / "witness.wtns")
        del key
        return resident_bytes(), len(os.listdir("/proc/self/fd"))

    before, after = usage_after(5), usage_after(25)
    assert after[0] - before[0] < 8 << 20 and after[1] == before[1]


def test_eight_threads_each_get_their_own_proof(backend, squares):
    made = squares(BN254, 300)
    key = prover.ProvingKey.load(made.path, backend=backend)
    witnesses = [made.witness(seed) for seed in range(8)]
    with ThreadPoolExecutor(8) as threads:
        proofs = list(threads.map(key.prove, witnesses))
    verdicts = [[key.verify(proof, [witness[1]]) for witness in witnesses] for proof in proofs]
    assert verdicts == np.eye(8, dtype=bool).tolist()


def test_loading_is_timed_apart_and_done_once(key):
    load_ms = key.info()["load_ms"]
    assert key.prove(product(1)).timings["total"] > 0
    assert key.prove(product(2)).timings["total"] > 0
    assert key.info()["load_ms"] == load_ms > 0


def test_one_bad_job_fails_alone(key):
    items = [product(1), [1, 2, 3, 4], "absent.wtns", lambda: 1 / 0, None, lambda: product(2)]
    assert outputs_of(prover.prove_many(key, items)) == [
        *(7, prover.RejectedError, prover.BadInputError),
        *(ZeroDivisionError, prover.BadInputError, 14),
    ]


def test_an_endless_stream_is_read_only_a_little_ahead(key):
    taken = itertools.count()
    threads_before = threading.active_count()
    results = prover.prove_many(key, map(product, taken), queue_size=2)
    assert outputs_of(itertools.islice(results, 100)) == [7 * n for n in range(100)]
    time.sleep(0.2)
    results.close()
    wait_until(lambda: threading.active_count() <= threads_before)
    assert next(taken) <= 100 + 3 + key.info()["lanes"]


def test_a_result_arrives_while_the_stream_waits_and_its_failure_comes_last(key):
    answered = threading.Event()

    def stream():
        yield product(1)
        assert answered.wait(PATIENCE)
        yield product(2)
        raise OSError("the source failed")

    results = prover.prove_many(key, stream())
    assert next(results).public == (7,)
    answered.set()
    assert next(results).public == (14,)
    with pytest.raises(OSError, match="the source failed"):
        next(results)


def test_several_producers_share_a_smaller_pool(key):
    pool, together = prover.HostPool(2, 128), threading.Barrier(4)

    def synthesize(n):
        together.wait(PATIENCE)
        limbs = np.frombuffer(pool.take(PATIENCE), np.uint8)
        limbs[:] = list(pack(product(n) if n % 4 != 1 else [1, 1, 0, 0 if n > 8 else BN254.r]))
        if n % 4 == 2:
            raise KeyError(n)
        return limbs

    jobs = [lambda n=n: synthesize(n) for n in range(16)]
    results = outputs_of(list(prover.prove_many(key, jobs, producers=4)))
    assert results[0::4] + results[3::4] == [7 * n for n in (0, 4, 8, 12, 3, 7, 11, 15)]
    assert results[1::4] == [prover.BadInputError] * 2 + [prover.RejectedError] * 2
    assert results[2::4] == [KeyError] * 4


def test_a_pool_buffer_comes_back_with_its_last_view():
    pool = prover.HostPool(1, 64)
    view = np.frombuffer(pool.take(), np.uint64)[2:]
    with pytest.raises(prover.OutOfMemoryError):
        pool.take(timeout=0.01)
    view[0] = 5
    del view
    assert pool.take(timeout=0)[16] == 5


def test_two_devices_work_at_the_same_time():
    """Two CPU keys stand in for two GPUs."""
    keys = [prover.ProvingKey.load(MULTIPLY / "circuit.zkey", backend="cpu") for _ in range(2)]
    started = [threading.Event(), threading.Event()]

    def meeting(start, mine, others):
        def start_once_both_have_a_job(witness):
            mine.set()
            assert others.wait(PATIENCE)
            return start(witness)

        return start_once_both_have_a_job

    keys[0].start = meeting(keys[0].start, *started)
    keys[1].start = meeting(keys[1].start, *reversed(started))
    assert outputs_of(prover.prove_many(keys, map(product, range(6)))) == [0, 7, 14, 21, 28, 35]


@pytest.fixture
def copies(tmp_path):
    return [shutil.copy(CHAIN / "circuit.zkey", f"{tmp_path}/{name}.zkey") for name in "abc"]


def manager_for(keys, backend, path):
    options = {"backend": backend, "expected_proofs": 1}
    sizing = prover.KeyManager(1 << 30, **options)
    with sizing.use(path):
        size = sizing.resident()[0][1]
    return prover.KeyManager(size * keys + size // 20, **options)


def test_the_least_recently_used_key_goes_first(backend, copies):
    manager, (a, b, c) = manager_for(2, backend, copies[0]), copies
    seen = []
    for path in (a, b, a, c):
        with manager.use(path) as key:
            assert key.verify(key.prove(CHAIN / "witness.wtns"))
            seen.append(key)
    assert seen[0] is seen[2]
    assert [path for path, _ in manager.resident()] == [a, c]
    with pytest.raises(prover.BadInputError, match="closed"):
        seen[1].info()


def test_a_key_in_use_is_waited_for_and_never_evicted(copies):
    manager = manager_for(1, "cpu", copies[0])

    def prove(path):
        with manager.use(path) as key:
            assert [name for name, _ in manager.resident()] == [path]
            return key.verify(key.prove(CHAIN / "witness.wtns"))

    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(prove, copies * 2, timeout=PATIENCE))
    with manager.use(copies[0]), pytest.raises(prover.OutOfMemoryError, match="in use"):
        prove(copies[1])


def test_a_replaced_key_is_loaded_again_and_one_over_budget_refused(copies):
    manager = manager_for(1, "cpu", copies[0])
    with manager.use(copies[0]) as key:
        assert key.info()["public"] == 2
    os.replace(shutil.copy(MULTIPLY / "circuit.zkey", copies[1]), copies[0])
    with manager.use(copies[0]) as key:
        assert key.info()["public"] == 1
    with (
        pytest.raises(prover.OutOfMemoryError),
        prover.KeyManager(99, backend="cpu").use(copies[0]),
    ):
        pass
