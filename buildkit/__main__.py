"""The `buildkit` command. A build with nothing to do is answered here, before click is imported."""

from __future__ import annotations

import sys

from buildkit.errors import exit_status


def _run() -> int:
    if sys.argv[1:2] == ["build"]:
        from buildkit.cli._known_build import answer

        if answer(sys.argv[2:]):
            return 0
    from buildkit.cli._group import run

    return run(sys.argv[1:])


def main() -> int:
    return exit_status(_run)


if __name__ == "__main__":
    sys.exit(main())
