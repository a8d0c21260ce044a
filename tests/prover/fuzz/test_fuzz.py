"""A short, seeded pass of each target. FUZZ_SECONDS=N makes it a campaign with a new seed.

An input that fails is written to `found/TARGET/`. Every later pass starts from those too, so commit
it with its fix.
"""

import os
from pathlib import Path

import pytest

from tests.prover.fuzz.seeds import SEEDS
from tests.prover.support import require, run

HERE = Path(__file__).parent
RUNS = 50_000

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fuzzer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzzer")
    run("cmake", "-GNinja", "-S", HERE, "-B", folder, env={"CXX": require("clang++")})
    run("cmake", "--build", folder)
    return folder / "fuzzer"


@pytest.mark.parametrize("target", SEEDS)
def test_no_input_breaks_a_reader(fuzzer, target, tmp_path):
    for index, seed in enumerate(SEEDS[target]):
        (tmp_path / str(index)).write_bytes(seed)
    found = HERE / "found" / target
    found.mkdir(parents=True, exist_ok=True)
    seconds = os.environ.get("FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={RUNS}"]
    longest = max(map(len, SEEDS[target])) * 3 // 2
    # The inputs are small, so a large allocation follows a count that was not checked.
    limits = [f"-max_len={longest}", "-malloc_limit_mb=16", "-timeout=20"]
    options = [*length, *limits, f"-artifact_prefix={found}/"]
    # Without the shell's fork, this process's peak memory would count against the fuzzer's limit.
    command = ["sh", "-c", '"$@"; exit', "sh", fuzzer]
    log = run(*command, *options, tmp_path, found, env={"FUZZ_TARGET": target}).stderr
    assert "DONE" in log
