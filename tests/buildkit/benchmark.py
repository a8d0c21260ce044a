"""Times buildkit beside Ninja and compiler caches, taking turns so that load hits all alike.

    python tests/buildkit/benchmark.py                    # all of these
    python tests/buildkit/benchmark.py --units 200 --units 2000
    python tests/buildkit/benchmark.py --configure 2000   # CMake's edits, clones, store growth
    python tests/buildkit/benchmark.py --history          # verdicts after 10 and 1,000 builds
    python tests/buildkit/benchmark.py --heavy            # a printf in a kernel-heavy unit
    python tests/buildkit/benchmark.py --cold-only csrc   # any CMake project, from nothing

It needs nvcc. The rows with caches need ccache and sccache on PATH, and take in kache if it is
there too. It works in a temporary folder.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import buildkit
from buildkit.project.toolchain import Toolchain, packaged_program
from buildkit.store.projects import Project
from buildkit.store.store import Store

CMAKE, NINJA = (packaged_program(name, os.environ) for name in ("cmake", "ninja"))
HEAD = "cmake_minimum_required(VERSION 3.20)\nproject(bench CXX CUDA)\n"
HEAVY = """#include <cstdio>
template <int N> __global__ void multiply(const float* a, const float* b, float* c) {
  float x[N * N], y[N * N];
  int base = (blockIdx.x * blockDim.x + threadIdx.x) * N * N;
#pragma unroll
  for (int i = 0; i < N * N; ++i) x[i] = a[base + i], y[i] = b[base + i];
#pragma unroll
  for (int i = 0; i < N * N; ++i) {
    float sum = 0;
#pragma unroll
    for (int k = 0; k < N; ++k) sum += x[i / N * N + k] * y[k * N + i % N];
    c[base + i] = sum;
  }
}
template <int N> void launch(float* p) {
  multiply<N><<<1, 1>>>(p, p, p);
  if constexpr (N > 1) launch<N - 1>(p);
}
int main(int argc, char**) {
  // timing
  if (argc > 1) launch<16>(nullptr);
}
"""


def tiny_project(units, cuda_units):
    """One function per unit. Every unit includes common.h, and a tenth include branch.h."""
    files = {"include/common.h": "#include <cstdint>\n", "include/branch.h": "#define BRANCH 0\n"}
    sources = []
    for index in range(1, units):
        text = '#include "common.h"\n'
        text += '#include "branch.h"\n' if index % 10 == 0 else "#define BRANCH 0\n"
        text += f"std::uint64_t unit{index}() {{ return {index} + BRANCH; }}\n"
        if index <= cuda_units:
            text += f"__global__ void kernel{index}(int* p) {{ *p = 1000; }}\n"
        sources.append(f"src/unit{index}.{'cu' if index <= cuda_units else 'cpp'}")
        files[sources[-1]] = text
    files["main.cpp"] = "int main() {}\n"
    files["CMakeLists.txt"] = (
        f"{HEAD}add_executable(app main.cpp {' '.join(sources)})\n"
        "target_include_directories(app PRIVATE include)\n"
    )
    return files


def timed(command, cwd, environment, status=0):
    """Seconds, peak MiB and standard output."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=cwd, env=environment, stdout=out, stderr=err)
        _, waited, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(waited)
        seconds = time.perf_counter() - start
        out.seek(0), err.seek(0)
        if process.returncode != status:
            sys.exit(f"{command} failed:\n{out.read().decode()}{err.read().decode()}")
        return seconds, usage.ru_maxrss / 1024, out.read()


