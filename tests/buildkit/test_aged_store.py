"""A store that has been cleaned, moved away from, or used for a long time."""

import os
import random
import shutil
import time

import pytest

from buildkit.base.digests import Digests
from buildkit.freshness.records import judge_fingerprint, judge_target
from buildkit.observe.facts import Snapshot
from buildkit.store import tally, units
from buildkit.store.projects import Project, get_steps, put_steps
from buildkit.store.store import Store


@pytest.mark.parametrize("lost", ["blobs", "parts", "artifacts", "projects", "tools"])
def test_a_build_mends_whatever_part_is_lost(hello, lost):
    hello.build()
    shutil.rmtree(hello.store / "v1" / lost)
    app = hello.build()["paths"]["app"]
    assert hello.buildkit("doctor", app).stdout.startswith("fresh")


def test_a_renamed_project_keeps_its_log_and_labels_and_a_copy_takes_none(hello):
    hello.cmake('add_executable(app main.c)\nadd_compile_definitions(AT="${CMAKE_SOURCE_DIR}")')
    hello.write({"main.c": "int puts(const char*);\nint main(void) { puts(AT); }\n"})
    before = hello.build("--label", "before")
    shutil.copytree(hello.root, hello.root.with_name("copy"))
    assert "before" not in hello.call("env", "-C", "../copy", "buildkit", "log").stdout
    hello.root = hello.root.rename(hello.root.with_name("renamed"))
    assert "the project's folder changed" in hello.buildkit("path", "app", status=1).stderr
    assert hello.output() == str(hello.root)
    assert [build["labels"] for build in hello.json("log")["builds"]] == [[], ["before"]]
    hello.buildkit("gc", "--max-size", "0")
    assert (
        hello.json("path", "app", env={"BUILDKIT_PIN": "before"})["path"] == before["paths"]["app"]
    )


def test_a_project_may_move_again_and_back_with_no_build_between(hello):
    hello.build("--label", "before")
    for name in ("second", "third", hello.root.name):
        hello.root = hello.root.rename(hello.root.with_name(name))
        assert [build["labels"] for build in hello.json("log")["builds"]] == [["before"]]
    assert hello.output() == "1"


def test_a_project_with_no_work_tree_keeps_its_log_too(project):
    project.write({"main.c": "int main(void) {}\n"})
    project.buildkit("run", "--", "gcc", "main.c", "-o", "app")
    project.root = project.root.rename(project.root.with_name("renamed"))
    assert len(project.json("log")["builds"]) == 1
    project.buildkit("run", "--", "gcc", "main.c", "-o", "app")
    assert project.buildkit("doctor", "app").stdout.startswith("fresh")


