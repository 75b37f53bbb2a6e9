"""The ways of measuring one contender once. Each gives a Sample."""

import contextlib
import os
import re
import resource
import socket
import subprocess
import time
from dataclasses import dataclass, field, replace
from typing import Optional

CORES = sorted(os.sched_getaffinity(0))
SERVER_CORES, LOAD_CORES = CORES[:1], CORES[-1:]

_, _hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (_hard_limit, _hard_limit))


@dataclass
class Sample:
    cost: float  # CPU nanoseconds per operation, or bytes; less is better
    per_second: Optional[float] = None
    p99: Optional[float] = None


@dataclass
class Program:
    command: list
    environment: dict = field(default_factory=dict)
    port: Optional[int] = None  # for a server that does not say where it listens
    cores: list = field(default_factory=lambda: SERVER_CORES)

    def start(self, *args, **options):
        return subprocess.Popen([*map(str, self.command), *map(str, args)], text=True,
                                env={**os.environ, **self.environment}, stdout=subprocess.PIPE,
                                preexec_fn=lambda: os.sched_setaffinity(0, self.cores), **options)

    def output(self, *args, **options):
        process = self.start(*args, **options)
        printed = process.communicate()[0]
        if process.returncode != 0:
            raise RuntimeError(f"{self.command[0]} failed with status {process.returncode}")
        return printed


def connect(port):
    return socket.create_connection(("127.0.0.1", port), timeout=30)


@contextlib.contextmanager
def serving(program):
    """Gives the server's pid and port."""
    process = program.start()
    try:
        if program.port is None:
            yield process.pid, int(process.stdout.readline().rsplit(":")[-1])
            return
        for _ in range(500):
            with contextlib.suppress(ConnectionRefusedError), connect(program.port):
                break
            time.sleep(0.01)
        yield process.pid, program.port
    finally:
        process.kill()
        process.communicate()


def cpu_nanoseconds(pid):
    return time.clock_gettime_ns(~pid << 3 | 2)  # what clock_getcpuclockid gives on Linux


def resident_bytes(pid):
    with open(f"/proc/{pid}/smaps_rollup", encoding="ascii") as totals:
        return int(re.search(r"Anonymous:\s*(\d+)", totals.read())[1]) * 1024


def micro(program, workload, folder):
    everywhere = Program(program.command, program.environment, cores=CORES)
    return Sample(float(everywhere.output(workload, cwd=folder).split()[0]))


def echo(program, load, connections, size, *flags):
    client = Program([load], cores=LOAD_CORES)
    with serving(program) as (pid, port):
        if str(program.command[-1]).endswith(".js"):  # its compiler needs a warm-up
            client.output(port, pid, connections, size, 0.4, *flags)
        printed = client.output(port, pid, connections, size, 0.4, *flags)
    return Sample(*map(float, printed.split()))


def with_upstream(program, sample, upstream):
    with serving(upstream):
        return sample(program)


def client(program, url):
    return Sample(float(Program(program.command, {**program.environment, "BENCH_URL": url})
                        .output("client").split()[0]))


def redis(program, count=400_000):
    load = Program(["redis-benchmark", "-t", "set,get", "-P", 16, "-r", 10_000, "-n", count, "-q"],
                   cores=LOAD_CORES)
    with serving(program) as (pid, port):
        before = cpu_nanoseconds(pid)
        printed = load.output("-p", port, stderr=subprocess.DEVNULL)
        spent = cpu_nanoseconds(pid) - before
    return Sample(spent / (2 * count), min(map(float, re.findall(r"([\d.]+) requests per", printed))))


def http(program, url, script, depth, headers=(), connections=64):
    wrk = Program(["wrk", "-t1", f"-c{connections}", "-d1s", "-s", script,
                   *(f"-H{each}" for each in headers)], cores=LOAD_CORES)
    with serving(program) as (pid, port):
        if str(program.command[-1]).endswith(".js"):  # its compiler needs a warm-up
            wrk.output(url.format(port), "--", depth)
        before = cpu_nanoseconds(pid)
        printed = wrk.output(url.format(port), "--", depth)
        spent = cpu_nanoseconds(pid) - before
    requests, microseconds, p99, errors = map(float, printed.splitlines()[-1].split())
    if errors:
        raise RuntimeError(f"{program.command[0]} failed {errors:.0f} requests")
    # wrk's percentiles make no sense for pipelined requests.
    return Sample(spent / requests, requests / microseconds * 1e6, p99 * 1e3 if depth == 1 else None)


