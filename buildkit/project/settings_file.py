"""Parses and checks `buildkit.toml`, or `[tool.buildkit]` in `pyproject.toml`."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable
from typing import Any

from buildkit.base import documents
from buildkit.base.errors import UsageError, suggestion
from buildkit.project.option_values import parse_archs

Table = dict[str, Any]


class _WrongValue(Exception):
    """Carries what the value should have been."""


def _text(value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise _WrongValue("a string" if not isinstance(value, str) else "a string with no NUL")
    return value


def _names(value: object) -> list[str]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise _WrongValue("a list of strings")
    return list(map(_text, names))


def _archs(value: object) -> list[str]:
    return parse_archs(" ".join(map(str, value if isinstance(value, list) else [value])))


def _cmake_value(value: object) -> str:
    if isinstance(value, list):
        return ";".join(map(_cmake_value, value))
    if isinstance(value, dict):
        raise _WrongValue("a table of strings, numbers, booleans or lists")
    return ("ON" if value else "OFF") if isinstance(value, bool) else _text(str(value))


def _table(value: object) -> Table:
    if not isinstance(value, dict):
        raise _WrongValue("a table")
    return value


def _defines(value: object) -> dict[str, str]:
    return {_text(name): _cmake_value(item) for name, item in _table(value).items()}


def _profiles(value: object) -> Table:
    if not all(re.fullmatch(r"\w[\w.+-]*", name) for name in _table(value)):
        raise _WrongValue("a table whose names are made of letters, digits, - and _")
    return {name: _table(profile) for name, profile in _table(value).items()}


_Readers = dict[str, Callable[[object], object]]
_SHARED: _Readers = {"targets": _names, "archs": _archs, "defines": _defines}
_PROJECT: _Readers = {
    **_SHARED,
    "source": _text,
    "profile": _text,
    "preset": _text,
    "profiles": _profiles,
}
_PROFILE: _Readers = {**_SHARED, "build-type": _text}


def _checked(table: Table, readers: _Readers, path: str, prefix: str = "") -> Table:
    checked = {}
    for key, value in table.items():
        subject = f"{path} has a bad setting, {prefix}{key}"
        if key not in readers:
            raise UsageError(subject, "there is no such setting", suggestion(key, list(readers)))
        try:
            checked[key] = readers[key](value)
        except _WrongValue as wanted:
            raise UsageError(subject, f"its value is {value!r}", f"make it {wanted}") from None
    return checked


def parse(path: str, data: bytes) -> Table:
    try:
        text = documents.saved_text(data, "surrogateescape")  # Other bytes reach CMake as saved.
        table = tomllib.loads(re.sub(r"\r+\n?", "\n", text))
        if path.endswith("pyproject.toml"):
            table = _table(_table(table.get("tool", {})).get("buildkit", {}))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML", str(error), "correct that line") from None
    except _WrongValue:
        raise UsageError(
            f"{path} has a bad setting", "tool.buildkit is not a table", "write [tool.buildkit]"
        ) from None
    settings = _checked(table, _PROJECT, path)
    for name, profile in settings.get("profiles", {}).items():
        settings["profiles"][name] = _checked(profile, _PROFILE, path, f"profiles.{name}.")
    return settings
