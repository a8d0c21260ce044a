"""What a build has learnt of the cluster: whether it serves, and what a trip to it costs."""

from __future__ import annotations

import time

from buildkit.base.documents import Document

_MOST_SETBACKS = 8  # In a row.
_ASSUMED_TRIP = 0.15  # Seconds.
_PREPARATION = 0.2  # What a pass costs this machine even when it runs elsewhere.


class Health:
    """`earlier` is what `hand_on` left, for the launchers of one build."""

    def __init__(self, earlier: Document) -> None:
        self.lost: bool = earlier.get("lost", False)
        self.is_behind: bool = earlier.get("behind", False)  # It lost the last race.
        self.last_answer = 0.0
        self.warning = ""  # The first trouble. There is never a second warning.
        self._trip: float | None = earlier.get("trip")
        self._setbacks = self._inherited = earlier.get("setbacks", 0)

    @property
    def break_even(self) -> float:
        """The seconds that a pass must take to be worth sending."""
        return _PREPARATION + 2 * (_ASSUMED_TRIP if self._trip is None else self._trip)

    def answered(self, trip: float | None) -> None:
        self.last_answer, self.is_behind = time.monotonic(), False
        if trip is not None:
            # The least, since the others also hold the first upload or our own busy cores.
            self._trip = max(0.0, min(trip, trip if self._trip is None else self._trip))

    def served(self) -> None:
        self._setbacks = self._inherited = 0

    def note(self, trouble: str) -> None:
        self.warning = self.warning or f"warning: the executor {trouble}"

    def setback(self, trouble: str) -> None:
        self.note(f"{trouble}; some passes ran here instead")
        self._setbacks += 1
        self.lost |= self._setbacks >= _MOST_SETBACKS

    def give_up(self, trouble: str) -> None:
        self.note(f"{trouble}; building without it")
        self.lost = True

    def hand_on(self, state: Document) -> None:
        before = 0 if self.last_answer and not self._inherited else state.get("setbacks", 0)
        state["setbacks"] = before + self._setbacks - self._inherited
        state["lost"] = state.get("lost") or self.lost or state["setbacks"] >= _MOST_SETBACKS
        if self.last_answer or self.is_behind:
            state["behind"], state["trip"] = self.is_behind, self._trip
