"""Lets cicc start without waiting for cudafe++.

All that cicc takes from cudafe++ is a short module id, which seldom changes between two compiles of
a file. So cicc starts with the last one, and runs again in the rare case that it was wrong.
"""

from __future__ import annotations

import os

from buildkit.base import documents
from buildkit.compile.nvcc.passes import MODULE_ID, PassRunner
from buildkit.compile.nvcc.plan import CICC, FRONT_END, Pass
from buildkit.store import units


class ModuleIdGuess:
    def __init__(self, passes: PassRunner) -> None:
        self._store, self._cwd, plan = passes.store, passes.cwd, passes.plan
        self._maker = next((i for i, each in enumerate(plan.passes) if each.kind == FRONT_END), 0)
        maker = plan.passes[self._maker]
        self._name = maker.value(MODULE_ID) if "--gen_module_id_file" in maker.words else ""
        self._key = documents.digest_value(["module id", *map(passes.portable, maker.words)])
        known = next(units.candidates(self._store, self._key), None) if self._name else None
        self._guess = bytes.fromhex(known[1]["id"]) if known else None
        if self._guess:
            documents.write_bytes(passes.add_temporary(self._name + ".guess"), self._guess)

    def early_form(self, each: Pass) -> Pass | None:
        """`each` with the guess in place of the id, if it is a pass that can start early."""
        quoted = f'"{self._name}"'
        if not self._guess or each.kind != CICC or each.line.count(quoted) != 1:
            return None
        return Pass(
            each.kind,
            each.line.replace(quoted, f'"{self._name}.guess"'),
            [word + ".guess" if word == self._name else word for word in each.words],
            [index for index in each.after if index != self._maker],
        )

    def _actual(self) -> bytes | None:
        path = os.path.join(self._cwd, self._name)
        return documents.read_bytes(path) if os.path.isfile(path) else None

    def was_right(self) -> bool:
        return self._actual() == self._guess

    def remember(self) -> None:
        if (actual := self._actual()) and actual != self._guess:
            units.add(self._store, self._key, {"id": actual.hex(), "outputs": {}})
