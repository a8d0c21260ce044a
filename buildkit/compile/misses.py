"""Counts each step for `buildkit stats`, and says why the store had no result for it."""

from __future__ import annotations

import time
from itertools import islice

from buildkit.base import documents
from buildkit.compile.cache import Step, StepCache
from buildkit.compile.command import COMPILE
from buildkit.compile.events import HIT
from buildkit.store import tally, units

_MOST_COMPARED = 8
_MOST_REASONS = 5
_LONGEST_REASON = 300


class LastRun:
    """What a unit was last run with, in any folder. A result under another key is found by this."""

    def __init__(self, cache: StepCache, step: Step, spelled: list[str], given: dict[str, str]):
        self._cache, self._spelled, self._given = cache, spelled, given
        self._is_compile = step.event.kind == COMPILE
        unit = documents.digest_value([step.event.source, step.event.output])[:24]
        self._path = cache.store.path("ran", unit)
        self._last = documents.read_cache(self._path)
        self.peak: int = self._last.get("peak", 0)

    def replace(self, peak: int) -> None:
        compared = {"command": self._spelled, "given": self._given} if self._is_compile else {}
        documents.write_cache(self._path, {**compared, "peak": peak})

    def differences(self, key: str) -> list[str]:
        """From the nearest stored result. Call this before the step's own is stored."""
        if not self._is_compile:
            return []
        stored = islice(units.candidates(self._cache.store, key), _MOST_COMPARED)
        found = min((self._broken(entry) for _, entry in stored), key=len, default=None)
        return [text[:_LONGEST_REASON] for text in found or self._in_key()][:_MOST_REASONS]

    def _broken(self, entry: documents.Document) -> list[str]:
        now, system = self._cache.sources_now(), self._cache.store.get_table(entry["system"])
        reasons = list(now.reasons(entry["sources"]))
        if not self._cache.system_holds(entry["system"]):
            reasons += now.reasons(system or {})
        return list(dict.fromkeys(map(str, reasons))) or ["its stored files were lost or damaged"]

    def _in_key(self) -> list[str]:
        if "command" not in self._last:
            return ["it had not been compiled before"]
        before, given = self._last["command"], self._last["given"]
        found = [f"{name} changed" for name, now in self._given.items() if given.get(name) != now]
        gained = " ".join(word for word in self._spelled if word not in before)
        lost = " ".join(word for word in before if word not in self._spelled)
        found += [f"its command gained {gained}"] if gained else []
        found += [f"its command lost {lost}"] if lost else []
        if not found and before != self._spelled:
            return ["its command has its flags in another order"]
        return found or ["its last run was not stored, or has been collected"]


def count(cache: StepCache, step: Step, differences: list[str]) -> None:
    event = step.event
    prefix = "" if event.kind == COMPILE else "link_"
    if event.outcome == HIT:
        saved = max(step.seconds - (event.ended - event.started), 0)
        tally.count(cache.store, {f"{prefix}hits": 1, "seconds_saved": round(saved, 3)})
        return
    miss = {"time": time.time(), "root": cache.layout.root, "source": event.source}
    counts: dict[str, float] = {f"{prefix}misses": 1, "remote_passes": len(event.remote)}
    tally.count(cache.store, counts, {**miss, "differences": differences} if differences else None)
