"""The products of the commands that `buildkit run` has observed, wherever they lie."""

from __future__ import annotations

import os

from buildkit.doctor.model import Build
from buildkit.doctor.places import folders
from buildkit.doctor.survey import Survey
from buildkit.observe import steps
from buildkit.project.layout import is_within


def add_products(survey: Survey, folder: str, root: str) -> None:
    """Those in `folder`; for the project's root, all."""
    journal = survey.journal(root)
    products = (path for command in journal.commands.values() for path in command["products"])
    for path in sorted(set(products) & journal.files.keys()):
        if not os.path.isfile(path) or not (folder == root or is_within(path, folder)):
            continue
        if journal.files[path]["kind"] == steps.DEVICE_CODE:
            survey.others.setdefault(path, Build(root, root))
        elif journal.files[path]["kind"] != steps.PACKAGE and path not in survey.items:
            item = survey.add(path, folders.build_around(os.path.dirname(path), root))
            if item:
                folders.read_link(survey, item)
