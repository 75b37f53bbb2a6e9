"""Runs clang-tidy on all the code.

Most of its time goes into the headers that every file shares. So files are checked in batches: their
includes first, and then each in a namespace of its own.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.dont_write_bytecode = True
sys.path.append(str(ROOT / "tests" / "support"))
from unity import as_one_file

FLAGS = ["-std=c++20", f"-I{ROOT}/include", f"-I{ROOT}/tests", "-DPLUGIN=first",
         "-isystem", "/usr/include/postgresql"]
BATCH = 20
# These set macros before their includes, or define names outside their own namespace.
ALONE = {"bench/peers/asio_echo.cpp", "bench/peers/asio_micro.cpp", "bench/peers/h2o_hello.cpp",
         "tests/core/plugin.cpp", "tests/faults/injector.cpp", "tests/faults/kernel.cpp"}
# Catch2's main is not this project's code.
NOT_OURS = {"tests/support/main.cpp"}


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
