"""The name under which a Python project is installed."""

from __future__ import annotations

import re
from contextlib import suppress

from buildkit.project.foreign_files import text_of


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def project_name(root: str) -> str:
    import tomllib  # `buildkit run` loads this module at every start.

    with suppress(ValueError, LookupError, TypeError):
        return normalised(tomllib.loads(text_of(f"{root}/pyproject.toml"))["project"]["name"])
    found = re.search(r"""\bname\s*=\s*["']([\w.-]+)""", text_of(f"{root}/setup.py"))
    return normalised(found[1]) if found else ""
