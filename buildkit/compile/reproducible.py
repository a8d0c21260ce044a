"""The flags that make an object the same in every folder and on every run."""

from __future__ import annotations

import os
import re

from buildkit.base import documents
from buildkit.compile.command import COMPILE, NVCC, Command
from buildkit.compile.compilers import Compiler
from buildkit.project.layout import BUILD, PACKAGES, PYTHON, Layout

# These put the absolute folder into the object in a form that no flag mends and no search finds.
_EMBEDS_FOLDER = re.compile(
    r"(?:^|[\s,=])(?:-lineinfo|--generate-line-info|-G|--device-debug|--coverage|-gz|-gz=\w+"
    r"|-fprofile-\S+|-dlto|-lto|--dlink-time-opt)(?:$|[\s,])|\blto_\d"
)
_UNQUOTABLE = re.compile(r"""[,"'`$\\=\n]""")  # nvcc splits its options, then calls a shell.


def _mapped_folders(layout: Layout) -> dict[str, str]:
    """Each with what stands for it in the object. The last match wins."""
    named = [("", layout.root), (BUILD, layout.tree), *layout.aliases.items()]
    named += layout.spellings.items()
    mapped = {folder: _in_object(name) for name, folder in named if folder}
    return dict(sorted(mapped.items(), key=lambda pair: len(pair[0])))


def _in_object(name: str) -> str:
    if name.startswith(PACKAGES):
        return name.replace(PACKAGES, "site-packages")
    return "venv" if name == PYTHON else "."


def _keeps_temporaries(command: Command) -> bool:
    return any(re.fullmatch("--?(?:keep|save-temps)", word) for word in command.arguments)


def embeds_folder(command: Command, layout: Layout, all_flags: str) -> bool:
    unmapped = command.family == NVCC and any(map(_UNQUOTABLE.search, _mapped_folders(layout)))
    return unmapped or bool(_EMBEDS_FOLDER.search(all_flags))


def flags_for(
    command: Command, layout: Layout, compiler: Compiler, real_paths: bool = False
) -> list[str]:
    """They go before the command's own, so that a project can override them.

    With `real_paths`, `__FILE__` is left as it is.
    """
    names = [layout.name(path) for path in (*command.sources, command.output)]
    seed = documents.digest_value(names)[:16]
    kind = "debug" if real_paths else "file"
    maps = [f"-f{kind}-prefix-map={folder}={to}" for folder, to in _mapped_folders(layout).items()]
    if "-gsplit-dwarf" in " ".join(command.arguments):  # A debugger finds the .dwo by its folder.
        maps = [] if real_paths else [option.replace("-ffile", "-fmacro", 1) for option in maps]
    if command.family != NVCC:
        return [*maps, f"-frandom-seed={seed}"] if command.kind == COMPILE else maps
    flags = []
    for option in maps:
        if not _UNQUOTABLE.search(option.partition("=")[2].rpartition("=")[0]):
            flags += ["-Xcompiler", f'"{option}"']
    if len(command.sources) > 1:
        return flags
    if command.kind == COMPILE and not _keeps_temporaries(command):  # It would delete them.
        flags += ["--objdir-as-tempdir"]
    if compiler.takes_seed and not any("-frandom-seed" in word for word in command.arguments):
        flags += [f"--frandom-seed={seed}"]
    if compiler.takes_source_name and command.sources:
        # Only the names of internal symbols come from this, so it need not be a real path.
        option = "--orig_src_path_name=" + re.sub(r"[^\w./-]", "_", names[0], flags=re.ASCII)
        flags += ["-Xcicc", option, "-Xcudafe", option]
    return flags


def flags_for_temporaries(command: Command, scratch: str) -> list[str]:
    """When nvcc links it compiles stubs, whose names hold its process id unless it keeps them."""
    stems = {os.path.splitext(os.path.basename(path))[0] for path in command.sources}
    keeps = any(word.lstrip("-").startswith(("keep", "save-temps")) for word in command.arguments)
    if command.family != NVCC or command.kind == COMPILE or keeps or _UNQUOTABLE.search(scratch):
        return []
    if len(stems) < len(command.sources):
        return []  # Their kept files would overwrite one another.
    return ["--keep", "--keep-dir", scratch, "-Xcompiler", f'"-ffile-prefix-map={scratch}=."']
