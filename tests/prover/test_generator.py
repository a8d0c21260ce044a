"""From named inputs to a proof, with circom's wasm modules."""

import gc
import json
import os
import random
import resource
import shutil
import struct
import sys
import types
import weakref
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pytest
import wasmtime

import prover
from prover._circom import (
    generator,
    inputs,
    wasm_arithmetic,
    wasm_cache,
    wasm_compiler,
    wasm_program,
)
from tests.prover.reference import BN254
from tests.prover.support import (
    BLS_CHAIN,
    CHAIN,
    MULTIPLY,
    NATIVE,
    cli,
    cli_json,
    read_json,
    refusal,
    run,
)

KEY = MULTIPLY / "circuit.zkey"
SECRET = 987654321987
INPUTS = {
    "scale": -1,
    "matrix": [[0, 2**200], ["0x10", "0"]],
    "points": [{"x": 0, "y": 5}, {"x": True, "y": 0}],
}
OUTPUT = -(2**200 + 2 * 16 + 3 * 5 + 4) % BN254.r


@pytest.fixture
def mixed(circom):
    return circom(NATIVE / "buses.circom", "--O1")


@pytest.fixture
def key():
    return prover.ProvingKey.load(KEY, backend="cpu")


def test_no_node_is_needed_and_snarkjs_accepts_the_proof(
    circom, backend, outputs, snarkjs, tmp_path
):
    wasm = circom(BLS_CHAIN / "circuit.circom", "--O1", "--prime", "bls12381").wasm
    folders = os.environ["PATH"].split(os.pathsep)
    (tmp_path / "bin").mkdir()
    for program in {
        each: shutil.which(each) for f in folders if os.path.isdir(f) for each in os.listdir(f)
    }.items():
        if program[1] and not program[0].startswith("node"):
            (tmp_path / "bin" / program[0]).symlink_to(program[1])
    arguments = BLS_CHAIN / "circuit.zkey", BLS_CHAIN / "input.json", *outputs, "--generator", wasm
    path = {"PATH": str(tmp_path / "bin")}
    timings = cli_json("prove", *arguments, "--backend", backend, env=path)["timings"]
    assert 0 < timings["witness"] < timings["total"]
    proof, public = map(read_json, outputs)
    assert public == read_json(BLS_CHAIN / "public.json")
    assert snarkjs("verify", read_json(BLS_CHAIN / "verification_key.json"), public, proof)


def test_witnesses_are_those_of_circoms_own_script_whatever_ran_before(circom, file):
    curve, compiled = BN254, circom(NATIVE / "operators.circom", "--O0")
    make = generator.Generator(compiled.wasm, {"curve": "bn254", "wires": 40017})
    draw, reference = random.Random(5), file(b"", "reference.wtns")
    for a, b in [(draw.randrange(curve.r) | 1, draw.randrange(curve.r)), (curve.r - 1, 3)]:
        given = file({"a": str(a), "b": str(b), "calls": 900})
        run("node", compiled.wasm.with_name("generate_witness.js"), compiled.wasm, given, reference)
        assert bytes(make(given).wtns) == reference.read_bytes()
        with pytest.raises(prover.RejectedError, match="divided by zero"):
            make({"a": a, "b": 0, "calls": 0})
    with pytest.raises(prover.FaultError, match="crashed: memory out of bounds"):  # As in Node.
        make({"a": 1, "b": 1, "calls": 10**7})
    assert bytes(make(given).wtns) == reference.read_bytes()


