"""Symbols and symbol versions that nothing in the process would define, and the likely cause."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from buildkit.binary import elf
from buildkit.binary.dynamic import Dynamic, DynamicSymbol
from buildkit.binary.loader import Loaded
from buildkit.compile.diagnostics.explanations import demangled
from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import ERROR, NOTE, PROGRAM, WARNING, Finding
from buildkit.doctor.loads import Load, is_system
from buildkit.doctor.text import shown, some
from buildkit.tools import pip, torch

_OF_PYTHON = re.compile(r"_?Py[A-Z_]")
_NAME_STARTS = re.compile(r"_Z(?:T[ISV])?N?[KVRO]*")
_LENGTH = re.compile(r"\d{1,4}")
_OLD_STRING = re.compile(r"S[sb]|St4list")
_RUNTIMES = re.compile(r"lib(?:c|m|dl|rt|pthread|util|gcc_s|stdc\+\+|python[\d.t]+)\.so|ld-linux")
_MOST_LISTED = 40
_Cause = tuple[str, str]  # And the fix.


def rebuild_fix(load: Load) -> str:
    if load.python is None:
        return (
            "build it again against the libraries that it loads, or load the ones it was built with"
        )
    if load.is_strangers:
        return "install a build of its package that was made for the versions in this environment"
    return "build it again in this environment: buildkit run -- pip install --no-build-isolation ."


def name_parts(symbol: str) -> list[str]:
    """The scopes and name of a C++ symbol, as far as they are plain words."""
    start = _NAME_STARTS.match(symbol)
    if start is None:
        return [symbol]
    parts, at = [], start.end()
    while length := _LENGTH.match(symbol, at):
        at = length.end() + int(length[0])
        parts.append(symbol[length.end() : at])
        if "N" not in start[0]:
            break
    return parts


def _spelled(symbols: Iterable[DynamicSymbol]) -> list[str]:
    listed = list(symbols)
    mangled = [each.name for each in listed if each.name.startswith("_Z")][:_MOST_LISTED]
    plain = dict(zip(mangled, demangled(mangled), strict=True))
    return [plain.get(s.name, s.name) + f"@{s.version}" * bool(s.version) for s in listed]


def _namesakes(symbol: DynamicSymbol, file: Loaded) -> list[DynamicSymbol]:
    parts = name_parts(symbol.name)
    near = (name for name in file.dynamic.exports if parts and parts[-1] in name)
    is_plain = not symbol.name.startswith("_Z") or len(parts) == 1
    return [
        file.dynamic.exports[name][0]
        for name in near
        if name_parts(name) == parts and (is_plain or name.startswith("_Z"))
    ]


def _is_other_abi(one: str, other: str) -> bool:
    new, old = (one, other) if "cxx11" in one else (other, one)
    is_pair = "cxx11" in new and "cxx11" not in old
    return is_pair and (new.replace("B5cxx11", "") == old or bool(_OLD_STRING.search(old)))


def _described(load: Load, file: Loaded) -> str:
    owner = load.python.owner_of(file.path) if load.python else ""
    return shown(os.path.normpath(file.path)) + f" ({owner})" * bool(owner)


def _later_copy(load: Load, asker: Loaded, wanted: DynamicSymbol | str) -> _Cause | None:
    """Another file of a needed name has the symbol or version, and loses the search."""
    for name, winner in asker.needs.items():
        for later in load.process.search.candidates(name, asker):
            has = (
                wanted in later.dynamic.versions.values()
                if isinstance(wanted, str)
                else later.dynamic.mentions(wanted.name) and later.dynamic.provides(wanted)
            )
            if has and winner and later.real != winner.real:
                old, new = (shown(os.path.normpath(each.path)) for each in (winner, later))
                cause = (
                    f"{new} has it, but an older copy, {old}, comes first through {winner.route}"
                )
                return cause, f"remove or update {old}, or put {os.path.dirname(new) or '.'} first"
    return None


def _by_namesake(load: Load, symbol: DynamicSymbol) -> _Cause | None:
    for file in load.scope:
        if not (twins := _namesakes(symbol, file)):
            continue
        where = _described(load, file)
        if any(_is_other_abi(symbol.name, twin.name) for twin in twins):
            setting = f"-D_GLIBCXX_USE_CXX11_ABI={int('cxx11' not in symbol.name)}"
            cause = f"{where} has it for the other C++ string ABI"
            return cause, f"build it again with {setting}, as that library was"
        if twins[0].name.startswith("_Z") != symbol.name.startswith("_Z"):
            cause = f"{where} has it with {'C++' if twins[0].name[:2] == '_Z' else 'C'} linkage"
            return cause, 'declare it extern "C" on both sides, or on neither'
        has = _spelled(twins[:1])[0]
        if file is load.first:
            return f"it defines only {has}", "make the declaration agree with the definition"
        return f"{where} has {has}, so it was built against another {_of(load, file)}", rebuild_fix(
            load
        )
    return None


def _of(load: Load, file: Loaded) -> str:
    owner = load.python.owner_of(file.path) if load.python else ""
    return f"version of {owner.partition(' ')[0] or os.path.basename(file.path)}"


def _likeliest(asker: Loaded, symbol: DynamicSymbol) -> Loaded | None:
    """Of the libraries that it needs, the one with the most similar name in it."""

    def likeness(file: Loaded) -> int:
        near = (name for name in file.dynamic.exports if name[:4] == symbol.name[:4])
        shared = (os.path.commonprefix([name, symbol.name]) for name in near)  # noqa: RUF071
        return max(map(len, shared), default=0)

    offered = [each for each in asker.scope[1:] if not _RUNTIMES.match(os.path.basename(each.path))]
    best = max(offered, key=likeness, default=None)
    top = name_parts(symbol.name)[:1]
    if best is None or not symbol.name.startswith("_Z"):
        return best if best and (likeness(best) or not torch.is_needed_by(asker.needs)) else None
    return best if any(name_parts(name)[:1] == top for name in best.dynamic.exports) else None


def _cause(load: Load, asker: Loaded, symbol: DynamicSymbol) -> _Cause | None:
    if symbol.name.startswith("__cudaRegisterLinkedBinary"):
        cause = "it was compiled with -rdc=true and never device-linked"
        return cause, "add a device link: nvcc -dlink, or dlink=True in CUDAExtension"
    if load.python and _OF_PYTHON.match(symbol.name):
        return f"it was built for another Python than {load.python.version}", rebuild_fix(load)
    if found := _later_copy(load, asker, symbol) or _by_namesake(load, symbol):
        return found
    if file := _likeliest(asker, symbol):
        cause = f"{_described(load, file)} should have it, so it was likely built against another"
        return f"{cause} {_of(load, file)}", rebuild_fix(load)
    return None


def _version(load: Load, asker: Loaded, library: Loaded, versions: list[str]) -> Finding:
    def in_order(version: str) -> list[int]:
        return [int(each) for each in re.findall(r"\d{1,9}", version)]

    wanted, name = max(versions, key=in_order), os.path.basename(library.path).partition(".so")[0]
    family = [v for v in library.dynamic.versions.values() if v[:5] == wanted[:5]]
    ends = f", which ends at {max(family, key=in_order)}" if family else ""
    cause, fix = _later_copy(load, asker, wanted) or (
        f"it was built with a newer {'glibc' if wanted.startswith('GLIBC_') else name}",
        f"update {name} here, or build it on a system, and with a compiler, as old as this one",
    )
    message = f"{load.called(asker)} needs {wanted} of {_described(load, library)}{ends}: {cause}"
    users = _spelled(each for each in asker.dynamic.imports(True) if each.version in versions)
    return Finding("missing-version", ERROR, load.item.path, message, fix, users[:_MOST_LISTED])


class Symbols:
    """Checks one load after another, and remembers what they have in common."""

    def __init__(self, examination: Examination) -> None:
        self._survey = examination.survey
        self._unmet: dict[tuple[object, ...], list[DynamicSymbol]] = {}

    def check(self, load: Load) -> Iterator[Finding]:
        is_complete = all(None not in each.needs.values() for each in load.first.scope)
        if load.is_running and load.item.kind != PROGRAM:
            return
        for asker in load.first.scope:
            if is_system(asker) and asker is not load.first:
                continue
            lacking: dict[Loaded, list[str]] = {}
            for name, version in asker.dynamic.needed_versions:
                library = asker.needs.get(name)
                defined = library.dynamic.versions.values() if library else ()
                if library and defined and version not in defined:
                    lacking.setdefault(library, []).append(version)
            yield from (_version(load, asker, *pair) for pair in lacking.items())
            if is_complete and not lacking and all(each.dynamic.has_symbols for each in load.scope):
                yield from self._undefined(load, asker)

    def _unmet_by_own(self, asker: Loaded, lazy_too: bool) -> list[DynamicSymbol]:
        """Most of what a library imports comes from the libraries that it names."""
        own = [each.dynamic for each in asker.needs.values() if each]
        if (key := (asker.dynamic, lazy_too, *own)) not in self._unmet:
            wanted = asker.dynamic.imports(lazy_too)
            self._unmet[key] = [s for s in wanted if not any(each.provides(s) for each in own)]
        return self._unmet[key]

    def _undefined(self, load: Load, asker: Loaded) -> Iterator[Finding]:
        # Python binds everything at once. Elsewhere a stranger's unused call does no harm.
        is_ours = asker is load.first or asker.real in self._survey.items
        others = [each.dynamic for each in load.scope if each is not asker]
        missing = [
            symbol
            for symbol in self._unmet_by_own(asker, is_ours or load.python is not None)
            if not any(each.provides(symbol) for each in others)
            and (
                load.has_interpreter
                or load.item.kind == PROGRAM
                or not _OF_PYTHON.match(symbol.name)
            )
        ]
        if load.item.kind != PROGRAM:
            missing = [symbol for symbol in missing if not self._may_be_supplied(load, symbol)]
        if not missing:
            return
        found = self._not_linked(load, missing[0]) or _cause(load, asker, missing[0])
        is_host_known = load.item.kind == PROGRAM or load.python is not None
        severity = ERROR if is_host_known or missing[0].version else WARNING if found else NOTE
        cause, fix = found or (
            "no library that it loads has anything like it",
            "add the source or the library that defines it to the link",
        )
        names = _spelled(missing)
        message = f"{load.called(asker)} needs {some(names, 1)}, which nothing defines: {cause}"
        yield Finding(
            "undefined-symbol", severity, load.item.path, message, fix, names[:_MOST_LISTED]
        )

    def _holder(self, load: Load, symbol: DynamicSymbol) -> str | None:
        """A library of the Python environment that has the symbol."""
        loaded = {os.path.basename(each.path) for each in load.scope}
        for name, path in load.python.libraries.items() if load.python else ():
            if name not in loaded and _has(load.process.search.read(path), symbol):
                return path
        return None

    def _may_be_supplied(self, load: Load, symbol: DynamicSymbol) -> bool:
        """By the program that takes it as a plugin, or by a library loaded with RTLD_GLOBAL."""
        loaded = {each.real for each in load.scope} | {load.first.real}
        names = {each.dynamic.soname or os.path.basename(each.path) for each in load.scope}
        beside = any(
            _has(load.process.search.read(path), symbol)
            for path, item in self._survey.items.items()
            if item.is_linked and path not in loaded and (item.soname or item.name) not in names
        )
        if load.python is None:
            return beside
        holder = self._holder(load, symbol)
        folders = [os.path.dirname(load.item.path), load.python.package_of(load.item.path)]
        if holder and not torch.owns(symbol.name):
            folders.append(load.python.package_of(holder))
        return bool(holder or beside) and any(map(pip.may_share_symbols, filter(None, folders)))

    def _not_linked(self, load: Load, symbol: DynamicSymbol) -> _Cause | None:
        if holder := self._holder(load, symbol):
            return f"{shown(holder)} has it, but is not linked", f"link it with {shown(holder)}"
        return None


def _has(library: Dynamic | None, symbol: DynamicSymbol) -> bool:
    with suppress(elf.FormatError):
        return bool(library and library.mentions(symbol.name) and library.provides(symbol))
    return False