@pytest.mark.slow
@pytest.mark.parametrize("command", [["build"], ["run", "--", "make"]], ids=["build", "run"])
def test_doctors_fix_mends_any_files_that_are_lost_or_cut_short(hello, command):
    hello.write({"Makefile": "app: main.o other.o\n\tgcc $^ -o $@\nCFLAGS = -Ib\n"})
    chance = random.Random(int(os.environ.get("LOSSES", 1)))
    hello.buildkit(*command)
    for turn in range(int(os.environ.get("TURNS", 6))):
        app = hello.json("path", "app")["path"] if command == ["build"] else "app"
        files = [
            *hello.store.rglob("*"),
            *hello.root.glob(".buildkit/**/*"),
            *hello.root.glob("*.o"),
        ]
        share = chance.choice([0.1, 0.3, 0.7])
        for path in sorted(files):
            if path.is_file() and "/tools/" not in str(path) and chance.random() < share:
                contents = path.read_bytes()
                path.unlink()
                if chance.random() < 0.3:
                    path.write_bytes(contents[: len(contents) // 2])
        hello.write({"b/value.h": f"#define VALUE {turn // 2}\n"})
        hello.buildkit(*chance.choice([["log"], ["gc"], ["stats"], ["why"]]), status=None)
        hello.buildkit("doctor", app, status=None)
        hello.buildkit(*command)
        app = hello.json("path", "app")["path"] if command == ["build"] else "./app"
        assert hello.call(app).stdout == f"{turn // 2}\n"
        assert hello.buildkit("doctor", app).stdout.startswith("fresh")


def test_a_verdict_reads_few_records_however_many_there_are(hello, monkeypatch):
    fingerprint = hello.build()["fingerprints"]["app"]
    project = Project(str(hello.root), Store(str(hello.store)))
    oldest, request = project.last_record(), project.request(project.last_options())
    for turn in range(100):
        sources = {**oldest.sources, "file:main.c": f"{turn:064x}"}
        made = [{**oldest.manifests[0], "fingerprint": f"{turn:064x}"}]
        project.add_record(
            request, {**oldest.document, "sources": sources, "artifacts": made, "steps": "lost"}
        )
    assert judge_target(project, "app").record.id == oldest.id
    now = Snapshot(project.layout("release"), project.digests)
    assert judge_fingerprint(project, now, fingerprint)[2] == []

    read, real = [], Project.read_record
    monkeypatch.setattr(Project, "read_record", lambda *given: read.append(1) or real(*given))
    hello.edit("main.c", "%d", "%i")
    now = Snapshot(project.layout("release"), project.digests)
    assert judge_target(project, "app").reasons and judge_fingerprint(project, now, fingerprint)[2]
    assert len(read) < 20


def test_what_every_step_and_verdict_reads_stays_small(tmp_path):
    store = Store(str(tmp_path))
    paths = [tmp_path / f"artifacts/{turn}" for turn in range(600)]
    for turn, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True), path.touch()
        os.utime(latest := units.add(store, "key", {"turn": turn}), (turn, turn))
    assert len(found := dict(units.candidates(store, "key"))) == 64 and latest in found

    time.sleep(0.05)  # A file that has only just been written is not remembered.
    for used in (paths[:300], paths[300:]):
        digests = Digests(f"{tmp_path}/digests")
        assert all(digests.file(str(path)) for path in used)
        digests.save()
    kept = [bool(Digests(f"{tmp_path}/digests").remembered(str(p), p.stat())) for p in paths]
    assert all(kept[300:]) and sum(kept[:300]) == 200


def test_a_change_to_a_large_document_stores_little(tmp_path):
    store, chance = Store(str(tmp_path)), random.Random(1)
    facts = {f"file:{index}.c": chance.randbytes(32).hex() for index in range(5000)}
    steps = {name: b'{"source":"%b"}' % value.encode() for name, value in facts.items()}
    added = []
    for _ in range(2):
        facts[name := chance.choice(list(facts))], steps[name] = "edited", b'{"source":"edited"}'
        store.bytes_added = 0
        path = store.add_document(f"{tmp_path}/documents", {"version": 1, "sources": facts})
        blob = put_steps(store, steps)[0]
        added.append(store.bytes_added)
        assert store.read_document(path, 1) == {"version": 1, "sources": facts}
        assert [step["source"] for step in get_steps(store, blob)] == list(facts.values())
    assert added[1] < added[0] / 5


def test_a_long_or_torn_tally_keeps_its_totals(tmp_path):
    store, chance = Store(str(tmp_path)), random.Random(1)
    store.create()
    for turn in range(1500):
        tally.count(store, {"misses": 1}, {"source": f"{turn:>900}"})
        if turn % 100 == 0:
            with open(store.path("tally"), "ab") as file:
                file.write(chance.choice([chance.randbytes(40), b'{"version":1}', b"[]"]) + b"\n")
    totals, misses = tally.read(store)
    assert totals == {"misses": 1500} and int(misses[-1]["source"]) == 1499
    assert (tmp_path / "v1/tally").stat().st_size < 1 << 19
