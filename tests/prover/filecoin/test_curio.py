"""`prover serve --filecoin` as Curio calls it. filecoin-proofs-api judges every proof."""

import random
import re
import signal
import urllib.request

import pytest

import prover
from tests.prover.support import CHAIN, CUBECHAIN, FIXTURES, wait_until

grpc = pytest.importorskip("grpc")

from tests.prover.filecoin.curio import BYTES, NUMBERS, accepted, encoded, request  # noqa: E402

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "names",
    [
        ["winning-post"],
        ["window-post-0", "window-post-1"],
        ["old-window-post-0", "old-window-post-1"],
        pytest.param(["porep"], marks=pytest.mark.long),
        pytest.param(["synthetic-porep"], marks=pytest.mark.long),
        pytest.param(["snap-deals"], marks=pytest.mark.long),
    ],
    ids=lambda names: names[0],
)
def test_filecoin_accepts_the_proof(serve, sealed, stock_keys, backend, names, tmp_path):
    keys, cases = stock_keys(names[0]), [sealed(name) for name in names]
    daemon = serve(keys, backend=backend)
    answers = [daemon.prove(request(case)) for case in cases]
    proof = b"".join(answer.proof for answer in answers)
    assert len(proof) == 192 * len(cases)
    assert accepted(keys, proof, *cases, scratch=tmp_path)
    # The judge can say no: -A is a point too.
    assert not accepted(keys, bytes([proof[0] ^ 0x20]) + proof[1:], *cases, scratch=tmp_path)

    fields = answers[0].fields
    assert fields[1] == b"the-same-id"
    assert 0 < fields[13] <= fields[14]
    assert "not the Filecoin network's key" in daemon.log.read_text()


def test_a_bad_request_fails_alone_with_its_cause(serve, sealed, own_keys, tmp_path):
    keys, good = own_keys[0].parent, request(sealed("window-post-0"))
    daemon = serve(keys, "--max-bytes", "8M", "--metrics", 0, "--keys", FIXTURES)
    first, second = good["vanilla_proofs"]
    damaged = with_a_wrong_leaf(second)
    for change, cause in [
        ({"kind": 0}, "0 is no kind of proof"),
        ({"vanilla_proofs": [first, second[:-1]]}, "vanilla proof 1: .* it ends too soon"),
        ({"vanilla_proofs": [first, damaged]}, r"sector 2: node \d+ does not lead to comm_r_last"),
        ({"vanilla_proofs": [bytes(9 << 20)]}, "--max-bytes"),
        ({"vanilla_proofs": [b""] * 5000}, "5000 vanilla proofs"),
        ({"kind": 1, "vanilla_proofs": [], "vanilla_proof": b"<html>"}, "C1 output's JSON"),
        ({"kind": 1, "vanilla_proofs": [b'"%s"' % (b"x" * 9999)]}, '^[^x]*"x{1,500};'),
        (request(sealed("porep")), r"v28-stacked-proof-of-rep.*\.params: there is no such file"),
        (request(sealed("snap-deals")), r"v28-empty-sector-update.*: there is no such file"),
    ]:
        assert re.search(cause, daemon.prove(good | change).error)
    assert "not a Prove call" in daemon.call(b"\x0a\x7f").error
    with pytest.raises(grpc.RpcError, match="larger than max"):
        daemon.call(bytes(257 << 20))

    case = sealed("window-post-0")
    assert accepted(keys, daemon.prove(good).proof, case, scratch=tmp_path)
    with prover.Client(daemon.ready["address"]) as client:
        client.wait(client.submit("bn254-chain/circuit.zkey", CHAIN / "witness.wtns"))
    metrics = urllib.request.urlopen(daemon.ready["metrics"]).read().decode()
    assert 'prover_jobs_total{outcome="proof"} 2.0' in metrics
    assert 'prover_jobs_total{outcome="error"} 8.0' in metrics


