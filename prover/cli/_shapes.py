"""The circuit shapes behind `prover setup` and `prover bench`."""

import re
from dataclasses import dataclass

import click

from prover import _abi, _curves
from prover._errors import BadInputError


@dataclass(frozen=True)
class Shape:
    """A family of synthetic circuits, one for each domain size."""

    format: str
    curve: _curves.Curve
    public_values: int
    fill: float  # The share of the domain that holds constraints.
    dense_share: float
    b_share: float

    def constraints(self, log_size: int) -> int:
        room = (1 << log_size) - self.public_values - 1  # Each input closes with a row of its own.
        if room < 1:
            cause = f"2^{log_size} rows cannot hold {self.public_values} public values"
            raise BadInputError("--size", cause, "give a larger size")
        return min(room, round(self.fill * (1 << log_size)))

    def circuit(self, constraints: int, dense_share: float | None) -> _abi.Synthetic:
        dense = self.dense_share if dense_share is None else dense_share
        return _abi.Synthetic(constraints, self.public_values, dense, max(dense, self.b_share))


SHAPES = {
    "dense": Shape("zkey", _curves.BN254, 1, 1.0, 1.0, 1.0),
    # One partition of a Filecoin 32 GiB sector's proof of replication, at 2^27.
    "porep": Shape("bellman", _curves.BLS12_381, 327, 130_278_541 / 2**27, 0.012, 0.2544),
}

shape_option = click.option(
    "--shape",
    type=click.Choice(list(SHAPES), case_sensitive=False),
    default="dense",
    show_default=True,
    help="dense: a zkey on BN254. porep: Filecoin's, a bellman key on BLS12-381.",
)
dense_share_option = click.option(
    "--dense-share",
    type=click.FloatRange(0, 1),
    help="The share of wires that are neither 0 nor 1, in place of the shape's.",
)


def log_size(text: str) -> int:
    match = re.fullmatch(r"(?:2\^|2\*\*)?(\d{1,2})", str(text).strip())
    if not match or not 1 <= int(match[1]) <= 32:
        raise ValueError(f"{text!r} is not a power of two from 1 to 32, as in 20 or 2^20")
    return int(match[1])
