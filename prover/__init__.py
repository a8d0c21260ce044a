"""Groth16 proofs on BN254 and BLS12-381, on CUDA or the CPU.

Importing this package asserts that its native library was built from the sources beside it, and
raises `buildkit.StaleBuildError` if not. The names in `__all__` are public, and so are those that
need an extra, which a star import must not load: `Client` and `Cluster`.
"""

import os
import sys

from prover import _library

TYPE_CHECKING = False  # `typing` would be most of the cost of this import.
if TYPE_CHECKING:
    from prover._assignment import Assignment
    from prover._cluster import Cluster as Cluster
    from prover._daemon.client import Client as Client
    from prover._errors import (
        BadInputError,
        DeviceLostError,
        FaultError,
        OutOfMemoryError,
        ProverError,
        RejectedError,
        UnavailableError,
    )
    from prover._host_pool import HostPool
    from prover._kernels import msm, ntt
    from prover._key_manager import KeyManager
    from prover._native import fingerprint, info, set_threads
    from prover._pipeline import prove_many
    from prover._proof import Proof
    from prover._proving_key import Job, ProvingKey, check_key
    from prover._verifying_key import VerifyingKey
else:
    _HOMES = {
        "_assignment": "Assignment",
        "_cluster": "Cluster",
        "_daemon.client": "Client",
        "_errors": "BadInputError FaultError OutOfMemoryError ProverError RejectedError "
        "UnavailableError DeviceLostError",
        "_host_pool": "HostPool",
        "_kernels": "msm ntt",
        "_key_manager": "KeyManager",
        "_native": "fingerprint info set_threads",
        "_pipeline": "prove_many",
        "_proof": "Proof",
        "_proving_key": "Job ProvingKey check_key",
        "_verifying_key": "VerifyingKey",
    }

    def __getattr__(name):
        for module, names in _HOMES.items():
            if name in names.split():
                value = getattr(__import__(f"prover.{module}", fromlist=[name]), name)
                globals()[name] = value
                return value
        raise AttributeError(f"module 'prover' has no attribute {name!r}")

    def __dir__():
        return __all__


__all__ = [
    "Assignment",
    "BadInputError",
    "DeviceLostError",
    "FaultError",
    "HostPool",
    "Job",
    "KeyManager",
    "OutOfMemoryError",
    "Proof",
    "ProverError",
    "ProvingKey",
    "RejectedError",
    "UnavailableError",
    "VerifyingKey",
    "check_key",
    "fingerprint",
    "info",
    "msm",
    "ntt",
    "prove_many",
    "set_threads",
]


def _started_as_command() -> bool:
    """Whether this import comes from the `prover` script or `python -m prover`."""
    if sys.argv[:1] == ["-m"]:
        return sys.orig_argv[-len(sys.argv)] in ("prover", "-mprover")
    return bool(sys.argv) and os.path.basename(sys.argv[0]) == "prover"


# The command only puts the check off, so that `--help` works: nothing is loaded without it.
if not _started_as_command():
    _library.load_if_built()
