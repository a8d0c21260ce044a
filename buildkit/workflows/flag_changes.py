"""Puts into words how two requests, or two commands, differ."""

from __future__ import annotations

import shlex
from collections import Counter

from buildkit.base.documents import Document


def request_changes(old: Document, new: Document) -> list[str]:
    def flat(request: Document) -> dict[str, str]:
        values = {name.replace("_", " "): request[name] for name in ("profile", "build_type")}
        values |= {"source": request["source"], "--arch": ",".join(request["archs"]) or None}
        values["command"] = request.get("command")
        values |= {f"-D {name}": value for name, value in request["defines"].items()}
        return {name: value for name, value in values.items() if value is not None}

    before, after = flat(old), flat(new)
    return [
        f"{name}: {before.get(name, '(not given)')} -> {after.get(name, '(not given)')}"
        for name in {**before, **after}
        if before.get(name) != after.get(name)
    ]


def flag_changes(old: str, new: str) -> tuple[list[str], list[str]]:
    """The words that a shell command lost and gained. Two empty lists may be a new order."""

    def words(command: str) -> Counter[str]:
        try:
            return Counter(shlex.split(command))
        except ValueError:
            return Counter(command.split())

    before, after = words(old), words(new)
    return list(before - after), list(after - before)


def describe_flags(old: str, new: str) -> str:
    lost, gained = flag_changes(old, new)
    parts = [f"{verb} {' '.join(w)}" for verb, w in (("loses", lost), ("gains", gained)) if w]
    return " and ".join(parts) or "has its flags in another order"