def http2(program, count=100_000):
    load = Program(["h2load", "-c", 16, "-m", 32, "-n", count], cores=LOAD_CORES)
    with serving(program) as (pid, port):
        before = cpu_nanoseconds(pid)
        printed = load.output(f"http://127.0.0.1:{port}/")
        spent = cpu_nanoseconds(pid) - before
    if f" {count} 2xx" not in printed:
        raise RuntimeError(f"{program.command[0]} failed some requests")
    return Sample(spent / count, float(re.search(r"([\d.]+) req/s", printed)[1]))


def idle_memory(program, request, count=10_000):
    """What a server's own memory grows by, per connection that has had one answer."""

    def answered():
        client = stack.enter_context(connect(port))
        client.sendall(request)
        if not client.recv(4096):
            raise RuntimeError(f"{program.command[0]} did not answer")

    with serving(program) as (pid, port), contextlib.ExitStack() as stack:
        # The first few hundred touch buffers that a server has however many connections there are.
        for _ in range(500):
            answered()
        before = resident_bytes(pid)
        for _ in range(count):
            answered()
        return Sample((resident_bytes(pid) - before) / count)


def instructions(program, path, folder, connections=50):
    """User-space instructions per request. The difference of two runs leaves out the start and end."""
    request = (f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:8080\r\nUser-Agent: bench/1.0\r\n"
               "Accept: */*\r\n\r\n").encode()
    profile = folder / "callgrind.out"
    callgrind = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={profile}"]

    def total(rounds):
        process = Program([*callgrind, *program.command], program.environment).start()
        try:
            port = int(process.stdout.readline().rsplit(":")[-1])
            with contextlib.ExitStack() as stack:
                clients = [stack.enter_context(connect(port)) for _ in range(connections)]
                for _ in range(rounds):
                    for client in clients:
                        client.sendall(request)
                    if not all(client.recv(4096).startswith(b"HTTP/1.1 200") for client in clients):
                        raise RuntimeError(f"{program.command[0]} did not answer")
        finally:
            process.terminate()
            process.communicate()
        return int(re.search(r"^summary: (\d+)", profile.read_text(), flags=re.M)[1])

    return Sample((total(420) - total(20)) / 400 / connections)


def added_instructions(program, folder):
    """What the program's last argument adds to a hello."""
    plain = Program(program.command[:-1], program.environment)
    return Sample(instructions(program, "/", folder).cost - instructions(plain, "/", folder).cost)


def upload(program, figure, mebibytes=1024):
    """Of one large multipart upload: the server's CPU "time", or its peak "memory"."""
    start = b'--bench-boundary-0123456789\r\nContent-Disposition: form-data; name="f"\r\n\r\n'
    end = b"\r\n--bench-boundary-0123456789--\r\n"
    block = os.urandom(1 << 20)

    with serving(program) as (pid, port), connect(port) as client:
        before = cpu_nanoseconds(pid)
        client.sendall(b"POST /upload HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n"
                       b"Content-Type: multipart/form-data; boundary=bench-boundary-0123456789"
                       b"\r\n\r\n%s" % (len(start) + (mebibytes << 20) + len(end), start))
        for _ in range(mebibytes):
            client.sendall(block)
        client.sendall(end)
        if not client.recv(4096).endswith(b"\r\n%d" % (mebibytes << 20)):
            raise RuntimeError(f"{program.command[0]} lost part of the upload")
        if figure == "time":
            return Sample(cpu_nanoseconds(pid) - before)
        with open(f"/proc/{pid}/status", encoding="ascii") as status:
            return Sample(int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) * 1024)


def seeds(program, *flags):
    """Of the simulation's example: the CPU time for one seed."""
    started = time.monotonic()
    spent = process_time(replace(program, command=[*program.command, *flags]))
    count = flags[flags.index("--seeds") + 1]
    return Sample(spent.cost / count, count / (time.monotonic() - started))


def process_time(program):
    def spent():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    program.output()
    return Sample((spent() - before) * 1e9)
