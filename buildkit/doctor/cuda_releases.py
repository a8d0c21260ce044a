"""Which release of CUDA brought each version of PTX, and which driver goes with each release.

From the release history in NVIDIA's PTX manual, and the driver table in the toolkit's release
notes. Neither follows a rule, so nothing is guessed past the end.
"""

from __future__ import annotations

Version = tuple[int, int]

# CUDA 12.6 brought no new PTX, and 12.7 was a driver with no toolkit.
_FIRST_WITH_PTX: dict[Version, Version] = {
    **{(6, minor): (9, minor) for minor in range(3)},
    **{(6, minor + 3): (10, minor) for minor in range(3)},
    **{(7, minor): (11, minor) for minor in range(9)},
    **{(8, minor): (12, minor) for minor in range(6)},
    **{(8, minor): (12, minor + 1) for minor in (6, 7, 8)},
    **{(9, minor): (13, minor) for minor in range(6)},
}
_BRANCHES = {
    11: (450, 455, 460, 465, 470, 495, 510, 515, 520),
    12: (525, 530, 535, 545, 550, 555, 560, 565, 570, 575),
    13: (580, 590, 595, 610),
}


def first_with_ptx(ptx: Version) -> Version | None:
    """The oldest CUDA whose driver can compile that PTX; None if it is unknown."""
    return _FIRST_WITH_PTX[6, 0] if ptx < (6, 0) else _FIRST_WITH_PTX.get(ptx)


def driver_for(cuda: Version) -> int | None:
    """The oldest branch of the Linux driver that supports all of a release; None if unknown."""
    branches = _BRANCHES.get(cuda[0], ())
    return branches[cuda[1]] if cuda[1] < len(branches) else None
