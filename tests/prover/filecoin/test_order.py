"""The order of partitions in the daemon's queue. Real jobs of many partitions are too large for a
test, so synthesis and proving are replaced by a gate that the test opens."""

import asyncio
import threading
import time
from types import SimpleNamespace

import pytest

import prover
from tests.prover.support import PATIENCE

pytest.importorskip("grpc_health")

import prometheus_client

from prover._daemon.scheduler import Scheduler
from prover._filecoin import partitions, service
from prover._filecoin.jobs import Kind
from tests.prover.filecoin.curio import Answer, encoded

PARTITIONS = {Kind.POREP: 10, Kind.WINDOW_POST: 1, Kind.WINNING_POST: 1}


class Queue:
    def __init__(self, monkeypatch):
        self.begun, self.broken, self._gate = [], None, threading.Semaphore(0)
        monkeypatch.setattr(prometheus_client.REGISTRY, "register", lambda _: None)
        monkeypatch.setattr(partitions, "prove_partition", self._prove)
        monkeypatch.setattr(
            service, "Job", lambda of: SimpleNamespace(kind=of.kind, partitions=PARTITIONS[of.kind])
        )
        self.scheduler = Scheduler([SimpleNamespace(_device=0)], 9, 1 << 20, "build")
        keys = SimpleNamespace(for_job=lambda _: {0: "key"})
        self._prover = service._Prover(keys, self.scheduler)

    def _prove(self, job, partition, _):
        self.begun.append((job.kind, partition))
        assert job.kind == Kind.WINNING_POST or self._gate.acquire(timeout=PATIENCE)
        if partition == self.broken:
            raise prover.RejectedError("the vanilla proof", "it does not check", "make it again")
        return partitions.Proved(bytes([partition]), *[time.monotonic()] * 3, {})

    async def submit(self, kind, then_waiting):
        data = encoded({"kind": int(kind), "vanilla_proofs": []})
        call = asyncio.create_task(self._prover.answer(data, None))
        await self.until(lambda: len(self.scheduler.lanes.waiting) == then_waiting)
        await self.until(lambda: len(self.begun) >= 2)
        return call

    async def finish_one(self):
        before = len(self.begun)
        self._gate.release()
        await self.until(lambda: len(self.begun) > before)

    def open(self):
        self._gate.release(99)

    async def until(self, condition):
        async with asyncio.timeout(PATIENCE):
            while not condition():
                await asyncio.sleep(0.002)


@pytest.fixture
def queue(monkeypatch):
    return Queue(monkeypatch)


def test_a_window_post_goes_between_a_poreps_partitions_and_a_winning_post_at_once(queue):
    async def scenario():
        porep = await queue.submit(Kind.POREP, then_waiting=8)
        window = await queue.submit(Kind.WINDOW_POST, then_waiting=9)
        winning = await asyncio.wait_for(await queue.submit(Kind.WINNING_POST, 9), PATIENCE)
        for _ in range(2):
            await queue.finish_one()
        queue.open()
        return await porep, await window, winning

    proofs = [Answer.parse(reply).proof for reply in asyncio.run(scenario())]
    assert queue.begun[2:5] == [(Kind.WINNING_POST, 0), (Kind.WINDOW_POST, 0), (Kind.POREP, 2)]
    assert proofs == [bytes(range(10)), b"\0", b"\0"]


def test_a_full_queue_fails_a_porep_and_holds_a_post_until_there_is_room(queue):
    async def scenario():
        queue.scheduler.max_jobs = 1
        await queue.submit(Kind.POREP, then_waiting=8)
        calls = [await queue.submit(kind, then_waiting=8) for kind in PARTITIONS]
        await calls[0]
        queue.open()
        return await asyncio.gather(*calls)

    porep, *posts = map(Answer.parse, asyncio.run(scenario()))
    assert "its queue is full" in porep.error
    assert [each.proof for each in posts] == [b"\0", b"\0"]
    assert queue.begun[10:] == [(Kind.WINNING_POST, 0), (Kind.WINDOW_POST, 0)]


def test_a_call_that_is_given_up_begins_no_more_partitions(queue):
    async def scenario():
        call = await queue.submit(Kind.POREP, then_waiting=8)
        call.cancel()
        await queue.until(lambda: not queue.scheduler.lanes.waiting)
        assert queue.scheduler.held  # Its two partitions still use its memory.
        queue.open()
        await queue.until(lambda: not queue.scheduler.held)

    asyncio.run(scenario())
    assert len(queue.begun) == 2


def test_one_bad_partition_fails_the_job_and_returns_none_of_its_proof(queue):
    async def scenario():
        queue.broken = 7
        call = await queue.submit(Kind.POREP, then_waiting=8)
        queue.open()
        return await call

    assert "it does not check" in Answer.parse(asyncio.run(scenario())).error
    assert not queue.scheduler.held
