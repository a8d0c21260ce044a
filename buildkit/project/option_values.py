"""Reads architectures, defines and sizes as people write them."""

from buildkit.base.errors import UsageError

ARCH_SETS = ("all", "all-major")  # CMake takes each only by itself.


def parse_archs(text: str) -> list[str]:
    """Reads "sm_80, 9.0;100a" and the like. A -real or -virtual suffix means what CMake says."""
    if text.strip().lower() in ARCH_SETS:
        return [text.strip().lower()]
    archs = []
    for word in text.lower().replace(",", " ").replace(";", " ").split():
        body, dash, form = word.removesuffix("+ptx").partition("-")
        body = body.removeprefix("compute_").removeprefix("sm_").removeprefix("sm").replace(".", "")
        number = body[:-1] if body.endswith(("a", "f")) else body
        if word == "native":
            archs.append(word)
        elif (
            word.isascii()
            and number.isdecimal()
            and len(number) in (2, 3)
            and form in ("", "real", "virtual")
        ):
            archs.append(body + dash + form if form else body)
        else:
            raise UsageError(
                f"{word} is not a GPU architecture",
                "an architecture is a compute capability",
                "write it as 90, 9.0 or sm_90, or use native, all or all-major",
            )
    return sorted(set(archs), key=lambda arch: (len(arch.partition("-")[0].rstrip("af")), arch))


def parse_defines(pairs: list[str]) -> dict[str, str]:
    defines = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not name or not equals:
            raise UsageError(f"-D {pair} is not a define", "it has no value", "write -D NAME=VALUE")
        defines[name] = value
    return defines


def parse_size(text: str, setting: str) -> int:
    """Reads "512M", "1.5 GiB" or a number of bytes."""
    body = text.strip().upper().removesuffix("B").removesuffix("I")
    power = "KMGT".find(body[-1:]) + 1 if body else 0
    number = (body[:-1] if power else body).strip()
    if not number.replace(".", "", 1).isdecimal() or len(number) > 30:
        raise UsageError(f"{setting} is not a size", f"it is {text!r}", "write it as 500M or 20G")
    return int(float(number) * (1 << 10 * power))
