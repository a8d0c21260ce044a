"""The prover's plans for a GPU's memory and for the cores, at sizes that no test can run."""

import itertools
import json
import random
import subprocess

import pytest

from tests.prover.support import NATIVE, ROOT, require, run

GIB = 2**30
CARD = 79 * GIB
SOURCES = ("gpu/sharing", "groth16/device_layout", "msm/plan", "support/cpu_quota")


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    program = tmp_path_factory.mktemp("planning") / "probe"
    flags = ["-std=c++17", "-O1", "-Wall", "-Wextra", "-Werror"]
    includes = [f"-I{ROOT}/csrc", f"-I{ROOT}/csrc/include"]
    sources = [NATIVE / "planning_probe.cpp", *(ROOT / f"csrc/{name}.cpp" for name in SOURCES)]
    run(require("g++"), *flags, *includes, *sources, "-o", program)
    with subprocess.Popen([program], stdin=-1, stdout=-1, text=True) as probe:

        def answer(*words):
            print(*words, file=probe.stdin, flush=True)
            return json.loads(probe.stdout.readline())

        yield answer


def test_a_plan_runs_within_its_budget_or_is_refused(ask):
    draw, outcomes = random.Random(1), set()
    for log_rows, dense in itertools.product([1, 4, 9, 12, 16, 20, 24, 26, 27, 28, 30], [0.01, 1]):
        shape = (
            2**log_rows,
            2**log_rows * 31 // 32,
            draw.choice([0, 0.25, 1]),
            draw.choice([64, 96]),
        )
        uses = draw.choice([0, 1, 50])
        least = ask("layout", *shape, 1, uses, dense)["least"]
        for budget in (least - 1, least, *(int(least * 2 ** draw.uniform(0, 6)) for _ in range(6))):
            plan = ask("layout", *shape, budget, uses, dense)
            if budget < least:
                assert f"at least {least} bytes" in plan["refused"]
            else:
                assert plan["runs"] and least <= plan["bytes"] <= budget, (shape, budget, plan)
                outcomes.add(plan["streamed"])
    assert outcomes == {True, False}


def test_a_tiny_keys_lane_holds_every_sum(ask):
    """The plans of few points differ most: one has the most entries, another the most buckets."""
    for rows, wires, uses in itertools.product([2, 8, 32], range(2, 70, 5), [0, 1]):
        assert ask("layout", rows, wires, 1, 96, CARD, uses, 1)["runs"], (rows, wires, uses)


def test_a_key_that_does_not_fit_fills_its_budget(ask):
    for budget in (30 * GIB, 60 * GIB, 71 * GIB):
        plan = ask("layout", 2**27, 130_000_000, 0.99, 96, budget, 0, 0.99)
        assert plan["streamed"] and plan["bytes"] > 0.99 * budget
    assert plan["resident_share"] > 0.7


def test_only_a_small_key_for_many_proofs_gets_more_workspaces(ask):
    def workspaces(log_rows, uses):
        return ask("layout", 2**log_rows, 2**log_rows, 1, 64, CARD, uses, 1)["workspaces"]

    assert workspaces(12, 0) >= workspaces(16, 1000) > 1 == workspaces(12, 5) == workspaces(20, 0)


class Card:
    """Keys, each (least, bare, plain, ideal) in GiB, that take all that they are granted."""

    def __init__(self, ask):
        self.ask, self.keys, self.loads, self.clock = ask, {}, 0, itertools.count(1)

    def use(self, name, needs=None):
        key = self.keys.setdefault(name, needs and [*(int(n * GIB) for n in needs), 0, 0])
        key[5] = next(self.clock)
        if key[4] == 0:
            names, keys = list(self.keys), list(self.keys.values())
            free = CARD - sum(each[4] for each in keys)
            grant = self.ask("share", names.index(name), free, *itertools.chain(*keys))
            for index in grant["evicted"]:
                keys[index][4] = 0
            key[4] = grant["budget"] if grant["budget"] >= key[0] else 0
            self.loads += 1
            assert sum(each[4] for each in keys) <= CARD
        return key[4] / GIB


def test_three_like_keys_settle_on_like_shares(ask):
    card = Card(ask)
    assert card.use("a", (2, 4, 5, 40)) == 40
    card.use("b", (2, 4, 5, 40)), card.use("c", (2, 4, 5, 40))
    for name in "abc":
        card.use(name)
    settled = card.loads
    assert all(17 < card.use(name) < 32 for name in "cabbac") and card.loads == settled


def test_keys_give_up_scratch_before_they_take_turns(ask):
    card = Card(ask)
    for name in "abcabc":
        card.use(name, (2, 8, 27, 53))
    settled = card.loads
    assert all(card.use(name) >= 8 for name in "cabbac") and card.loads == settled


def test_two_large_keys_take_turns_and_a_small_one_stays(ask):
    card = Card(ask)
    assert card.use("seal", (20, 58, 66, 200)) > 70
    assert card.use("winning", (0.1, 0.3, 0.7, 5)) >= 0.7 and card.keys["seal"][4]
    assert card.use("window", (20, 75, 85, 300)) > 67 and not card.keys["seal"][4]
    assert card.use("winning") >= 0.69 and card.keys["window"][4]
    assert card.use("seal") == 66 and card.keys["winning"][4]
    assert card.use("too large", (90, 280, 300, 300)) == 0 and card.keys["seal"][4]


def test_any_key_that_fits_the_card_is_given_room(ask):
    draw = random.Random(2)
    for _ in range(40):
        card = Card(ask)
        sizes = [2 ** draw.uniform(-4, 7) for _ in range(draw.randint(2, 6))]
        for name in draw.choices(range(len(sizes)), k=20):
            plain = sizes[name]
            assert card.use(name, (plain / 4, plain, plain, plain * 8)) >= min(plain, 67) - 1e-6


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/\n", {"cpu.max": "max 100000\n"}, 0),
        ("0::/\n", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/a/b\n", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "800000 100000"}, 2),
        ("0::/a/b\n", {"a/cpu.max": "max 100000", "a/b/cpu.max": "5000 100000"}, 1),
        ("0::/\n", {"cpu.max": "1 0"}, 0),
        ("", {}, 0),
        (
            "5:cpuset:/x\n4:cpu,cpuacct:/docker/not-mounted-here\n",
            {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("4:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 0),
    ],
)
def test_the_tightest_cgroup_quota_counts(ask, tmp_path, groups, files, cores):
    tree = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}
    for name, text in tree.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert ask("quota", tmp_path) == {"cores": cores}
