"""The daemon under mixed load for SOAK_SECONDS: every proof verifies, and nothing grows."""

import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import prover
from tests.prover.daemon import KEY
from tests.prover.support import (
    BLS_CHAIN,
    CHAIN,
    CUBECHAIN,
    MULTIPLY,
    cli,
    product,
    resident_bytes,
    wait_until,
)

SECONDS = float(os.environ.get("SOAK_SECONDS", 1800))
DOOMED_CLIENT = """
import sys, prover
client = prover.Client(sys.argv[1])
client._can_share = sys.argv[2] == "True"
print(flush=True)
while True:
    client.submit("bn254-chain/circuit.zkey", sys.argv[3], priority=-1, wait_for_room=True)
"""


@pytest.mark.long
def test_soak(start, backend, multiply, tmp_path):
    live, versions = tmp_path / "live.zkey", [MULTIPLY / "circuit.zkey", tmp_path / "other.zkey"]
    cli("setup", versions[1], "--r1cs", MULTIPLY / "circuit.r1cs")
    shutil.copy(versions[0], live)
    shutil.copy(multiply, tmp_path)
    daemon = start("--keys", tmp_path, "--max-jobs", 12, "--keep-results", 100, backend=backend)
    pid, end, total = daemon.process.pid, 0, Counter()
    verifiers = [
        prover.VerifyingKey.load(key)
        for key in (
            *versions,
            CHAIN / "circuit.zkey",
            BLS_CHAIN / "circuit.zkey",
            CUBECHAIN / "circuit.vk",
        )
    ]

    def client(seed):
        draw, counts = random.Random(seed), Counter()
        with prover.Client(daemon.address) as own:
            own._can_share = bool(seed % 2)
            while time.monotonic() < end:
                n = draw.randrange(2**64)
                key, witness, options, keys, public = draw.choice(
                    [
                        (KEY, product(n), {}, verifiers[:1], (7 * n,)),
                        (live, product(n), {}, verifiers[:2], (7 * n,)),
                        (live, {"a": n, "b": 5}, {"generator": "c.wasm"}, verifiers[:2], (5 * n,)),
                        (KEY, [1, n + 1, 1, n], {}, [], None),
                        (KEY, {"a": n}, {"generator": "c.wasm"}, [], None),
                        (CHAIN / "circuit.zkey", CHAIN / "witness.wtns", {}, verifiers[2:3], None),
                        (
                            BLS_CHAIN / "circuit.zkey",
                            BLS_CHAIN / "witness.wtns",
                            {},
                            verifiers[3:4],
                            None,
                        ),
                        (
                            CUBECHAIN / "circuit.params",
                            CUBECHAIN / "witness.wtns",
                            {"r1cs": CUBECHAIN / "circuit.r1cs"},
                            verifiers[4:],
                            None,
                        ),
                    ]
                )
                job = own.submit(
                    key, witness, **options, idempotency_key=str(n), wait_for_room=True
                )
                if draw.random() < 0.1 and own.cancel(job):
                    counts["cancelled"] += 1
                elif keys:
                    proof = own.wait(job).proof
                    assert any(each.verify(proof, public) for each in keys)
                    counts["verified"] += 1
                else:
                    with pytest.raises((prover.RejectedError, prover.BadInputError)):
                        own.wait(job)
                    counts["refused"] += 1
        return counts

    def mischief():
        draw, counts = random.Random(0), Counter()
        while time.monotonic() < end:
            for source, target in [(draw.choice(versions), live), (multiply, tmp_path / "c.wasm")]:
                os.replace(shutil.copy(source, tmp_path / "next"), target)
            arguments = daemon.address, str(draw.random() < 0.5), CHAIN / "witness.wtns"
            with subprocess.Popen(
                [sys.executable, "-c", DOOMED_CLIENT, *arguments], stdout=-1
            ) as doomed:
                doomed.stdout.readline()
                time.sleep(draw.random() / 20)
                doomed.kill()
            counts["killed clients and replaced keys"] += 1
            time.sleep(1)
        return counts

    def load(seeds):
        """For a quarter of the time. Gives its median MiB and threads, and the descriptors left."""
        nonlocal end
        end, usage = time.monotonic() + SECONDS / 4, []
        with ThreadPoolExecutor() as threads:
            running = [threads.submit(mischief), *(threads.submit(client, each) for each in seeds)]
            while time.monotonic() < end and not any(each.done() for each in running):
                usage.append((resident_bytes(pid) / 2**20, len(os.listdir(f"/proc/{pid}/task"))))
                time.sleep(SECONDS / 200)
            end = 0
            for each in running:
                total.update(each.result())
        wait_until(lambda: daemon.client.status()["held_bytes"] == 0)
        for key in (live, KEY):  # So that the same files are loaded at the end of each quarter.
            daemon.prove({"a": 1, "b": 2}, key, generator="c.wasm")
        time.sleep(3)  # Jobs in flight hold descriptors, and closed connections linger.
        medians = map(statistics.median, zip(*usage, strict=True))
        return *medians, len(os.listdir(f"/proc/{pid}/fd"))

    quarters = [load(range(first, first + 4)) for first in range(0, 16, 4)]
    print(f"{dict(total)}; MiB, threads and descriptors in each quarter: {quarters}")
    assert len(total) == 4
    _, early, _, late = quarters  # The first warms up.
    assert late[0] < early[0] + 16 and late[1] <= early[1] + 4 and late[2] <= early[2]
    daemon.process.terminate()
    assert daemon.process.communicate(timeout=60) == ("", "")
