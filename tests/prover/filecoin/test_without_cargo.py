"""What the Filecoin commands say before their library is needed."""

import sys

import pytest

from tests.prover.support import ROOT, cli, refusal, run

NOT_GIVEN = {"PROVER_FILECOIN_LIB": ""}


def test_the_descriptor_is_the_proto_files(tmp_path):
    pytest.importorskip("grpc_tools")
    from google.protobuf.descriptor_pb2 import FileDescriptorSet

    folder, made = ROOT / "prover" / "_filecoin", tmp_path / "made"
    run(sys.executable, "-m", "grpc_tools.protoc", "-I.", "-o", made, "curio.proto", cwd=folder)
    kept = (folder / "curio.binpb").read_bytes()
    assert FileDescriptorSet.FromString(kept) == FileDescriptorSet.FromString(made.read_bytes())


def test_an_unbuilt_library_names_the_command_and_that_names_cargo(tmp_path):
    (tmp_path / "c1.json").write_text("{}")
    words = "filecoin", "prove", tmp_path / "c1.json", tmp_path / "proof"
    # buildkit's store stays where it is.
    hide = f"from prover._filecoin import library; library.target_folder = lambda: '{tmp_path}'"
    program = f"{hide}; from prover.cli import main; main()"
    said = run(sys.executable, "-c", program, *words, status=1, env=NOT_GIVEN).stderr
    assert "prover filecoin build" in said
    assert "install Rust" in refusal("filecoin", "build", status=1, env={"PATH": str(tmp_path)})
    missing = {"PROVER_FILECOIN_LIB": str(tmp_path)}
    assert "PROVER_FILECOIN_LIB" in refusal(*words, status=1, env=missing)


def test_curio_is_not_served_to_other_machines_or_under_tls_unasked(tmp_path):
    pytest.importorskip("grpc_health")
    # Each is refused before anything listens; the folder would be refused next.
    words = "serve", "--filecoin", tmp_path / "missing"
    for more in [("--listen", "0.0.0.0:0"), ("--tls-cert", "cert", "--tls-key", "key")]:
        assert "--filecoin-without-tls-or-token" in refusal(*words, *more)
    assert "not a folder" in refusal(*words)
    assert "--keys or --filecoin" in cli("serve", status=2).stderr
    alone = "serve", "--keys", tmp_path, "--filecoin-without-tls-or-token", "127.0.0.1:0"
    assert "give --filecoin" in cli(*alone, status=2).stderr
