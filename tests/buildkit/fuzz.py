"""Fuzz targets for the readers of other people's files. Each may refuse, and may do nothing else.

The suite gives each a short seeded pass. For a campaign, install atheris and run

    python -m tests.buildkit.fuzz TARGET CORPUS_FOLDER -max_total_time=120
"""

import gzip
import os
import shutil
import sys
import tempfile
from contextlib import nullcontext, suppress

IS_CAMPAIGN = __name__ == "__main__"
if IS_CAMPAIGN:
    import atheris

with atheris.instrument_imports(include=["buildkit"]) if IS_CAMPAIGN else nullcontext():
    from buildkit.base import documents
    from buildkit.base.digests import Digests
    from buildkit.binary import kernels, notes, same_code
    from buildkit.binary.contents import Binary
    from buildkit.binary.elf import FormatError
    from buildkit.binary.symbols import Symbols
    from buildkit.compile import depfiles
    from buildkit.compile.shared import _vetted
    from buildkit.doctor.places.wheel import add_wheel
    from buildkit.doctor.survey import Survey
    from buildkit.freshness import system_files
    from buildkit.freshness.stamps import unit_reasons
    from buildkit.observe.facts import Snapshot
    from buildkit.project.layout import Layout
    from buildkit.store.remote import export_file
    from buildkit.store.remote.seals import Keys, Refused
    from buildkit.store.store import Store
    from buildkit.tools.plans import Plan


def _put(folder, name, data):
    documents.write_bytes(path := f"{folder}/{name}", data)
    return path


def _now(folder):
    return Snapshot(Layout(folder), Digests())


def binary(data, folder):
    """ELF, ar, notes, fatbins, symbols and kernels."""
    with suppress(FormatError, OSError):
        found = Binary(_put(folder, "binary", data))
        _ = found.fingerprint, found.units, found.needed, found.archs
        for each in found.objects:
            kernels.kernels(each)
            table = Symbols(each)
            _ = table.source_names, [table.definition(s) for s in table.strong.values()]
            same_code.compare(table, [table])


def stamp(data, folder):
    """A note's JSON, and its comparison with a tree."""
    try:
        found = notes.Stamp(documents.decode(data))
    except ValueError:
        return
    unit_reasons(found, now := _now(folder))
    system_files.by_stamp(now, found)


def export(data, folder):
    store = Store(f"{folder}/store")
    with suppress(Refused):
        export_file.read(store, Keys({}), _put(folder, "export", data))
        shutil.rmtree(store.path("artifacts"))


def parcel(data, folder):
    """A parcel's JSON, a newline and its files, sealed rightly so as to get past the digests."""
    body, _, files = data.partition(b"\n")
    seal = documents.digest_bytes(body).encode() + b" - - " + body
    export(b"buildkit-export 1\n%s\n%s" % (seal, gzip.compress(files, 1)), folder)


def result(data, folder):
    """A step's result, as the shared cache gives it."""
    with suppress(Refused):
        line = documents.digest_bytes(data).encode() + b" - - " + data
        _vetted(Keys({}).unseal(line, "unit", "key")[0], "a.o", "a.d")


def wheel(data, folder):
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        add_wheel(Survey(scratch), _put(folder, "demo.whl", data), folder)


def rules(data, folder):
    """As a dependency file, a makefile and a Ninja file."""
    depfiles.prerequisites(os.fsdecode(data))
    for name in ("Makefile", "build.ninja"):
        home = os.path.dirname(_put(f"{folder}/in-{name}", name, data))
        _ = Plan(home).rules


TARGETS = {each.__name__: each for each in (binary, stamp, export, parcel, result, wheel, rules)}

if IS_CAMPAIGN:
    target = TARGETS[sys.argv.pop(1)]
    with tempfile.TemporaryDirectory() as work:
        atheris.Setup(sys.argv, lambda data: target(data, work))
        atheris.Fuzz()
