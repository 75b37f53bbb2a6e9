import http.client
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
import unittest
from pathlib import Path

from harness import Server, example
from processes import children_of, is_running, wait_until


def get(port, path):
    """On a connection of its own."""
    client = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        client.request("GET", path, headers={"Connection": "close"})
        response = client.getresponse()
        return response.status, response.read().decode()
    finally:
        client.close()


def hold_busy(server):
    """Sends one worker spinning. Gives the connection and that worker's pid."""
    client = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    client.request("GET", "/pid")
    pid = int(client.getresponse().read())
    ticks = lambda: int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11])
    before = ticks()
    client.request("GET", "/busy?ms=600000")
    wait_until(lambda: ticks() > before + 10)
    return client, pid


class Load:
    """wrk's keep-alive connections, and clients that connect for each request."""

    def __init__(self, port):
        self.wrk = subprocess.Popen(["wrk", "-t1", "-c16", "-d200s", "--timeout", "60s",
                                     f"http://127.0.0.1:{port}/"], stdout=subprocess.PIPE, text=True)
        self.outcomes = []
        self.threads = [threading.Thread(target=self.ask, args=[port]) for _ in range(2)]
        for thread in self.threads:
            thread.start()

    def ask(self, port):
        while self.wrk.poll() is None:
            try:
                self.outcomes.append(get(port, "/"))
            except (OSError, http.client.HTTPException) as failure:
                self.outcomes.append(failure)

    def finish(self):
        self.wrk.send_signal(signal.SIGINT)
        report = self.wrk.communicate()[0]
        for thread in self.threads:
            thread.join()
        return report