class Tool:
    """One way of building, with its own copy of the project and its own cache."""

    def __init__(self, name, folder, files, jobs, source=None):
        self.name, self.home, self.jobs = name, folder / name, str(jobs)
        self.root = self.home / "project"
        self.source = source or "."
        self.tree = self.root / (".buildkit" if name == "buildkit" else "build")
        self.env = os.environ | {
            "CUDACXX": Toolchain(os.environ).nvcc,
            "BUILDKIT_STORE": str(self.home / "cache"),
            "CCACHE_DIR": str(self.home / "cache"),
            "SCCACHE_DIR": str(self.home / "cache"),
            "KACHE_CACHE_DIR": str(self.home / "cache"),
            "SCCACHE_SERVER_UDS": str(self.home / "socket"),
        }
        self.env["LIBRARY_PATH"] = str(Path(self.env["CUDACXX"]).parents[1] / "lib")  # For a wheel.
        self.env["PYTHONPATH"] = str(Path(buildkit.__file__).parents[1])
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
        self.peak, self.compiled = 0, []
        self.write(files | {"buildkit.toml": f"source = {json.dumps(self.source)}\n"})
        if name == "sccache":
            timed(["sccache", "--start-server"], self.root, self.env)

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def ask(self, *arguments, status=0):
        script = Path(sys.executable).with_name("buildkit")
        program = [script] if script.exists() else [sys.executable, "-m", "buildkit"]
        return timed([*program, *arguments], self.root, self.env, status)

    def build(self):
        if self.name == "buildkit":
            seconds, self.peak, output = self.ask("build", "--arch=80", "-j", self.jobs, "--json")
            self.compiled = json.loads(output)["compiled"]
            return seconds
        seconds = 0
        if not self.tree.exists():
            command = [CMAKE, "-GNinja", "-S", self.source, "-B", self.tree]
            command += [f"-DCMAKE_MAKE_PROGRAM={NINJA}", "-DCMAKE_BUILD_TYPE=Release"]
            command += ["-DCMAKE_CUDA_ARCHITECTURES=80"]
            if self.name != "ninja":
                command += [f"-DCMAKE_{x}_COMPILER_LAUNCHER={self.name}" for x in ("CXX", "CUDA")]
            seconds = timed(command, self.root, self.env)[0]
        return seconds + timed([NINJA, "-j", self.jobs], self.tree, self.env)[0]

    def close(self):
        if self.name == "sccache":
            timed(["sccache", "--stop-server"], self.root, self.env)


class Seconds(dict):
    """Wall seconds by tool. `cpu` has processor seconds, which a busy machine distorts far less."""

    cpu: dict


def take_turns(tools, rounds, prepare=lambda tool, turn: None):
    """The medians for each tool."""
    wall, cpu = ({tool.name: [] for tool in tools} for _ in range(2))
    for turn in range(rounds):
        for tool in tools if turn % 2 else reversed(tools):
            prepare(tool, turn)
            before = processor_seconds()
            wall[tool.name].append(tool.build())
            cpu[tool.name].append(processor_seconds() - before)
    seconds = Seconds({name: statistics.median(each) for name, each in wall.items()})
    # sccache compiles in its server, which is no child of ours.
    seconds.cpu = {name: statistics.median(each) for name, each in cpu.items() if name != "sccache"}
    return seconds


def processor_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def show(case, seconds, verdict):
    for label, times in ((case, seconds), ("  processor", seconds.cpu)):
        print(f"{label:<14}" + "  ".join(f"{name} {value:.3f}" for name, value in times.items()))
    print(f"{'':<14}{verdict}; load {os.getloadavg()[0]:.1f}", flush=True)


def ratio(seconds, peer, required):
    return f"{seconds['buildkit'] / seconds[peer]:.3f} of {peer} (required: {required})"


def cold(tools, required):
    seconds = take_turns(tools, 1)
    show("cold", seconds, ratio(seconds, "ccache", required))


