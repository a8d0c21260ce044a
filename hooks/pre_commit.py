#!/usr/bin/env python3
"""The pre-commit hook. It runs from a plain checkout and needs only the standard library."""

import os
import sys

if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 (whatever python3 is on PATH starts this)
        sys.exit("error: the buildkit hook needs python3 on PATH to be 3.11 or later")
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
    from buildkit.workflows.hook.verdict import main

    sys.exit(main())
