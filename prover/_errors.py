"""One exception per status of the C API."""

import importlib


class ProverError(Exception):
    """What went wrong with what (`cause`, `subject`), and the next step (`fix`)."""

    def __init__(self, subject: str, cause: str, fix: str) -> None:
        super().__init__(subject, cause, fix)
        self.subject = subject
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.subject}\n  cause: {self.cause}\n  fix:   {self.fix}"


class RejectedError(ProverError):
    """The answer is no: an invalid proof, witness or key point."""


class BadInputError(ProverError, ValueError):
    """A file or argument cannot be read, or does not fit the key."""


class UnavailableError(ProverError):
    """Something that was asked for, such as CUDA, is not there."""


class OutOfMemoryError(ProverError):
    """Too little memory, on the host or the device."""


class FaultError(ProverError):
    """The GPU or the system failed."""


class DeviceLostError(FaultError):
    """The GPU met an error that only a new process recovers from."""


BY_STATUS: dict[int, type[ProverError]] = {
    1: RejectedError,
    2: BadInputError,
    3: UnavailableError,
    4: OutOfMemoryError,
    5: FaultError,
}


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            fix = f"install this package with its extra, as in `pip install '.[{extra}]'`"
            raise UnavailableError(module, f"it cannot be imported: {error}", fix) from None
