"""The files of several proofs: two files that hold a list each, or folders with files for each."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from prover import _input_files, _output
from prover._errors import BadInputError
from prover._proof import Proof

_PROOF, _COMPRESSED, _PUBLIC = ".proof.json", ".proof.bin", ".public.json"


def _listed(folder: str, suffixes: tuple[str, ...]) -> list[str]:
    """In order of name, with 2 before 10."""

    def order(name: str) -> str:
        return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(32), name)

    with _input_files.reading(folder):
        names = sorted(sorted(os.listdir(folder)), key=order)
    names = [name for name in names if name.endswith(suffixes) and not name.startswith(".")]
    return [os.path.join(folder, name) for name in names]


def witnesses_in(path: str, *, named_inputs: bool) -> list[str]:
    """A file itself, or a folder's witnesses without the proofs that were written among them."""
    if not os.path.isdir(path):
        return [path]
    suffixes = (".json",) if named_inputs else (".json", ".wtns")
    found = [each for each in _listed(path, suffixes) if not each.endswith((_PROOF, _PUBLIC))]
    if not found:
        cause = f"it is a folder with no {' or '.join(suffixes)} file"
        raise BadInputError(path, cause, "check the path")
    return found


def _is_folder(path: str) -> bool:
    return path.endswith(os.sep) or os.path.isdir(path)


class Destination:
    """Where the proofs of `witnesses` go. It refuses, before any work, what it could not write.

    Folders get each proof as it is made. Two files get all of them at the end.
    """

    def __init__(
        self, proof: str, public: str, witnesses: Sequence[str], several: bool, *others: str | None
    ) -> None:
        self._proof, self._public, self._several = proof, public, several
        self._witnesses = witnesses
        self._kept: list[tuple[Proof, bytes]] = []
        outputs = [proof, public]
        self._in_folders = any(map(_is_folder, outputs))
        if self._in_folders:
            if not all(map(_is_folder, outputs)):
                cause = "one is a folder and the other is not"
                raise BadInputError(" and ".join(outputs), cause, "give two files, or two folders")
            for folder in outputs:
                os.makedirs(folder, exist_ok=True)
            names = Counter(path for each in witnesses for path in self._files_of(each))
            # A file that is new and named once can destroy nothing.
            doubtful = [
                path for path in names.elements() if names[path] > 1 or os.path.lexists(path)
            ]
            outputs = doubtful or [*self._files_of(witnesses[0])]
        _output.check_destinations(outputs, [*witnesses, *others])

    def add(self, index: int, proof: Proof, compressed: bytes) -> None:
        """The proof of that witness. For a bellman key, `compressed` is what is written."""
        if self._in_folders:
            names = self._files_of(self._witnesses[index], _COMPRESSED if compressed else _PROOF)
            files = zip(names, _contents([(proof, compressed)], as_list=False), strict=True)
            for name, data in reversed(list(files)):  # So that no proof is without its values.
                _output.write_unflushed(name, data)
        else:
            self._kept.append((proof, compressed))

    def finish(self) -> None:
        if self._kept:
            contents = _contents(self._kept, as_list=self._several)
            _output.write_files(*zip((self._proof, self._public), contents, strict=True))

    def _files_of(self, witness: str, suffix: str = _PROOF) -> tuple[str, str]:
        stem = os.path.splitext(os.path.basename(witness))[0]
        return os.path.join(self._proof, stem + suffix), os.path.join(self._public, stem + _PUBLIC)


def _contents(proofs: list[tuple[Proof, bytes]], *, as_list: bool) -> tuple[bytes, bytes]:
    def document(entries: list[Any]) -> bytes:
        return _output.snarkjs_json(entries if as_list else entries[0])

    return (
        b"".join(compressed for _, compressed in proofs)
        or document([proof.to_json() for proof, _ in proofs]),
        document([[str(value) for value in proof.public] for proof, _ in proofs]),
    )


def read(proof: str, public: str) -> list[tuple[str, Proof]]:
    """Each proof with its public values, and a name for the two."""
    pairs = [(proof, public)]
    if os.path.isdir(proof):
        pairs = []
        for path in _listed(proof, (_PROOF, _COMPRESSED)):
            stem = os.path.basename(path).rsplit(".", 2)[0]
            pairs.append((path, os.path.join(public, stem + _PUBLIC)))
        if not pairs:
            cause = f"it is a folder with no file named NAME{_PROOF} or NAME{_COMPRESSED}"
            raise BadInputError(proof, cause, "check the order of the arguments")
    found = []
    for proof_file, public_file in pairs:
        proofs = Proof.load_all(proof_file, public_file)
        for index, each in enumerate(proofs):
            which = f"proof {index} of " if len(proofs) > 1 else ""
            found.append((f"{which}{proof_file}, with {public_file}", each))
    return found