def test_any_call_gets_a_valid_proof_or_a_cause(serve, sealed, own_keys, tmp_path):
    keys, case, draw = own_keys[0].parent, sealed("window-post-0"), random.Random(17)
    daemon, proofs = serve(keys), []
    calls = [request(sealed(name)) for name in ("porep", "snap-deals", "winning-post")]
    calls += [request(case)] * 3

    def damaged(data):
        at = draw.randrange(len(data) + 1)
        return data[:at] + draw.randbytes(draw.randrange(3)) + data[at + draw.choice([0, 1, 999]) :]

    for _ in range(300):
        fields, other = dict(draw.choice(calls)), draw.choice(calls)
        for name in draw.sample([*NUMBERS, *BYTES, "vanilla_proofs"], draw.randint(3, 6)):
            if name in NUMBERS:
                fields[name] = draw.choice([draw.randrange(16), 2 ** draw.randrange(65) - 1])
            elif name in BYTES:
                fields[name] = draw.choice([b"", other[name], damaged(fields[name])])
            else:
                fields[name] = draw.choice([other[name], [*map(damaged, fields[name])]])
        answer = daemon.call(draw.choice([damaged, bytes, bytes, bytes])(encoded(fields)))
        if answer.is_done:
            proofs.append(answer.proof)
        else:
            assert re.fullmatch("(the request|the vanilla proof|.*params): .+; .+", answer.error)
            assert "panicked" not in answer.error
    # Some changes fall in fields that a WindowPoSt does not read.
    assert 0 < len(proofs) < 150
    assert all(accepted(keys, proof, case, scratch=tmp_path) for proof in proofs)
    assert "panicked" not in daemon.log.read_text()


def test_a_wrong_key_fails_its_jobs_until_it_is_replaced(serve, sealed, own_keys, tmp_path):
    (params, vk), case = own_keys, sealed("window-post-0")
    daemon, right = serve(params.parent), {path: path.read_bytes() for path in own_keys}

    def prove_with(files):
        for path, contents in (right | files).items():
            path.unlink(missing_ok=True)
            if contents is not None:
                path.write_bytes(contents)
        return daemon.prove(request(case))

    other = {path: (CUBECHAIN / f"circuit{path.suffix}").read_bytes() for path in own_keys}
    # Two points of H trade places, so the file is sound and its proofs are not.
    data, h = right[params], len(right[vk]) + 4
    swapped = data[:h] + data[h + 96 : h + 192] + data[h : h + 96] + data[h + 192 :]
    for files in [
        other,
        {vk: other[vk]},
        {params: data[: len(data) // 2]},
        {params: b""},
        {params: None},
        {params: swapped},
    ]:
        assert params.name in prove_with(files).error
    proof = prove_with({vk: None}).proof
    vk.write_bytes(right[vk])
    assert accepted(params.parent, proof, case, scratch=tmp_path)


def with_a_wrong_leaf(proof):
    """It is found out only in synthesis, when the hashes are computed."""
    return proof[:100] + bytes([proof[100] ^ 1]) + proof[101:]


def test_winning_post_overtakes_and_a_drain_loses_nothing(serve, sealed, stock_keys):
    daemon = serve(stock_keys("window-post-0", "winning-post"), "--threads", 1)
    window, winning = request(sealed("window-post-0")), request(sealed("winning-post"))
    # It fails as soon as it begins, which shows when that was. The first call loads its key.
    winning["vanilla_proofs"] = [with_a_wrong_leaf(*winning["vanilla_proofs"])]
    daemon.prove(winning)
    *calls, abandoned = [daemon.call.future(encoded(window | {"priority": 4})) for _ in range(10)]
    with prover.Client(daemon.ready["address"]) as client:
        wait_until(lambda: client.status()["waiting"] >= 7)
        assert "does not lead to comm_r_last" in daemon.prove(winning).error
        assert client.status()["waiting"] >= 2
    abandoned.cancel()
    daemon.process.send_signal(signal.SIGTERM)
    assert len({call.result().proof for call in calls}) == 9
    assert daemon.process.wait() == 0


def test_curio_needs_no_token_and_may_have_its_own_address(serve, sealed, own_keys, tmp_path):
    keys, case, token = own_keys[0].parent, sealed("window-post-0"), {"PROVER_TOKEN": "secret"}
    daemon = serve(keys, "--listen", "127.0.0.1:0", env=token)
    assert accepted(keys, daemon.prove(request(case)).proof, case, scratch=tmp_path)

    daemon = serve(keys, "--filecoin-without-tls-or-token", "127.0.0.1:0", env=token)
    [address] = re.findall(r"answering Curio on (\S+)", daemon.log.read_text())
    proof = daemon.connect(address)(encoded(request(case))).proof
    assert accepted(keys, proof, case, scratch=tmp_path)
    with pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"):
        daemon.prove(request(case))