def tiny_cases(tools, files, rounds):
    ours = tools[0]
    cold(tools, 1.3)

    ours.build()
    python = []
    seconds = take_turns(
        tools,
        5 * rounds,
        lambda *_: python.append(timed([sys.executable, "-c", "pass"], ours.root, ours.env)[0]),
    )
    seconds["python"] = statistics.median(python)
    show("no change", seconds, f"{ratio(seconds, 'python', '4 at 200')}, {ours.peak:.0f} MiB")

    def switch(tool, turn):
        tool.write({"include/branch.h": f"#define BRANCH {(turn + 1) % 2}\n"})

    cached = [tool for tool in tools if tool.name != "ninja"]  # Ninja alone would compile again.
    take_turns(cached, 2, switch)
    seconds = take_turns(cached, 2 * rounds, switch)
    show("branch back", seconds, ratio(seconds, "ccache", 0.33))

    def edit(tool, turn):
        tool.write({"src/unit1.cu": files["src/unit1.cu"].replace("1000", str(1001 + turn))})

    take_turns(tools, 1, lambda tool, _: edit(tool, -2))  # Makes our work tree current.
    seconds = take_turns(tools, 2 * rounds, edit)
    over = seconds["buildkit"] - seconds["ninja"]
    show("one .cu", seconds, f"{over:+.2f} s over ninja (required: 0.4), compiled {ours.compiled}")

    seconds = take_turns(cached, 1, lambda tool, _: shutil.rmtree(tool.tree, True))
    show("tree deleted", seconds, ratio(seconds, "ccache", 0.1))


def configure_cases(tools, files, rounds):
    ours, listing = tools[0], files["CMakeLists.txt"]
    first = take_turns(tools, 1)

    def append(text):
        return lambda tool, turn: tool.write({"CMakeLists.txt": listing + text.format(turn)})

    python = [timed([sys.executable, "-c", "pass"], ours.root, ours.env)[0] for _ in range(15)]
    seconds = take_turns([ours], 15)
    seconds["python"] = statistics.median(python)
    show("no change", seconds, ratio(seconds, "python", 4))
    seconds = take_turns(tools, 2 * rounds, append("# Comment {}\n"))
    show("comment", seconds, ratio(seconds, "ninja", 1.5))
    seconds = take_turns(tools, rounds, append("set(UNUSED {})\n"))
    show("a variable", seconds, ratio(seconds, "ninja", "none"))

    def stats():
        return json.loads(ours.ask("stats", "--json", "--zero")[2])

    before = stats()["size"]
    ours.write({"src/unit10.cpp": files["src/unit10.cpp"].replace("return ", "return 1 + ")})
    ours.build()
    made = ("app", "CMakeFiles/app.dir/src/unit10.cpp.o")
    outputs = sum((ours.tree / "release" / name).stat().st_size for name in made)
    over = (stats()["size"] - before - outputs) / 1e6
    print(f"store growth  {outputs / 1e6:.2f} MB of outputs {over:+.2f} MB (required: +0.5)")

    ours.root = shutil.copytree(ours.root, ours.home / "clone", ignore=lambda *_: [".buildkit"])
    seconds = take_turns([ours], 1)
    seconds["cold"], seconds.cpu["cold"] = first["buildkit"], first.cpu["buildkit"]
    show("second clone", seconds, f"{stats()['probe_misses']} probes ran (required: 0)")


def age(tool, builds):
    """Adds records like the last, each with another text for one source, without building."""
    project = Project(str(tool.root), Store(tool.env["BUILDKIT_STORE"]))
    last, request = project.last_record(), project.request(project.last_options())
    units = sorted(fact for fact in last.sources if fact.endswith(".cpp"))
    for turn in range(builds):
        sources = {**last.sources, units[turn % len(units)]: os.urandom(32).hex()}
        made = [{**last.manifests[0], "fingerprint": os.urandom(32).hex()}]
        older = project.add_record(request, last.document | {"sources": sources, "artifacts": made})
        os.utime(older.path, (turn, turn))


