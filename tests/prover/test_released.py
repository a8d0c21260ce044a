"""What release 0.1.0 of the prover offered still works: names, flags, JSON fields and gRPC routes.

`released/surface.json` is what `surface()` gave on that release. Things may be added to it at the
next one, and never changed.
"""

import dataclasses
import importlib.util
import inspect
import json
import sys
from pathlib import Path

import click
import pytest

import prover
from prover import cli as commands
from tests.prover.reference import pack
from tests.prover.support import MULTIPLY, cli_json, product, read_json, run
from tests.surface import breaks, flags, parameters

RELEASED = Path(__file__).with_name("released")
NEEDS = {"Client": "grpc", "Cluster": "ray"}


def surface(names):
    """Each public call's parameters, and each command's flags."""
    found = {}
    for name in names:
        value = getattr(prover, name)
        if inspect.isfunction(value):
            found[name] = parameters(value)
        elif issubclass(value, Exception):
            found[name] = [each.__name__ for each in value.__mro__[1:-2]]
        else:
            made_by_us = name in ("Job", "ProvingKey", "VerifyingKey")
            found[name] = [] if made_by_us else parameters(value)
            for member, call in inspect.getmembers(value):
                if not member.startswith("_") or member == "__enter__":
                    found[f"{name}.{member}"] = parameters(call) if callable(call) else []
    context = click.Context(commands._group)
    for name in commands._group.list_commands(context):
        found[f"prover {name}"] = flags(commands._group.get_command(context, name))
    return found


def test_names_parameters_and_flags():
    released = read_json(RELEASED / "surface.json")
    absent = [name for name, module in NEEDS.items() if not importlib.util.find_spec(module)]
    now = surface([*prover.__all__, *NEEDS.keys() - set(absent)])
    kept = {name: old for name, old in released.items() if name.split(".")[0] not in absent}
    assert [name for name, old in kept.items() if name not in now or breaks(old, now[name])] == []
    for changed in (["b", "a", "*c="], ["a", "b"], ["a", "b", "*c"], ["a", "b", "d", "*c="]):
        assert breaks(["a", "b", "*c="], changed)


def test_json_fields(outputs, tmp_path):
    def has(document, fields):
        assert set(fields.split()) <= document.keys()
        return document

    key, witness = MULTIPLY / "circuit.zkey", MULTIPLY / "witness.wtns"
    fields = "proof public count fingerprint curve format backend reason warnings timings"
    has(has(cli_json("prove", key, witness, *outputs), fields)["timings"], "load total")
    has(read_json(outputs[0]), "pi_a pi_b pi_c protocol curve")
    has(cli_json("verify", key, *outputs[::-1]), "valid count curve")
    failure = has(cli_json("verify", key, *outputs, status=2), "valid error")
    has(failure["error"], "subject cause fix")
    has(cli_json("calldata", *outputs[::-1]), "a b c public")
    has(cli_json("export-vk", key, tmp_path / "vk.json"), "output")
    has(cli_json("check-key", key), "valid curve format points warnings")
    made = cli_json("setup", tmp_path / "k.zkey", "--size", 4)
    has(made, "key format curve constraints wires ms warnings")
    info = has(cli_json("info"), "fingerprint library cuda_compiled archs backends devices")
    has(info["auto"], "backend reason")
    has(info["cpu"], "threads adx")
    bench = has(cli_json("bench", "proof", "--size", 4, "--runs", 1), "fingerprint card threads")
    has(bench["results"][0], "work curve log_size median_ms min_ms max_ms load_ms phases")
    fields = (
        "curve format wires public domain backend reason device_bytes streamed load_ms warnings"
    )
    loaded = prover.ProvingKey.load(key)
    has(loaded.info(), fields)
    has(vars(loaded), "path curve backend")
    has(vars(loaded.verifying_key), "curve public_count")
    has(dataclasses.asdict(loaded.prove(witness)), "a b c curve public timings")


def test_a_client_of_the_released_protocol(start, tmp_path):
    pytest.importorskip("grpc_tools")
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    from prover._daemon import protocol

    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "-o", tmp_path / "old"]
    run(*protoc, "prover.proto", cwd=RELEASED)
    (old,) = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "old").read_bytes()).file
    for message in old.message_type:
        now = descriptor_pb2.DescriptorProto()
        getattr(protocol.messages, message.name).DESCRIPTOR.CopyToProto(now)
        assert all(field in now.field for field in message.field), message.name

    pool, daemon = descriptor_pool.DescriptorPool(), start()
    pool.Add(old)
    methods = pool.FindServiceByName("prover.v1.Prover").methods_by_name

    def call(name, *requests):
        sent, received = map(
            message_factory.GetMessageClass, (methods[name].input_type, methods[name].output_type)
        )
        send = daemon.channel.stream_unary(f"/prover.v1.Prover/{name}")
        return received.FromString(send(sent(**each).SerializeToString() for each in requests))

    key = {"path": b"bn254-multiply/circuit.zkey"}
    assert json.loads(call("Preload", key).info_json)["wires"] == 4
    header = {"key": key, "size": 128, "witness": {"size": 128}}
    job = {"id": call("Submit", {"header": header}, {"chunk": pack(product(3))}).id}
    result = call("Await", job)
    assert result.proof.public_values == ["21"] and not call("Cancel", job).cancelled
    assert call("Status", {}).fingerprint == result.fingerprint == prover.fingerprint()
