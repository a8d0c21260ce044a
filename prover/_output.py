"""Output files that appear whole or not at all."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from prover._errors import BadInputError, FaultError, ProverError
from prover._input_files import container_kind, is_json, peek
from prover._native import StrPath


def snarkjs_json(value: object) -> bytes:
    """Byte for byte as snarkjs lays a file out."""
    return json.dumps(value, indent=1).encode()


def _is_stream(path: StrPath) -> bool:
    """A descriptor's name is one even if a shell has pointed it at a file, as with `>> log`."""
    descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/self)/fd/\d+", os.fspath(path))
    return os.path.exists(path) and (bool(descriptor) or not os.path.isfile(path))


def _precious_contents(path: str) -> str | None:
    head = peek(path) if os.path.exists(path) else None
    if head and path.endswith((".params", ".vk")) and not is_json(head):
        return "a key"  # bellman's have no magic.
    return container_kind(head or b"")


def check_destinations(
    outputs: Iterable[StrPath], inputs: Iterable[StrPath | None], *, force: bool | None = None
) -> None:
    """Refuses, before any work, an output that cannot be written or would destroy an input.

    `force` is the value of `--force`, for a command that has it.
    """
    taken = {os.path.realpath(path) for path in inputs if path is not None}
    for path in outputs:
        real, fix = os.path.realpath(path), "name another output file"
        if os.path.isdir(real):
            cause = "it is a folder"
        elif _is_stream(path):
            continue
        elif real in taken:
            cause = "it is named twice, and writing it would overwrite the other use"
        elif not os.access(os.path.dirname(real), os.W_OK):
            cause = "its folder is missing or cannot be written"
        elif not force and (kind := _precious_contents(real)):
            cause = f"it holds {kind}, which would be overwritten"
            fix += "" if force is None else ", or pass --force"
        else:
            taken.add(real)
            continue
        raise BadInputError(os.fspath(path), cause, fix)


@contextmanager
def staged(paths: Sequence[StrPath]) -> Iterator[list[str]]:
    """Names to write in place of `paths`, which are replaced only once all are written."""
    moves: dict[str, str] = {}
    names = []
    for path in paths:
        if _is_stream(path):
            names.append(os.fspath(path))
        else:
            real = os.path.realpath(path)
            names.append(os.path.join(os.path.dirname(real), f".prover-{os.urandom(8).hex()}"))
            moves[names[-1]] = real
    try:
        yield names
        for name, real in moves.items():
            with open(name, "rb") as file:
                os.fsync(file.fileno())
            with suppress(FileNotFoundError):
                shutil.copymode(real, name)
        for name, real in moves.items():
            os.replace(name, real)
    except ProverError as error:
        asked = dict(zip(names, paths, strict=True)).get(error.subject, error.subject)
        raise type(error)(os.fspath(asked), error.cause, error.fix) from None
    except OSError as error:
        raise _not_written(paths, error) from None
    finally:
        for name in moves:
            with suppress(OSError):
                os.unlink(name)


def write_unflushed(path: str, data: bytes) -> None:
    """One of very many files in a folder: whole or absent, without a wait for the disk."""
    draft = os.path.join(os.path.dirname(path), f".prover-{os.urandom(8).hex()}")
    try:
        with open(draft, "wb") as file:
            file.write(data)
        os.replace(draft, path)
    except OSError as error:
        with suppress(OSError):
            os.unlink(draft)
        raise _not_written([path], error) from None


def _not_written(paths: Sequence[StrPath], error: OSError) -> FaultError:
    return FaultError(
        " and ".join(os.fspath(path) for path in paths),
        f"writing failed: {error.strerror}",
        "check the folder and its free space",
    )


def write_files(*files: tuple[StrPath, bytes]) -> None:
    with staged([path for path, _ in files]) as names:
        for name, (_, data) in zip(names, files, strict=True):
            with open(name, "ab") as file:
                file.write(data)