class ClusterServer(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(dir=os.environ["RONDO_EXAMPLES"])
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.program, self.log = self.folder / "cluster_server", self.folder / "log"
        os.link(example("cluster_server"), self.program)

    def start(self, *flags, **options):
        with self.log.open("w") as log:
            server = Server(self.program, "--workers", 2, *flags, stderr=log, **options)
        self.addCleanup(server.kill)
        return server

    def logged(self, text):
        return self.log.read_text().count(text)

    def install_broken_build(self):
        self.program.unlink()
        self.program.write_text("#!/bin/sh\nexit 3\n")
        self.program.chmod(0o755)

    def test_a_reload_with_no_program_on_disk_leaves_the_workers_serving(self):
        server = self.start()
        self.program.unlink()
        server.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.logged("the reload failed"))
        self.assertEqual(self.logged("cluster_server: No such file or directory"), 1)
        self.assertEqual(get(server.port, "/"), (200, "Hello, World!"))

    def test_a_stray_worker_variable_is_refused(self):
        ran = subprocess.run([self.program, "--port", "0"], capture_output=True, text=True, check=False,
                             env={**os.environ, "RONDO_CLUSTER_WORKER": "yes"}, timeout=60)
        self.assertEqual(ran.returncode, 1)
        self.assertIn("only a primary may set RONDO_CLUSTER_WORKER", ran.stderr)

    def test_reloads_and_failures_under_load_lose_no_other_request(self):
        server = self.start()
        load = Load(server.port)
        try:
            for count in range(1, 21):
                old = children_of(server.process.pid)
                server.process.send_signal(signal.SIGHUP)
                wait_until(lambda: self.logged("reloaded") == count)
                wait_until(lambda: not any(map(is_running, old)))
            self.install_broken_build()
            server.process.send_signal(signal.SIGHUP)
            wait_until(lambda: self.logged("the reload failed"))
            # The replacements must come from the build that works.
            for count in range(1, 21):
                self.assertEqual(get(server.port, "/fail")[0], 500)
                wait_until(lambda: self.logged("exited with code 1") == count)
        finally:
            report = load.finish()
        self.assertRegex(report, r"[1-9]\d+ requests in")
        self.assertNotRegex(report, "Socket errors|Non-2xx")
        self.assertEqual(set(load.outcomes), {(200, "Hello, World!")})
        self.assertEqual(self.logged("as /fail asked"), 20)
        self.assertEqual(self.logged("giving up") + self.logged("exiting with"), 0)

    def test_a_failed_worker_finishes_its_requests_and_exits_without_waiting_for_the_grace(self):
        server = self.start("--workers", 1, "--grace", 3600)
        (worker,) = children_of(server.process.pid)
        slow = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
        self.addCleanup(slow.close)
        slow.request("GET", "/sleep?ms=2000")
        wait_until(lambda: "wait_on_timer" in get(server.port, "/tasks")[1])
        self.assertEqual(get(server.port, "/fail")[0], 500)
        self.assertNotEqual(get(server.port, "/pid"), (200, str(worker)))
        self.assertEqual(slow.getresponse().read(), b"timer done")
        wait_until(lambda: not is_running(worker))

    def test_a_busy_worker_holds_up_no_new_connection_and_is_ended_at_the_grace_deadline(self):
        server = self.start("--grace", 1, "--stuck", 3600)
        client, busy = hold_busy(server)
        self.addCleanup(client.close)
        (idle,) = children_of(server.process.pid) - {busy}
        self.assertEqual({get(server.port, "/pid") for _ in range(50)}, {(200, str(idle))})
        began = time.monotonic()
        server.process.terminate()
        self.assertEqual(server.process.wait(60), 0)
        self.assertGreaterEqual(time.monotonic() - began, 1)
        self.assertFalse(is_running(busy))
        self.assertRegex(self.log.read_text(), "exiting with code 1 after 1500 ms.*spin_on_loop")

    def test_a_stuck_worker_is_killed_and_replaced(self):
        server = self.start("--workers", 1, "--stuck", 2)
        client, busy = hold_busy(server)
        self.addCleanup(client.close)
        self.assertNotEqual(get(server.port, "/pid"), (200, str(busy)))
        self.assertEqual(self.logged(f"(pid {busy}) has a loop that is stuck"), 1)

    def test_workers_leave_when_the_primary_is_killed_even_a_busy_one(self):
        server = self.start("--grace", 1)
        client, _ = hold_busy(server)
        self.addCleanup(client.close)
        workers = children_of(server.process.pid)
        server.process.kill()
        wait_until(lambda: not any(map(is_running, workers)))

    def test_a_second_signal_ends_the_drain(self):
        server = self.start("--grace", 3600, "--stuck", 3600)
        client, busy = hold_busy(server)
        self.addCleanup(client.close)
        server.process.terminate()
        wait_until(lambda: children_of(server.process.pid) == {busy})
        server.process.send_signal(signal.SIGINT)
        server.process.wait(60)
        self.assertFalse(is_running(busy))

    def test_metrics_are_prometheus_text(self):
        status, text = get(self.start().port, "/metrics")
        samples = [line for line in text.splitlines() if not line.startswith("#")]
        self.assertEqual((status, len(samples) > 15), (200, True))
        for line in samples:
            self.assertRegex(line, r'\Arondo_\w+(\{\w+="[^"]*"\})? [\d.e+-]+\Z')

    def test_systemd_passes_the_socket_and_hears_of_each_state(self):
        name = f"@rondo-test-{os.getpid()}"
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, \
                socket.create_server(("127.0.0.1", 0)) as passed:
            manager.bind(name.replace("@", "\0"))
            manager.settimeout(60)
            port = passed.getsockname()[1]
            with self.log.open("w") as log:
                primary = subprocess.Popen(
                    ["sh", "-c", 'LISTEN_PID=$$ exec "$0" --workers 2 3<&0 </dev/null', self.program],
                    stdin=passed, stdout=log, stderr=log,
                    env={**os.environ, "LISTEN_FDS": "1", "NOTIFY_SOCKET": name})
            self.addCleanup(primary.kill)
            self.assertEqual(manager.recv(100), b"READY=1")
            self.assertEqual(get(port, "/"), (200, "Hello, World!"))
            primary.send_signal(signal.SIGHUP)
            self.assertRegex(manager.recv(100), rb"\ARELOADING=1\nMONOTONIC_USEC=\d+\Z")
            self.assertEqual(manager.recv(100), b"READY=1")
            primary.terminate()
            self.assertEqual(manager.recv(100), b"STOPPING=1")
            self.assertEqual(primary.wait(60), 0)

    def test_as_pid_1_it_reaps_orphans_and_stops_on_a_signal(self):
        container = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc",
                     "--kill-child"]
        if not shutil.which("unshare") or subprocess.run([*container, "true"], check=False).returncode:
            self.skipTest("this system refuses a PID namespace")
        # The sleep becomes a child of PID 1 that the program never asked for.
        with subprocess.Popen([*container, "sh", "-c", 'sleep 3600 & exec "$0" --workers 1 --port 0',
                               self.program], stdout=subprocess.PIPE, text=True) as outer:
            try:
                port = int(re.search(r"\d+$", outer.stdout.readline())[0])
                (init,) = children_of(outer.pid)
                (stray,) = (pid for pid in children_of(init)
                            if Path(f"/proc/{pid}/comm").read_text() == "sleep\n")
                os.kill(stray, signal.SIGKILL)
                wait_until(lambda: stray not in children_of(init))
                self.assertEqual(get(port, "/")[0], 200)
                os.kill(init, signal.SIGTERM)
                self.assertEqual(outer.wait(60), 0)
            finally:
                outer.kill()


if __name__ == "__main__":
    unittest.main()
