"""Start this as `python -IS /absolute/path/launcher.py COMPILER ARGUMENT...`.

That form works with no installation, and a project's own folders cannot shadow our modules.
"""

import os
import sys

if __name__ == "__main__":
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [*(entry for entry in sys.path if entry != here), os.path.dirname(here)]
    from buildkit.compile.launcher import main

    sys.exit(main())
