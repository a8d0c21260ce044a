"""The files of several proofs: two files that hold a list each, or folders with files for each."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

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


@dataclass(frozen=True)
class Destination:
    """Where the proofs of `witnesses` go."""

    proof: str
    public: str
    witnesses: Sequence[str]
    several: bool

    @property
    def _in_folders(self) -> bool:
        return self.several and _is_folder(self.proof)

    def _files_of(self, witness: str, suffix: str = _PROOF) -> tuple[str, str]:
        stem = os.path.splitext(os.path.basename(witness))[0]
        return os.path.join(self.proof, stem + suffix), os.path.join(self.public, stem + _PUBLIC)

    def prepare(self, other_inputs: Sequence[str | None]) -> None:
        """Refuses, before any work, what could not be written."""
        outputs = [self.proof, self.public]
        if self.several and any(map(_is_folder, outputs)):
            if not all(map(_is_folder, outputs)):
                cause = "one is a folder and the other is not"
                raise BadInputError(" and ".join(outputs), cause, "give two files, or two folders")
            for folder in outputs:
                os.makedirs(folder, exist_ok=True)
            outputs = [path for each in self.witnesses for path in self._files_of(each)]
        _output.check_destinations(outputs, [*self.witnesses, *other_inputs])

    def write(self, proofs: dict[int, Proof], compressed: dict[int, bytes]) -> None:
        """Each is under its witness's index. A bellman key's are written as `compressed`."""

        def contents(indices: list[int], as_list: bool) -> tuple[bytes, bytes]:
            points = [proofs[index].to_json() for index in indices]
            values = [[str(value) for value in proofs[index].public] for index in indices]
            return (
                b"".join(compressed[index] for index in indices)
                or _output.snarkjs_json(points if as_list else points[0]),
                _output.snarkjs_json(values if as_list else values[0]),
            )

        files: list[tuple[str, bytes]] = []
        if self._in_folders:
            for index in proofs:
                suffix = _COMPRESSED if compressed[index] else _PROOF
                names = self._files_of(self.witnesses[index], suffix)
                files += zip(names, contents([index], False), strict=True)
        elif proofs:
            files += zip((self.proof, self.public), contents([*proofs], self.several), strict=True)
        _output.write_files(*files)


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
