"""How much slower one series of measurements is than another that was taken in step with it.

Each round gives one log ratio, which cancels what drifts slowly. A busy machine adds wild ones, so
with ten rounds or more a fifth is trimmed from each end (Tukey and McLaughlin's trimmed t).
"""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass

CONFIDENCE = 0.99  # A hunt makes many comparisons, and a false lead costs more than a rerun.
_T_FOR_FEW = {2: 9.925, 3: 5.841, 4: 4.604, 5: 4.032}


@dataclass(frozen=True)
class Ratio:
    ratio: float
    low: float
    high: float

    @property
    def is_noise(self) -> bool:
        return self.low <= 1 <= self.high


def _t_quantile(freedom: int) -> float:
    z = statistics.NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    terms = [(z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96]
    terms.append((3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return _T_FOR_FEW.get(freedom) or z + sum(t / freedom**n for n, t in enumerate(terms, 1))


def ratio(base: list[float], other: list[float]) -> Ratio:
    """Needs three rounds or more, of positive values."""
    logs = sorted(math.log(b / a) for a, b in zip(base, other, strict=True))
    count = len(logs)
    cut = count // 5 if count >= 10 else 0
    kept = logs[cut : count - cut]
    winsorised = [min(max(value, kept[0]), kept[-1]) for value in logs]
    squares = statistics.variance(winsorised) * (count - 1)
    margin = _t_quantile(len(kept) - 1) * math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    middle = statistics.fmean(kept)
    return Ratio(*(math.exp(middle + side * margin) for side in (0, -1, 1)))
