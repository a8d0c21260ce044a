"""What `prover serve --filecoin` adds to the daemon."""

from collections.abc import Mapping
from typing import Any

from prover._daemon.engine import Engine
from prover._daemon.protocol import Address
from prover._daemon.server import OtherService
from prover._errors import BadInputError
from prover._filecoin import library
from prover._filecoin.keys import Keys, check_folder
from prover._filecoin.service import curio_service
from prover.cli._common import say


class Curio:
    """Made first, so that a mistake in its options is told before anything is built or loaded."""

    def __init__(
        self, folder: str, listen: Address, has_tls: bool, own: str | None, threads: int | None
    ) -> None:
        if own is None and (has_tls or not listen.is_local):
            raise BadInputError(
                str(listen),
                "Curio has no TLS or token, so it is answered only on a plain socket or loopback",
                "listen on one, or give Curio an address with --filecoin-without-tls-or-token",
            )
        check_folder(folder)
        self._folder, self._address = folder, None if own is None else Address.parse(own)
        library.cap_threads(threads)

    def service(self, engine: Engine, options: Mapping[str, Any]) -> OtherService:
        keys = Keys(
            self._folder,
            [manager._device for manager in engine.managers],
            backend=engine.backend,
            device_memory=options["key_memory"] if engine.backend == "cuda" else None,
            expected_proofs=options["expected_proofs"],
        )
        path, fingerprint = library.locate(library.SYNTHESIS)
        say(f"Filecoin synthesis {fingerprint or f'unchecked, from {path}'}")
        return curio_service(keys, self._address, lambda at: say(f"answering Curio on {at}"))