def test_our_arithmetic_is_circoms_for_any_256_bits(curve):
    names = {"mul": 3, "fromMontgomery": 2, "add": 3, "sub": 3}
    stubs = [f'(func $Fr_F1m_{n} (export "{n}") (param {"i32 " * c}))' for n, c in names.items()]
    text = f'(module (memory (export "memory") 1) {"".join(stubs)})'
    code = wasm_arithmetic.with_wide_limbs(bytes(wasmtime.wat2wasm(text)), curve.r)
    store = wasmtime.Store(wasm_compiler.engine(False))
    exports = wasmtime.Instance(store, wasmtime.Module(store.engine, code), []).exports(store)
    q, top, draw = curve.r, 2**256, random.Random(1)

    def less_q(value):
        return (value - q if value >= q else value) % top

    def montgomery(value):
        return less_q((value + value * -pow(q, -1, top) % top * q) // top)

    edges = [0, 1, q - 1, q, top - 1, 2**64 - 1, 2**192, top - 2**64]
    pairs = [(x, y) for x in edges for y in edges]
    for x, y in pairs + [(draw.randrange(q), draw.randrange(top)) for _ in range(100)]:
        for name, expected in [
            ("mul", montgomery(x * y)),
            ("fromMontgomery", montgomery(x)),
            ("add", less_q(x + y)),
            ("sub", (x - y + q * (x < y)) % top),
        ]:
            exports["memory"].write(store, (x + y * top).to_bytes(64, "little"), 0)
            exports[name](store, *[0, 32][: names[name] - 1], 0)  # The result replaces x.
            assert int.from_bytes(exports["memory"].read(store, 0, 32), "little") == expected


def test_circoms_modules_get_our_arithmetic(multiply):
    code = multiply.read_bytes()
    assert wasm_arithmetic.with_wide_limbs(code, BN254.r) != code


@pytest.mark.parametrize(
    "hidden",
    [
        [b"getInputSignalSize", b"getMinorVersion", b"getPatchVersion"],  # As up to circom 2.0.3.
        [b"Fr_F1m_mul"],
        [b"\6memory"],
    ],
)
def test_old_and_stripped_modules(key, multiply, hidden, file):
    code = multiply.read_bytes()
    for name in hidden:
        code = code.replace(name, name[:-1] + b"_")
    module = file(code)
    for n in (3, 4):
        assert key.prove({"a": n, "b": 11}, generator=module).public == (11 * n,)
    for wrong, cause in [
        ({"a": [1, 2]}, "a takes 1 value,|too many"),
        ({"a": 1, "x": 2}, "named x"),
    ]:
        with pytest.raises(prover.BadInputError, match=cause):
            key.prove(wrong, generator=module)


def test_the_sizes_of_inputs_in_a_table_of_circom_2_0_3():
    memory = bytearray(1 << 16)
    for hashed, start in [(0x1234_8C, 2), (0x5678_A5, 3), (0x9ABC_01, 7)]:
        struct.pack_into("<QI", memory, 2032 + 12 * (hashed % 256), hashed, start)
    hashes = [0x1234_8C, 0x5678_A5, 0x9ABC_01, 0x4444_8C]
    assert [wasm_program._size_in_old_table(bytes(memory), h, 7) for h in hashes] == [1, 4, 2, 0]


def test_every_kind_of_input(mixed, outputs, file):
    given = file(json.dumps(INPUTS).encode("utf-16"))
    cli("prove", mixed.key, given, *outputs, "--generator", mixed.wasm)
    assert read_json(outputs[1]) == [str(OUTPUT)]
    key = prover.ProvingKey.load(mixed.key)
    for same in [
        given.read_bytes(),
        types.MappingProxyType({**INPUTS, "matrix": ((0, 2**200 + BN254.r), iter([16.0, 0]))}),
        {**INPUTS, "scale": np.int8(-1), "points": np.array([0, 5, 1, 0]), "nothing": []},
        {
            **INPUTS,
            "points": {},
            "points[0].x": 0,
            "points[0]": {"y": 5},
            "points[1]": {"x": 1, "y": 0},
        },
    ]:
        assert key.prove(same, generator=mixed.wasm).public == (OUTPUT,)


def test_spellings():
    spellings = (
        '["0b101", "0O17", "0XfF", "+5", " 7\\n", "-0x10", "007", "", 1e3, 2.50E+1, 4.0, 1e22]'
    )
    expected = [5, 15, 255, 5, 7, -16, 7, 0, 1000, 25, 4, 10**22]
    assert inputs.read(f'{{"a": {spellings}}}'.encode()) == {"a": expected}
    assert inputs.read({"a": [Decimal(2**200), np.True_]}) == {"a": [2**200, 1]}
    assert inputs.read(f'{{"a": {2**250 + 1}}}'.encode()) == {"a": [2**250 + 1]}
    rounded = ["9.87654321987e76", 987654321987e60]
    for bad in [*rounded, 987654321987.5, "987654321987n", "9_87", "٣", None, b"987", "9" * 4001]:
        with pytest.raises(prover.BadInputError, match="value 1 of input 'a' is not") as caught:
            inputs.read({"a": [0, bad]})
        assert "987" not in repr(caught.value) and caught.value.__context__ is None


def test_any_document_gives_signals_that_read_back_or_a_clear_error():
    draw, read = random.Random(2), 0

    def anything(depth):
        kind = draw.randrange(5 if depth else 3)
        if kind < 3:
            text = "".join(draw.choices("0123456789" * 6 + "xob.e+- ", k=draw.randrange(5)))
            return [draw.randrange(-(2**300), 2**300), text, draw.random() < 0.9 or None][kind]
        items = [anything(depth - 1) for _ in range(draw.randrange(4))]
        return items if kind == 3 else dict(zip("abc", items, strict=False))

    for _ in range(2000):
        try:
            signals = inputs.read(json.dumps({"in": anything(4)}).encode())
        except prover.BadInputError:
            continue
        assert inputs.read(inputs.to_json(signals)) == signals
        read += 1
    assert 500 < read < 2000


@pytest.mark.parametrize(
    ("given", "kind", "words"),
    [
        ({**INPUTS, "scale": 0}, prover.RejectedError, "assertion failed in Mixed line 14"),
        ({**INPUTS, "matrix": [1, 2, 3]}, prover.BadInputError, "matrix takes 4 values, not 3"),
        ({"sacle": 1}, prover.BadInputError, "no input named sacle\n.*did you mean scale"),
        ({"matrix": [1, 2, 3, 4]}, prover.BadInputError, "lacks scale, points\n"),
        (
            {**INPUTS, "points": [{"x": 1, "y": 1}, {"y": 1}]},
            prover.BadInputError,
            r"lacks points\[1\].x\n",
        ),
        ({**INPUTS, "out": 1}, prover.BadInputError, "no input named out"),
        ([1, 2], prover.BadInputError, "not an object of named inputs"),
    ],
)
def test_bad_inputs_are_blamed_by_name_and_not_by_value(mixed, given, kind, words, file):
    if "matrix" in given and len(given["matrix"]) == 2:
        given = {**given, "matrix": [SECRET] * 4}
    with pytest.raises(kind, match=words) as caught:
        prover.ProvingKey.load(mixed.key).prove(file(given), generator=mixed.wasm)
    assert caught.value.subject == str(file(given)) and str(SECRET) not in str(caught.value)


def test_a_sym_file_elsewhere(multiply, file, outputs):
    arguments = (
        "prove",
        KEY,
        file({"a": 1}),
        *outputs,
        "--generator",
        file(multiply.read_bytes(), "m"),
    )
    assert "1 of the 2 input values" in refusal(*arguments)
    assert "lacks b" in refusal(*arguments, "--sym", multiply.parents[1] / "c.sym")
    assert "not a .sym" in refusal(*arguments, "--sym", KEY)


def test_a_broken_constraint_is_told_by_its_signals_names(circom, backend, file, outputs):
    r1cs = circom(MULTIPLY / "circuit.circom").folder / "c.r1cs"
    names = r"\d \(main\.a\), \d \(main\.b\), \d \(main\.c\)"
    with pytest.raises(prover.RejectedError, match=names):
        prover.ProvingKey.load(KEY, r1cs=r1cs, backend=backend).prove([1, 2, 3, 4])
    arguments = "prove", KEY, file([1, 2, 3, 4]), *outputs, "--r1cs", MULTIPLY / "circuit.r1cs"
    assert "main.b" in refusal(*arguments, "--sym", r1cs.with_suffix(".sym"), status=1)


def test_json_in_place_of_a_path_is_not_repeated(key, multiply):
    text = json.dumps({"a": SECRET, "b": 1})
    for options in ({"generator": multiply}, {}):
        with pytest.raises(prover.BadInputError, match="JSON text") as caught:
            key.prove(text, **options)
        assert str(SECRET) not in str(caught.value)
    with pytest.raises(prover.BadInputError, match="generator="):
        key.prove({"a": 1, "b": 2})


def test_an_unusable_module_is_blamed(key, multiply, mixed, circom, file):
    code = multiply.read_bytes()
    bls = circom(BLS_CHAIN / "circuit.circom", "--O1", "--prime", "bls12381").wasm
    for contents, cause in [
        (code[: len(code) // 2], "not a whole circom 2 module"),
        (bytes(wasmtime.wat2wasm('(module (import "env" "memory" (memory 1)))')), "circom 1"),
        (code.replace(b"getWitnessSize", b"getWitnessSiz_"), "lacks the function getWitnessSize"),
        (code.replace(b"showSharedRWMemory", b"showSharedRWMemor_"), "it imports"),
        (bls.read_bytes(), "compiled for bls12-381, and the key is on bn254"),
        (multiply.with_name("generate_witness.js").read_bytes(), "neither a wasm module nor"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (KEY.read_bytes(), "it is a proving key"),
        (b"", "empty"),
    ]:
        module = file(contents)  # One name, so each must also replace the one before.
        with pytest.raises(prover.BadInputError, match=cause) as caught:
            key.prove({"a": 1, "b": 2}, generator=module)
        assert caught.value.subject == str(module)
    with pytest.raises(prover.BadInputError, match="makes 7 wires, and the key takes 4") as caught:
        key.prove(INPUTS, generator=mixed.wasm)
    assert caught.value.subject == str(mixed.wasm)


def test_endless_recursion_is_an_error_on_any_thread(key, file):
    answers = {"getVersion": 2, "getFieldNumLen32": 8, "getWitnessSize": 4, "getInputSize": 0}
    prime = "".join(f"\\{byte:02x}" for byte in BN254.r.to_bytes(32, "little"))
    text = "".join(f'(func (export "{k}") (result i32) i32.const {v})' for k, v in answers.items())
    text += f"""(memory (export "memory") 1) (data (i32.const 0) "{prime}")
      (func $init (export "init") (param i32) (call $init (i32.const 0)))
      (func (export "readSharedRWMemory") (param i32) (result i32)
        (i32.load (i32.shl (local.get 0) (i32.const 2))))
      (func (export "getRawPrime")) (func (export "getWitness") (param i32))
      (func (export "writeSharedRWMemory") (param i32 i32))
      (func (export "setInputSignal") (param i32 i32 i32))"""
    module = file(bytes(wasmtime.wat2wasm(f"(module {text})")))
    for result in prover.prove_many(key, [{}] * 3, generator=module):
        assert isinstance(result, prover.OutOfMemoryError) and "too deeply" in result.cause


def test_damage_to_a_modules_names_changes_no_witness(multiply):
    code, draw = multiply.read_bytes(), random.Random(3)
    start = code.rindex(b"\4name")
    for _ in range(40):
        at = start + 5 + draw.randrange(400)
        damaged = code[:at] + bytes([draw.randrange(256)]) + code[at + 1 :]
        patched = wasm_arithmetic.with_wide_limbs(damaged, BN254.r)
        wasmtime.Module.validate(wasm_compiler.engine(False), patched)


def test_under_a_limit_on_address_space(multiply, outputs, file):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (3 << 29,) * 2)

    arguments = "prove", KEY, MULTIPLY / "input.json", *outputs, "--backend", "cpu", "--threads", 2
    cli(*arguments, "--also", MULTIPLY / "input.json", "--generator", multiply, preexec_fn=limit)
    assert read_json(outputs[1]) == [["33"]] * 2
    vast = file(bytes(wasmtime.wat2wasm('(module (memory 60000) (func (export "getVersion")))')))
    error = cli_json(*arguments, "--generator", vast, preexec_fn=limit, status=1)["error"]
    assert error["subject"] == str(vast) and "too little memory" in error["cause"]


def test_the_cache_is_private_checked_and_bounded(multiply, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    compiles, patch = [], wasm_arithmetic.with_wide_limbs
    monkeypatch.setattr(
        wasm_arithmetic, "with_wide_limbs", lambda *a: compiles.append(1) or patch(*a)
    )

    def is_compiled():
        compiles.clear()
        wasm_compiler.compiled(multiply.read_bytes(), False)
        return bool(compiles)

    assert [is_compiled(), is_compiled()] == [True, False]
    (entry,) = tmp_path.glob("prover/*/*")
    assert (entry.stat().st_mode & 0o777, entry.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    whole = entry.read_bytes()
    entry.write_bytes(whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:])
    assert [is_compiled(), is_compiled()] == [True, False]
    wasm_cache.put(entry.name, b"from another wasmtime")
    assert [is_compiled(), is_compiled()] == [True, False]

    monkeypatch.setattr(wasm_cache, "MAX_BYTES", len(whole))
    wasm_cache.put("newer", bytes(100))
    assert os.listdir(entry.parent) == ["newer"] and is_compiled()
    entry.parent.chmod(0o777)
    assert is_compiled()
    monkeypatch.setenv("XDG_CACHE_HOME", str(entry))  # No folder can be made there.
    assert is_compiled()


def test_many_at_once_and_a_bad_one_alone(multiply, backend):
    key = prover.ProvingKey.load(KEY, backend=backend)
    items = [{"a": n, "b": 7} for n in range(40)]
    items[5], items[9] = {"a": 1}, lambda: {"a": 9, "b": 7}
    results = list(prover.prove_many(key, iter(items), generator=multiply, producers=4))
    assert "lacks b" in str(results.pop(5))
    assert [proof.public[0] for proof in results] == [7 * n for n in range(40) if n != 5]
    assert all(proof.timings["witness"] > 0 for proof in results)
    with ThreadPoolExecutor(8) as threads:
        proofs = threads.map(lambda item: key.prove(item, generator=multiply), items[10:])
        assert [proof.public[0] for proof in proofs] == [7 * n for n in range(10, 40)]
    with pytest.raises(prover.BadInputError, match="one witness, not several"):
        prover.prove_many(key, items[0], generator=multiply)


def test_a_replaced_module_is_freed_without_the_cycle_collector(multiply, tmp_path, request):
    key, live = prover.ProvingKey.load(KEY, backend="cpu"), shutil.copy(multiply, tmp_path)
    gc.disable()
    request.addfinalizer(gc.enable)
    key.prove({"a": 1, "b": 2}, generator=live)
    program = weakref.ref(generator.load(live))
    os.replace(shutil.copy(multiply, tmp_path / "next"), live)
    generator.drop_replaced()
    assert program() is None


FORKS = """
import multiprocessing, sys, prover
from prover._circom import wasm_cache
wasm_cache.get = lambda _: None
key = prover.ProvingKey.load(sys.argv[1], backend="cpu")
def prove(module):
    return key.prove({"a": 2, "b": 3}, generator=module).public
prove(sys.argv[2])
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(prove, sys.argv[2:], 1).get(120))
"""


def test_a_forked_worker_can_use_its_parents_module_and_compile_another(multiply, tmp_path):
    modules = multiply, shutil.copy(multiply, tmp_path)
    assert run(sys.executable, "-c", FORKS, KEY, *modules).stdout == "[(6,), (6,)]\n"


def test_keys_from_bytes():
    contents = (CHAIN / "circuit.zkey").read_bytes()
    proof = prover.ProvingKey.load(contents).prove(CHAIN / "witness.wtns")
    for given in (contents, bytearray(contents), (CHAIN / "verification_key.json").read_bytes()):
        assert prover.VerifyingKey.load(given).verify(proof)
    with pytest.raises(prover.BadInputError, match=r"^the key\n.*cut short"):
        prover.ProvingKey.load(contents[:5000])
    for call in (prover.check_key, lambda r1cs: prover.ProvingKey.load(KEY, r1cs=r1cs)):
        with pytest.raises(prover.BadInputError, match="not its contents") as caught:
            call(contents)
        assert len(str(caught.value)) < 200
