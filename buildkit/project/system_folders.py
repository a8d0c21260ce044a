"""Tells the files that were installed on the machine from those that people edit."""

from __future__ import annotations

import os
import sys

DISTRIBUTION = ("/usr/", "/lib", "/bin/", "/sbin/", "/etc/", "/nix/", "/snap/", "/var/lib/")
SYSTEM_FOLDERS = (*DISTRIBUTION, "/opt/", sys.base_prefix + "/")  # People do edit SDKs in /opt.
PACKAGE_FOLDERS = ("/site-packages/", "/dist-packages/")


def is_packaged(path: str) -> bool:
    """Whether it lies among a Python environment's packages."""
    whole = f"/{path}/"
    return PACKAGE_FOLDERS[0] in whole or PACKAGE_FOLDERS[1] in whole


def is_installed(path: str, root: str) -> bool:
    """Whether an absolute path is the machine's, as seen from the project at `root`."""
    if is_packaged(path.removeprefix(root)):
        return True
    prefix, is_program, _ = path.rpartition("/bin/")
    if is_program and prefix != root and os.path.exists(f"{prefix}/pyvenv.cfg"):
        return True
    is_outside = not f"{path}/".startswith(root.rstrip("/") + "/")
    return is_outside and f"{path}/".startswith((*SYSTEM_FOLDERS, os.path.expanduser("~/.")))
