"""soak.py [SECONDS]: seven servers on loopback, under clients of every kind, with a reload each second.

No well-behaved request may fail, and once the load ends every descriptor must be given back.
A run of two minutes or more also requires that memory has stopped growing.
"""

import contextlib
import os
import random
import re
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import clients
from clients import Site
from harness import MIB, Server
from processes import children_of, wait_until
from web import Authority

# What the allocator may keep of a peak that comes late by chance.
SLACK = 2 * MIB


def start_servers(stack, folder):
    """Gives the servers by name, and (server's name, site, visit) for each client."""
    log = stack.enter_context((folder / "log").open("w"))
    servers = {}

    def start(name, *flags):
        servers[name] = stack.enter_context(Server(name, *flags, stderr=log))
        return servers[name].port

    for name, data in clients.FILES.items():
        (folder / name).write_bytes(data)
    authority = Authority(folder)
    pem, key = authority.issue("site")
    echo = start("echo_server")
    secure = start("http_server", "--root", folder, "--cert", pem, "--key", key)
    raw = {"echo_server": Site(echo),
           "tcp_proxy": Site(start("tcp_proxy", "--upstream", f"127.0.0.1:{echo}"))}
    web = {"http_server": Site(secure, authority.pem, has_files=True),
           "cluster_server": Site(start("cluster_server", "--workers", 2)),
           "reverse_proxy": Site(start("reverse_proxy", "--upstream", f"https://localhost:{secure}",
                                       "--cacert", authority.pem), has_files=True)}
    second = {"http2_server": Site(start("http2_server", "--root", folder), has_files=True, has_http2=True)}
    live = {"websocket_echo": Site(start("websocket_echo"), has_websocket=True)}
    kinds = [(raw, [clients.echo, clients.misbehave]),
             (live, [clients.converse, clients.misbehave]),
             (second, [clients.multiplex, clients.browse, clients.misbehave]),
             (web, [clients.browse, clients.browse_slowly, clients.misbehave])]
    return servers, [(name, site, visit) for sites, visits in kinds
                     for name, site in sites.items() for visit in visits]


class Load:
    """A thread for each client, visiting again and again."""

    def __init__(self, visitors):
        self.counts, self.failures, self.ending = Counter(), [], threading.Event()
        self.threads = [threading.Thread(target=self.keep_visiting, args=[seed, *visitor], daemon=True)
                        for seed, visitor in enumerate(visitors)]
        for thread in self.threads:
            thread.start()

    def keep_visiting(self, seed, name, site, visit):
        dice, count = random.Random(seed), 0
        while count == 0 or not self.ending.is_set():
            try:
                count += visit(site, dice)
            except Exception as failure:  # of any kind: it is reported at the end
                self.failures.append(f"{visit.__name__} on {name}: {failure!r}"[:300])
                return
        self.counts[name, visit is clients.misbehave, visit] = count

    def end(self):
        self.ending.set()
        for thread in self.threads:
            thread.join()

    def total(self, name, misbehaving):
        return sum(count for key, count in self.counts.items() if key[:2] == (name, misbehaving))


def watch(servers, seconds, log):
    """Reloads the cluster each second. Gives each server's (memory, descriptors) at those times."""
    samples = {name: [] for name in servers}
    end, reloads = time.monotonic() + seconds, 0
    while reloads < 4 or time.monotonic() < end:
        servers["cluster_server"].process.send_signal(signal.SIGHUP)
        reloads += 1
        wait_until(lambda: log.read_text().count("reloaded") == reloads)
        time.sleep(min(1, seconds / 8))
        for name, server in servers.items():
            samples[name].append((server.memory("RssAnon"), server.descriptors()))
    return samples


def quarter_peaks(samples, figure):
    size = len(samples) / 4
    return [max(sample[figure] for sample in samples[round(size * n):round(size * (n + 1))])
            for n in range(4)]


def soak(seconds, folder, stack):
    servers, visitors = start_servers(stack, folder)
    at_first = {name: server.descriptors() for name, server in servers.items()}
    load = Load(visitors)
    samples = watch(servers, seconds, folder / "log")
    load.end()
    problems = load.failures
    # The proxy keeps idle connections for some seconds, and the cluster has old workers to reap.
    with contextlib.suppress(AssertionError):
        wait_until(lambda: all(server.descriptors() <= at_first[name] for name, server in servers.items()))
    if len(children_of(servers["cluster_server"].process.pid)) != 2:
        problems.append("cluster_server is not back to two workers")
    # A worker that crashes is replaced, so only the log tells.
    if re.search(r"Sanitizer|runtime error|rondo: worker \d", (folder / "log").read_text()):
        problems.append("a process ended abnormally")
    lines = [f"{os.environ.get('RONDO_BACKEND')}, {seconds:g} s, {len(samples['echo_server'])} reloads",
             "| server | good requests | bad visits | peak MiB by quarter | peak descriptors by quarter "
             "| descriptors before, after |", "| --- " * 6 + "|"]
    for name, server in servers.items():
        memory, descriptors = (quarter_peaks(samples[name], figure) for figure in (0, 1))
        lines.append(f"| {name} | {load.total(name, False):,} | {load.total(name, True):,} | "
                     f"{', '.join(f'{each / MIB:.1f}' for each in memory)} | "
                     f"{', '.join(map(str, descriptors))} | {at_first[name]}, {server.descriptors()} |")
        if seconds >= 120 and memory[3] > max(memory[:2]) + SLACK:
            problems.append(f"{name}'s memory is still growing")
        if server.descriptors() > at_first[name]:
            problems.append(f"{name} has kept descriptors")
    print("\n".join(lines), flush=True)
    return problems


with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as running:
    found = ["the soak did not finish"]
    try:
        found = soak(float(sys.argv[1]) if len(sys.argv) > 1 else 2, Path(scratch), running)
    finally:
        if found:
            print(Path(scratch, "log").read_text()[-20_000:], file=sys.stderr)
sys.exit("\n".join(found) or None)
