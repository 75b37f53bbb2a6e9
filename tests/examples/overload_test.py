"""The example servers under many clients at once, or in surroundings that fail."""

import os
import re
import selectors
import signal
import socket
import subprocess
import tempfile
import time
import unittest
import urllib.error
import urllib.request
from pathlib import Path

from harness import MIB, SANITIZED, Server
from processes import wait_until

OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def request(target, method="GET", length=0):
    return f"{method} {target} HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n\r\n".encode()


def read_through(client, ending):
    received = b""
    while not received.endswith(ending):
        part = client.recv(MIB)
        assert part, f"the connection ended after {received[:200]!r}"
        received += part
    return received


def get(server, target, **fields):
    url = f"http://127.0.0.1:{server.port}{target}"
    try:
        with OPENER.open(urllib.request.Request(url, headers=fields), timeout=60) as answer:
            return answer.status, answer.headers
    except urllib.error.HTTPError as answer:
        with answer:
            return answer.code, answer.headers


class Case(unittest.TestCase):
    def clients(self, server, count):
        return [self.enterContext(server.connect()) for _ in range(count)]


class HttpServer(Case):
    def test_a_response_is_not_held_behind_the_next_request_of_its_turn(self):
        with Server("http_server") as server, selectors.DefaultSelector() as waiting:
            clients = self.clients(server, 3)
            for client in clients:
                client.sendall(request("/"))
                read_through(client, b"World!")
            server.process.send_signal(signal.SIGSTOP)
            for client in clients:
                client.sendall(request("/busy?ms=700"))
                waiting.register(client, selectors.EVENT_READ)
            server.process.send_signal(signal.SIGCONT)
            for _ in clients:
                (answered, _), = waiting.select(60)
                waiting.unregister(answered.fileobj)

    def test_a_sigterm_resets_none_of_the_clients_that_wait_behind_a_busy_loop(self):
        server = Server("http_server")
        self.addCleanup(server.kill)
        self.clients(server, 1)[0].sendall(request("/busy?ms=5") * 400)
        clients = self.clients(server, 300)
        for client in clients:
            client.sendall(request("/"))
        server.process.terminate()
        for client in clients:
            self.assertIn(b"200 OK", read_through(client, b"World!"))

    def test_unfinished_bodies_stay_within_the_budget(self):
        with Server("http_server") as server:
            clients, body = self.clients(server, 40), bytes(15 * MIB)
            for client in clients:
                client.sendall(request("/echo", "POST", len(body) + 1) + body)
            self.assertIn(b" 503 ", read_through(clients[-1], b"memory\n"))
            self.assertEqual(get(server, "/")[0], 200)
            if not SANITIZED:
                self.assertLess(server.memory(), 320 * MIB)
                for client in clients:
                    client.close()
                wait_until(lambda: server.memory("VmRSS") < server.memory() / 4, 20)

    @unittest.skipIf(SANITIZED, "a sanitizer holds on to freed memory")
    def test_memory_goes_back_once_many_clients_have_left(self):
        with Server("http_server") as server:
            clients, body = self.clients(server, 3000), bytes(60_000)
            for client in clients:
                client.sendall(request("/echo", "POST", len(body) + 1) + body)
            wait_until(lambda: server.memory() > 100 * MIB, 20)
            for client in clients:
                client.sendall(b"!")
            for client in clients:
                read_through(client, b"!")
                client.close()
            self.assertGreater(server.memory(), 100 * MIB)
            wait_until(lambda: server.memory("VmRSS") < server.memory() / 4, 20)

    def test_it_outlives_the_reader_of_its_log_and_does_not_wait_for_one(self):
        for reader_leaves in (True, False):
            server = Server("http_server", "--stall-ms", 1, stderr=subprocess.PIPE)
            self.addCleanup(server.kill)
            if reader_leaves:
                server.process.stderr.close()
                server.process.stderr = None
            clients = self.clients(server, 200)
            for _ in range(5):
                server.process.send_signal(signal.SIGUSR1)
                self.assertEqual(get(server, "/busy?ms=10")[0], 200)
            for client in clients:
                client.close()
            server.process.terminate()
            self.assertEqual(server.process.wait(20), 0)

    def test_changed_content_never_validates(self):
        root = Path(self.enterContext(tempfile.TemporaryDirectory()))

        def release(text, modified):
            (root / "next").write_text(text)
            if modified:
                os.utime(root / "next", (modified, modified))
            (root / "next").rename(root / "index.html")

        with Server("http_server", "--root", root) as server:
            for first, second in [(1, 1), (None, None), (1_600_000_000, 1_500_000_000)]:
                release("old", first)
                _, known = get(server, "/files/")
                self.assertEqual(get(server, "/files/", **{"If-None-Match": known["ETag"]})[0], 304)
                release("new", second)
                for name, value in [("If-None-Match", known["ETag"]),
                                    ("If-Modified-Since", known["Last-Modified"])]:
                    self.assertEqual(get(server, "/files/", **{name: value})[0], 200)


class ReverseProxy(Case):
    def setUp(self):
        self.upstream = self.enterContext(socket.create_server(("127.0.0.1", 0), backlog=4096))
        self.upstream.settimeout(60)
        url = f"http://127.0.0.1:{self.upstream.getsockname()[1]}"
        self.proxy = self.enterContext(Server("reverse_proxy", "--upstream", url))

    def accept_requests(self, count):
        peers = [self.enterContext(self.upstream.accept()[0]) for _ in range(count)]
        for peer in peers:
            peer.settimeout(60)
            read_through(peer, b"\r\n\r\n")
        return peers

    def test_it_drops_the_upstream_requests_of_clients_that_hang_up(self):
        clients = self.clients(self.proxy, 1100)
        for client in clients:
            client.sendall(request("/slow"))
        peers = self.accept_requests(len(clients))
        for peer in peers[::2]:
            peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n")
        time.sleep(0.3)
        for client in clients:
            client.close()
        for peer in peers:
            self.assertEqual(peer.recv(1), b"")

    def test_it_keeps_an_upstream_connection_for_each_client(self):
        clients, peers = self.clients(self.proxy, 300 if SANITIZED else 1000), []
        for _ in range(2):
            for client in clients:
                client.sendall(request("/"))
            for peer in peers:
                read_through(peer, b"\r\n\r\n")
            peers = peers or self.accept_requests(len(clients))
            for peer in peers:
                peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
            for client in clients:
                self.assertTrue(re.match(rb"HTTP/1.1 200", read_through(client, b"ok")))


if __name__ == "__main__":
    unittest.main()
