"""A 32 GiB PoRep through the daemon, from a parameter file of the real size.

It needs an 80 GB GPU, 64 GiB of memory and 45 GiB of temporary space. `-s` shows the times.
"""

import pytest

import prover
from prover._filecoin import bench, reference
from prover._filecoin.jobs import Job
from tests.prover.support import resident_bytes, wait_until

pytest.importorskip("grpc")

from tests.prover.filecoin.curio import accepted, encoded, request

pytestmark = [pytest.mark.long, pytest.mark.gpu]

TIMES = {10: "queue", 11: "key load", 12: "synthesis", 13: "proving", 14: "total"}


@pytest.fixture
def keys(tmp_path):
    yield tmp_path
    for params in tmp_path.glob("*.params"):
        params.unlink()


def test_a_winning_post_overtakes_a_real_porep_and_filecoin_accepts_both(serve, sparse, keys):
    porep, winning = (sparse(kind, 32 << 30) for kind in ("porep", "winning-post"))
    for case in (porep, winning):
        job = Job(reference.read_case(case))
        bench.open_test_key(job, keys, with_params=True, expected_proofs=1, backend="cuda").close()
    daemon = serve(keys, backend="cuda")

    def check(case, answer, when):
        print(when, {name: answer.fields.get(number, 0) for number, name in TIMES.items()})
        assert len(answer.proof) == (1920 if case == porep else 192)
        assert accepted(keys, answer.proof, case, scratch=keys)

    check(porep, daemon.prove(request(porep)), "PoRep, first")
    check(winning, daemon.prove(request(winning)), "WinningPoSt, first")
    sector = daemon.call.future(encoded(request(porep)))
    with prover.Client(daemon.ready["address"]) as client:
        wait_until(lambda: client.status()["waiting"] >= 7)
    overtaker = daemon.prove(request(winning))
    assert not sector.done()
    check(winning, overtaker, "WinningPoSt, during a PoRep")
    check(porep, sector.result(), "PoRep, overtaken")
    print(f"the daemon holds {resident_bytes(daemon.process.pid) / 2**30:.1f} GiB")
