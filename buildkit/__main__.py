"""The `buildkit` command. A build with nothing to do is answered here, before click is imported."""

from __future__ import annotations

import sys

from buildkit.errors import BuildkitError, from_os_error, printable


def main() -> int:
    try:
        if sys.argv[1:2] == ["build"]:
            from buildkit.cli._known_build import answer

            if answer(sys.argv[2:]):
                return 0
        from buildkit.cli._group import run

        return run(sys.argv[1:])
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        sys.stdout = None  # Python would otherwise complain again when it flushes at exit.
        return 141
    except (BuildkitError, OSError) as raised:
        error = from_os_error(raised) if isinstance(raised, OSError) else raised
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return error.status


if __name__ == "__main__":
    sys.exit(main())
