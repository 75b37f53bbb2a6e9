"""Runs clang-tidy on all the code.

Most of its time goes into the headers that every file shares. So files are checked in batches: their
includes first, and then each in a namespace of its own.
"""

import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FLAGS = ["-std=c++20", f"-I{ROOT}/include", f"-I{ROOT}/tests", "-DPLUGIN=first"]
BATCH = 12
# These set macros before their includes, or define names outside their own namespace.
ALONE = {"bench/peers/asio_echo.cpp", "bench/peers/asio_micro.cpp", "bench/peers/h2o_hello.cpp",
         "tests/core/plugin.cpp", "tests/faults/injector.cpp", "tests/faults/kernel.cpp",
         "tests/faults/scenarios.cpp"}
# Catch2's main is not this project's code.
NOT_OURS = {"tests/support/main.cpp"}


def includes_of(source):
    for name in re.findall(r"^#include (\S+)", source.read_text(), flags=re.M):
        beside = source.parent / name.strip('"')
        yield f'"{beside}"' if name.startswith('"') and beside.exists() else name


def as_one_file(sources):
    lines = [f"#include {name}  // NOLINT" for source in sources for name in includes_of(source)]
    for number, source in enumerate(sources):
        lines += [f"namespace file_{number} {{", f'#include "{source}"  // NOLINT', "}"]
    return "\n".join(lines) + "\n"


def findings(source):
    ran = subprocess.run(["clang-tidy-19", "--quiet", f"--config-file={ROOT}/.clang-tidy", source,
                          "--", *FLAGS], capture_output=True, text=True, check=False)
    return ran.stdout + ran.stderr if ran.returncode else ""


def main():
    names = subprocess.check_output(["git", "ls-files", "*.cpp"], cwd=ROOT, text=True).split()
    shared = [ROOT / name for name in names if name not in ALONE | NOT_OURS]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(os.cpu_count()) as workers:
        batches = []
        for start in range(0, len(shared), BATCH):
            batches.append(Path(folder) / f"batch_{start}.cpp")
            batches[-1].write_text(as_one_file(shared[start:start + BATCH]))
        found = "".join(workers.map(findings, batches + [ROOT / name for name in ALONE]))
    sys.exit(found or None)


main()
