"""Times edits to a real PyTorch extension beside the plain command, and runs its kernel after each.

    python tests/buildkit/benchmark_extension.py

It needs torch, nvcc, Ninja, `build` and a GPU, and works in a temporary folder. The builds run side
by side, each in its own copy of docs/examples/torch, so it wants about 16 cores.
"""

import argparse
import importlib.metadata
import json
import operator
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
PYTHON, PIP = [sys.executable], [sys.executable, "-m", "pip"]
LOAD = "from torch.utils.cpp_extension import load; scale = load('scale', ['scale.cu'])"
COMMANDS = {
    "CUDAExtension": [*PYTHON, "setup.py", "build_ext", "--inplace"],
    "load": [*PYTHON, "-c", LOAD],
}
# Each with the factor that the kernel then applies.
EDITS = {
    "a constant": ("*= 2;", "*= 3;", 3),
    "a line more": ("*= 2;", "*= 2;\n  if (at < count) values[at] *= 4;", 8),
}
CHECK = """import importlib.util, sys, torch, buildkit
spec = importlib.util.spec_from_file_location("scale", sys.argv[1])
spec.loader.exec_module(scale := importlib.util.module_from_spec(spec))
given = torch.rand(1000, device=sys.argv[3]) + 1
if given.is_cuda:
    assert torch.equal(scale.scale(given), given * int(sys.argv[2])), "it is another kernel"
print(buildkit.assert_fresh(scale) if sys.argv[4] == "fresh" else "")
"""


class Copy:
    def __init__(self, options, folder, store):
        self.options, self.root, self.name = options, folder / "scale", folder.name
        shutil.copytree(options.project, self.root)
        self.environment = os.environ | {
            "PYTHONPATH": str(REPOSITORY),
            "BUILDKIT_STORE": str(store),
            "TORCH_EXTENSIONS_DIR": str(folder / "torch_extensions"),
            "UV_OFFLINE": "1",
            "UV_CACHE_DIR": str(folder.parent / "uv-cache"),
            "UV_FIND_LINKS": str(folder.parent / "index"),
            "PIP_NO_INDEX": "1",
            "PIP_NO_CACHE_DIR": "1",
            "PIP_FIND_LINKS": str(folder.parent / "index"),
        }

    def call(self, *command):
        done = subprocess.run(
            command, cwd=self.root, env=self.environment, capture_output=True, text=True
        )
        if done.returncode:
            print(f"{self.name} failed: {(done.stdout + done.stderr)[-3000:]}", flush=True)
        done.check_returncode()
        return done.stdout

    def build(self, step, command, factor, through_buildkit=True):
        """Checks what it made, and returns the seconds that the command took."""
        started = time.time()
        said = self.call(
            *[*PYTHON, "-m", "buildkit", "run", "--json", "--"] * through_buildkit, *command
        )
        seconds = time.time() - started
        result = json.loads(said) if through_buildkit else {"compiled": "all", "findings": []}
        findings = [each["message"] for each in result["findings"]]
        print(
            f"{self.name}, {step}: {seconds:.1f} s, compiled {result['compiled']}",
            *findings,
            flush=True,
        )
        modules = [
            path for path in self.root.parent.rglob("scale*.so") if "build" not in path.parts
        ]
        state = "fresh" if through_buildkit else "plain"
        device = self.options.device
        try:
            mark = self.call(*PYTHON, "-c", CHECK, modules[0], str(factor), device, state)
            print(f"{self.name}, {step}: checked on {device} {mark[:12].strip()}", flush=True)
        except subprocess.CalledProcessError:
            self.options.failures.append(f"{self.name}, {step}")
        return seconds

    def edit(self, old, new):
        path = self.root / "scale.cu"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))


def publish(index, name):
    """An installed package as a wheel, to be unpacked anew. It borrows what it needs from here."""
    installed = importlib.metadata.distribution(name)
    stem = f"{name}-{installed.version}"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {installed.version}\n"
    written = {
        f"{name}-borrows.pth": sysconfig.get_path("purelib"),
        f"{stem}.dist-info/METADATA": metadata,
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        f"{stem}.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(index / f"{stem}-py3-none-any.whl", "w", strict_timestamps=False) as wheel:
        for file in installed.files:
            if file.parts[0] != ".." and file.suffix != ".pyc" and str(file) not in written:
                wheel.write(file.locate(), file)
        for path, text in written.items():
            wheel.writestr(path, text)


def edited(copy, command, edit, through_buildkit=True):
    old, new, factor = EDITS[edit]
    cold = copy.build("cold", command, 2, through_buildkit)
    copy.edit(old, new)
    seconds = copy.build("edited", command, factor, through_buildkit)
    if through_buildkit:
        copy.edit(new, old)
        copy.build("undone", command, 2)
    return cold, seconds


def front_ends(top, options, pool):
    """All share a store. Once the first is compiling, the others can only wait for its result."""
    (index := top / "index").mkdir()
    first = Copy(options, top / "pip-without-isolation", store := top / "store")
    install = "install", "--no-deps", "--target", "../site"
    yield pool.submit(first.build, "first", [*PIP, *install, "--no-build-isolation", "."], 2)
    for name in ("setuptools", "torch"):
        publish(index, name)
    packer = Copy(options, top / "sdist", store)
    packer.call(*PYTHON, "-m", "build", "--sdist", "--no-isolation", "--skip-dependency-check")
    sdist = str(packer.root / "dist/scale-1.tar.gz")
    commands = {
        "pip, an sdist in isolation": [*PIP, *install, sdist],
        "pip, editable": [*PIP, *install, "--no-build-isolation", "-e", "."],
    }
    if shutil.which("uv"):
        commands["uv, in isolation"] = ["uv", "pip", *install, "-p", sys.executable, "."]
    while not any(first.root.glob("build/temp*/build.ninja")) and time.time() < options.latest:
        time.sleep(1)
    for name, command in commands.items():
        yield pool.submit(
            Copy(options, top / name.replace(",", "").replace(" ", "-"), store).build,
            "again",
            command,
            2,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--project", default=REPOSITORY / "docs/examples/torch")
    parser.add_argument("--device", default="cuda", help="with cpu, no kernel is run")
    options = parser.parse_args()
    options.latest, options.failures = time.time() + 600, []
    subprocess.run([*PYTHON, "-c", "import torch.utils.cpp_extension"], check=True)  # Warms it.
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(16) as pool:
        top, plain, ours = Path(folder), {}, {}
        for name, command in COMMANDS.items():
            copy = Copy(options, top / f"{name}-plain", top / "unused")
            plain[name] = pool.submit(edited, copy, command, "a constant", through_buildkit=False)
            for edit in EDITS:
                label = f"{name}-{edit}".replace(" ", "-")
                copy = Copy(options, top / label, top / f"{label}.store")
                ours[name, edit] = pool.submit(edited, copy, command, edit)
        others = list(front_ends(top, options, pool))
        for (name, edit), times in ours.items():
            cold, again = map(operator.truediv, times.result(), plain[name].result())
            print(
                f"{name}: cold {cold:.2f} of the plain time; {edit} in the kernel {again:.2f}",
                flush=True,
            )
        for each in others:
            each.result()
    sys.exit(f"wrong after: {options.failures}" if options.failures else 0)


if __name__ == "__main__":
    main()
