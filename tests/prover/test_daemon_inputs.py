"""The daemon makes witnesses from named inputs, with the generators in its key folders."""

import shutil

import pytest

import prover
from tests.prover.daemon import KEY
from tests.prover.support import MULTIPLY, cli_json, read_json, refusal


def test_it_runs_the_modules_in_its_folders(start, backend, multiply):
    daemon = start("--keys", multiply.parents[1], backend=backend)
    jobs = [
        daemon.client.submit(KEY, {"a": n, "b": -1}, generator="c_js/c.wasm") for n in range(-9, 0)
    ]
    proofs = [daemon.client.wait(job).proof for job in jobs]
    assert [proof.public for proof in proofs] == [(n,) for n in range(9, 0, -1)]
    assert daemon.prove(MULTIPLY / "input.json", generator=multiply).timings["witness"] > 0
    with pytest.raises(prover.BadInputError, match="lacks b"):
        daemon.prove({"a": 1}, generator=multiply)
    with pytest.raises(prover.BadInputError, match="64 MiB"):
        daemon.prove({"a" * (64 << 20): 1}, generator=multiply)
    daemon.process.terminate()
    assert daemon.process.communicate(timeout=60) == ("", ""), "nothing is logged"


def test_it_opens_nothing_outside_them(start, multiply, script, tmp_path):
    keys = tmp_path / "keys"
    keys.mkdir()
    outside = script(f'touch "{tmp_path}/ran"')
    (keys / "link").symlink_to(outside)
    shutil.copy(multiply, keys)
    shutil.copy(multiply.parents[1] / "c.sym", tmp_path)
    daemon = start("--keys", keys)
    for name in (outside, "../circuit", "link"):
        with pytest.raises(prover.BadInputError, match="no such file in its key folders"):
            daemon.prove({"a": 1, "b": 2}, generator=name)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(prover.BadInputError, match="1 of the 2 input values"):
        daemon.prove({"a": 1}, generator="c.wasm")


def test_the_command_runs_a_generator_where_its_file_is(start, multiply, outputs, file):
    server = "--server", start("--keys", multiply.parent).address
    arguments = "prove", KEY, MULTIPLY / "input.json", *outputs, *server, "--generator"
    here, no_library = file(multiply.read_bytes()), {"BUILDKIT_PIN": "none such"}
    for generator in (here, "c.wasm"):
        assert cli_json(*arguments, generator, env=no_library)["timings"]["witness"] > 0
        bad = file({"a": 1}, "bad.json")
        assert f"error: {bad}" in refusal(*arguments, generator, "--also", bad, "--keep-going")
        assert read_json(outputs[1]) == [["33"]]