def history_cases(tools, rounds):
    (ours,) = tools
    for turn in range(10):
        ours.write({"main.cpp": f"int main() {{ return {turn}; }}\n"})
        ours.build()

    def measure(*command, status):
        costs = []
        for _ in range(2 * rounds + 1):
            before = processor_seconds()
            peak = ours.ask(*command, status=status)[1]
            costs.append((processor_seconds() - before, peak))
        return [statistics.median(each) for each in zip(*costs, strict=True)]

    found = {}
    for builds in (0, 990):
        age(ours, builds)
        ours.write({"main.cpp": "int main() { return 9; }\n"})
        found.setdefault("no change", []).append(measure("build", "--arch=80", status=0))
        ours.write({"main.cpp": "int main() { return -1; }\n"})
        found.setdefault("stale path", []).append(measure("path", "app", status=1))
        found.setdefault("stale doctor", []).append(measure("doctor", status=1))
    for case, (young, old) in found.items():
        said = [f"{seconds:.3f} s, {peak:.1f} MiB" for seconds, peak in (young, old)]
        ratios = " and ".join(f"{b / a:.2f}" for a, b in zip(young, old, strict=True))
        print(f"{case:<14}10 builds: {said[0]}; 1,000: {said[1]}; {ratios} (required: 1.5)")


def heavy_case(tools, rounds):
    def add_printf(tool, turn):
        lines = "\n".join(f'  printf("step {i}: %d\\n", argc);' for i in range(turn + 1))
        tool.write({"heavy.cu": HEAVY.replace("  // timing", lines)})

    take_turns(tools, 1)
    seconds = take_turns(tools, 1, add_printf)
    show("first printf", seconds, ratio(seconds, "sccache", "1, goal 0.5"))
    seconds = take_turns(tools, rounds, lambda tool, turn: add_printf(tool, turn + 1))
    show("next printf", seconds, ratio(seconds, "sccache", "1, goal 0.5"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--units", type=int, action="append", default=[])
    parser.add_argument("--cuda-units", type=int, default=8, help="how many of them are .cu files")
    parser.add_argument("--configure", type=int, action="append", default=[], metavar="UNITS")
    parser.add_argument("--history", action="store_true")
    parser.add_argument("--heavy", action="store_true")
    parser.add_argument("--cold-only", metavar="FOLDER", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("-j", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    with_caches = options.units or options.heavy or options.cold_only
    if not (with_caches or options.configure or options.history):
        with_caches = options.heavy = options.history = True
        options.units = options.configure = [200, 2000]
        options.cold_only = Path(__file__).parents[2] / "csrc"
    caches = [name for name in ("ccache", "sccache", "kache") if shutil.which(name)]
    if with_caches and not {"ccache", "sccache"} <= set(caches):
        sys.exit("install ccache and sccache first")
    for name in caches if with_caches else ():
        print(timed([name, "--version"], ".", os.environ)[2].decode().splitlines()[0])

    def run(title, files, cases, names=("buildkit", "ninja", *caches), source=None):
        print(f"\n{title}, -j {options.j}, median seconds", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            tools = [Tool(name, Path(folder), files, options.j, source) for name in names]
            try:
                cases(tools)
            finally:
                for tool in tools:
                    tool.close()

    for units in options.units:
        files = tiny_project(units, options.cuda_units)
        title = f"{units} tiny units, {options.cuda_units} of them CUDA"
        run(title, files, partial(tiny_cases, files=files, rounds=options.rounds))
    for units in options.configure:
        files = tiny_project(units, options.cuda_units)
        cases = partial(configure_cases, files=files, rounds=options.rounds)
        run(f"{units} tiny units, beside CMake and Ninja", files, cases, ("buildkit", "ninja"))
    if options.history:
        cases = partial(history_cases, rounds=options.rounds)
        run("300 tiny units, processor time", tiny_project(300, 0), cases, ("buildkit",))
    if options.heavy:
        files = {"heavy.cu": HEAVY, "CMakeLists.txt": HEAD + "add_executable(app heavy.cu)\n"}
        names = ("buildkit", "sccache")
        run("16 unrolled kernels", files, lambda tools: heavy_case(tools, options.rounds), names)
    if options.cold_only:
        source = str(options.cold_only.resolve())
        run(source, {}, lambda tools: cold(tools, 1.05), ("buildkit", "ccache"), source)


if __name__ == "__main__":
    main()
