"""What both kinds of witness program are asked, and whom their failures blame."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from prover._circom import symbols
from prover._circom.inputs import Signals
from prover._curves import Curve
from prover._errors import BadInputError, FaultError, OutOfMemoryError, RejectedError


@dataclass(frozen=True)
class Request:
    """One witness, for a key of this curve and count of wires."""

    program: str
    inputs: str  # Their name.
    signals: Signals = field(repr=False)
    curve: Curve
    wires: int
    sym: Callable[[], str | None]
    allocate: Callable[[int], memoryview]

    def misfit(self, size_of: symbols.SizeOf, cause: str) -> BadInputError:
        return symbols.misfit(self.inputs, self.program, self.signals, size_of, self.sym(), cause)

    def refused(self, why: str) -> RejectedError:
        cause = f"{self.program} refused these inputs: {why}"
        return RejectedError(self.inputs, cause, "give inputs that satisfy the circuit")

    def crashed(self, cause: str, fix: str) -> FaultError:
        return FaultError(self.program, cause, fix)


class Program(Protocol):
    """Threads may share one."""

    def run(self, request: Request) -> memoryview:
        """The bytes of a .wtns file."""

    def memory_bytes(self, wires: int) -> int:
        """About what one run takes."""


def no_memory(program: str) -> OutOfMemoryError:
    fix = "free some, raise the limit (ulimit -v), or make fewer witnesses at once"
    return OutOfMemoryError(program, "there is too little memory to run it", fix)
