"""Says what to do about the errors whose own words do not. A guess is checked before it is made."""

from __future__ import annotations

import os
import re
import subprocess

from buildkit.compile import command as commands
from buildkit.compile.diagnostics.model import Diagnostic, short_path
from buildkit.compile.diagnostics.sources import DEVICE, HOST, guarded_declaration
from buildkit.compile.events import StepEvent

_RDC = "-rdc=true (in CMake, set the target's CUDA_SEPARABLE_COMPILATION)"
_UNDEFINED = re.compile(r'identifier "(\w+)" is undefined$|has no member "(\w+)"')
_HOST_CALL = re.compile(r'calling a (constexpr )?__host__ function ?\("(.*?)"\) from a __')
_UNRESOLVED = re.compile(r"Unresolved extern function '(.*)'")
_UNLINKED = re.compile(r"Undefined reference to '(.*?)' in ")
_NO_SYMBOL = re.compile(r"undefined (?:reference to [`']|symbol: )(\w+)(\(.*\))?'?$")


def explain(diagnostic: Diagnostic, event: StepEvent) -> str:
    message = diagnostic.message
    if found := _UNDEFINED.search(message):
        return _hidden_name(found[1] or found[2], diagnostic, event)
    if found := _HOST_CALL.search(message):
        name = found[2].partition("(")[0]
        other = ", or pass --expt-relaxed-constexpr" if found[1] else ""
        return f"{name} is compiled for the host only: declare it `__host__ __device__`{other}"
    if found := _UNRESOLVED.search(message):
        return (
            f"{demangled([found[1]])[0]} is not defined in this unit. To call device code in "
            f"another unit, compile both with {_RDC}; or define it in a header"
        )
    if found := _UNLINKED.search(message):
        return (
            f"no unit in the device link defines {demangled([found[1]])[0]}. Link the one that "
            f"does, and compile it too with {_RDC}"
        )
    if "requires separate compilation mode" in message or diagnostic.code == "20044":
        return f"this needs {_RDC}"
    if found := _NO_SYMBOL.search(message):
        if found[1].startswith("__cudaRegisterLinkedBinary"):
            return (
                "a unit was compiled with -rdc=true but never device-linked: link with nvcc, or "
                "set the target's CUDA_RESOLVE_DEVICE_SYMBOLS"
            )
        return _other_linkage(found[1], bool(found[2]), event)
    return ""


def _tool_output(*argv: str) -> str:
    try:
        done = subprocess.run(argv, capture_output=True, stdin=subprocess.DEVNULL)
    except (OSError, ValueError):
        return ""
    return os.fsdecode(done.stdout)


def demangled(names: list[str]) -> list[str]:
    """The names as they are, where there is no c++filt."""
    lines = _tool_output("c++filt", "--", *names).splitlines() if names else []
    return lines if len(lines) == len(names) else names


def _hidden_name(name: str, diagnostic: Diagnostic, event: StepEvent) -> str:
    command = commands.parse(event.command, event.cwd) if event.command else None
    source = command.sources[0] if command and command.sources else diagnostic.file
    words = command.arguments if command else []
    folders = [word[2:] or words[at + 1] for at, word in enumerate(words[:-1]) if word[:2] == "-I"]
    found = guarded_declaration(name, source, [os.path.join(event.cwd, each) for each in folders])
    if found is None:
        return ""
    guard, path, line = found
    if guard.side and event.failed_pass.startswith(guard.side):
        return ""  # The pass that failed does see it.
    blind = {HOST: "the device pass", DEVICE: "the host pass"}.get(guard.side, "this pass")
    return (
        f"{name} ({short_path(path)}:{line}) is hidden from {blind} by {guard.text} at "
        f"{short_path(guard.file)}:{guard.line}. Every pass reads the whole file: declare it "
        "outside the guard, or guard its uses too"
    )


def _other_linkage(name: str, wanted_as_cpp: bool, event: StepEvent) -> str:
    command = commands.parse(event.command, event.cwd) if event.command else None
    inputs = [*command.inputs, *_named_libraries(command)] if command else []
    listing = _tool_output("nm", "-A", "-g", "--defined-only", "--", *inputs) if inputs else ""
    symbol = name if wanted_as_cpp else rf"_Z{len(name)}{name}\w*"
    found = re.search(rf"^(.*):\w+ [TW] {symbol}$", listing, re.MULTILINE)
    if found is None:
        return ""
    holder = os.path.basename(found[1])
    if wanted_as_cpp:
        return (
            f"{holder} defines {name} as a C function, but the caller declares it as C++: "
            'put `extern "C"` on its declaration'
        )
    return (
        f"{holder} defines {name} as a C++ function, but the caller wants a C one: "
        'put `extern "C"` on its definition'
    )


def _named_libraries(command: commands.Command) -> list[str]:
    folders, names = (
        [word[2:] for word in command.arguments if word[:2] == option] for option in ("-L", "-l")
    )
    places = (f"{folder}/lib{name}" for folder in folders for name in names)
    paths = (command.absolute(place + suffix) for place in places for suffix in (".a", ".so"))
    return list(filter(os.path.isfile, paths))
