"""The `buildkit` command. A plain build or run starts from here, before click is imported."""

from __future__ import annotations

import gc
import sys

from buildkit.base.errors import exit_status


def _run() -> int:
    if sys.argv[1:2] == ["build"]:
        from buildkit.cli._known_build import answer

        if answer(sys.argv[2:]):
            return 0
    if sys.argv[1:3] == ["run", "--"] and sys.argv[3:]:
        from buildkit.cli import _running

        return _running.run(sys.argv[3:])
    from buildkit.cli._group import run

    return run(sys.argv[1:])


def main() -> int:
    # Large tables of facts hold no cycles, and searching them for some would take longer than
    # using them. Freezing skips the last search, at exit.
    gc.set_threshold(100_000)
    status = exit_status(_run)
    gc.freeze()
    return status


if __name__ == "__main__":
    sys.exit(main())
