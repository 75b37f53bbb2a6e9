"""The examples that use the client: http_get and reverse_proxy."""

import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from harness import MIB, SANITIZED, Server, read_to_end, run
from web import Authority, curl, nginx, node

DATA = os.urandom(MIB).hex()


def setUpModule():
    global FOLDER, CA, SITE, NGINX, NODE
    FOLDER = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    (FOLDER / "data").write_text(DATA)
    CA = Authority(FOLDER)
    SITE = CA.issue("site")
    ports = (unittest.enterModuleContext(server(FOLDER, *SITE)) for server in (nginx, node))
    NGINX, NODE = ((f"http://127.0.0.1:{plain}", f"https://localhost:{secure}") for plain, secure in ports)


def proxy_to(url, **options):
    return Server("reverse_proxy", "--upstream", url, "--cacert", CA.pem, **options)


class HttpGet(unittest.TestCase):
    def assert_fails(self, cause, *args):
        ran = run("http_get", *args)
        self.assertEqual(ran.returncode, 1)
        self.assertRegex(ran.stderr, rf"\Ahttp_get: .*{cause}.*\n\Z")

    def test_it_fetches_from_nginx_and_node_plain_and_secure(self):
        for base in (*NGINX, *NODE):
            with self.subTest(base):
                for path in ("/data", "/moved"):
                    ran = run("http_get", base + path, "--cacert", CA.pem)
                    self.assertEqual((ran.returncode, ran.stderr), (0, ""))
                    self.assertTrue(ran.stdout == DATA)
                self.assert_fails("404 Not Found", base + "/missing", "--cacert", CA.pem)

    def test_the_systems_roots_are_the_default(self):
        self.assert_fails("unable to get local issuer", NGINX[1] + "/data")
        ran = run("http_get", NGINX[1] + "/data", env={**os.environ, "SSL_CERT_FILE": CA.pem})
        self.assertEqual(ran.returncode, 0, ran.stderr)

    def test_bad_certificates_are_refused(self):
        for cause, identity in (("has expired", CA.issue("old", days=0)),
                                ("self.signed", CA.issue("own", self_signed=True)),
                                ("hostname mismatch", CA.issue("other", "DNS:other.test"))):
            for server in (nginx, node):
                with self.subTest(cause), tempfile.TemporaryDirectory() as folder, \
                        server(folder, *identity) as (_, port):
                    self.assert_fails(cause, f"https://localhost:{port}/", "--cacert", CA.pem)

    def test_other_failures_give_one_line(self):
        for base in NODE:
            self.assert_fails("Unexpected end", base + "/cut", "--cacert", CA.pem)
        self.assert_fails("Invalid URL", "localhost")
        self.assert_fails("URL is missing")
        self.assert_fails("No such file", NODE[1], "--cacert", FOLDER / "missing")
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            self.assert_fails("refused", f"http://127.0.0.1:{unused.getsockname()[1]}/")


class ReverseProxy(unittest.TestCase):
    def test_it_passes_on_bodies_redirects_and_head(self):
        for base in (*NGINX, *NODE):
            with self.subTest(base), proxy_to(base) as proxy:
                url = f"http://127.0.0.1:{proxy.port}"
                self.assertTrue(curl(url + "/data", url + "/data", text=True) == DATA * 2)
                self.assertIn(b"HTTP/1.1 302", curl("-i", url + "/moved"))
                if base in NGINX:
                    self.assertIn(b"Content-Length: %d" % len(DATA), curl("-I", url + "/data"))

    def test_only_end_to_end_fields_cross_it(self):
        with proxy_to(NODE[0] + "/base/") as proxy:
            url = f"http://127.0.0.1:{proxy.port}"
            head, body = curl("-i", url + "/describe?a=%20", "-H", "Connection: X-Hop", "-H", "X-Hop: 1",
                              "-H", "X-End: 1", "-H", "X-Forwarded-For: me", text=True).split("\n\n", 1)
            seen, end = json.JSONDecoder().raw_decode(body)
            self.assertEqual((seen["url"], seen["x-end"], seen["x-forwarded-for"], seen.get("x-hop")),
                             ("/base/describe?a=%20", "1", "127.0.0.1", None))
            self.assertIn("201 Created\nSet-Cookie: a=1\nSet-Cookie: b=2\n", head)
            self.assertNotIn("X-Hop", head)
            self.assertEqual(body[end:].strip(), "Sum: 1")
            self.assertIn(b"HTTP/1.1 400", curl("-i", "--path-as-is", url + "/%2e%2e/describe"))

    def test_an_upload_and_its_echo_stream_at_once(self):
        for base in NODE:
            with self.subTest(base), proxy_to(base) as proxy:
                sent = DATA.encode() * 16
                echoed = curl("-T", "-", f"http://127.0.0.1:{proxy.port}/mirror", input=sent)
                self.assertTrue(echoed == sent)

    def test_failures_stay_visible(self):
        with proxy_to(NODE[0], stderr=subprocess.DEVNULL) as proxy:
            self.assertRaises(subprocess.CalledProcessError, curl, f"http://127.0.0.1:{proxy.port}/cut")
            with proxy.connect() as client:
                client.sendall(b"POST /mirror HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n")
                self.assertIn(b"HTTP/1.1 400", read_to_end(client))
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            with proxy_to(f"http://127.0.0.1:{unused.getsockname()[1]}", stderr=subprocess.DEVNULL) as proxy:
                self.assertIn(b"HTTP/1.1 502", curl("-i", f"http://127.0.0.1:{proxy.port}/"))

    def test_two_gibibytes_reach_a_slow_reader_in_flat_memory(self):
        size = 64 * MIB if SANITIZED else 2048 * MIB
        with open(FOLDER / "large", "wb") as file:
            file.seek(size - 3)
            file.write(b"end")
        with Server("http_server", "--root", FOLDER) as origin, \
                proxy_to(f"http://127.0.0.1:{origin.port}") as proxy:
            before = origin.memory() + proxy.memory()
            client = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=60)
            self.addCleanup(client.close)
            client.request("GET", "/files/large")
            response = client.getresponse()
            time.sleep(1)
            count = 0
            while part := response.read(MIB):
                count, last = count + len(part), part
                time.sleep(0.001)
            self.assertEqual((count, last[-3:]), (size, b"end"))
            if not SANITIZED:
                self.assertLess(origin.memory() + proxy.memory() - before, 24 * MIB)


if __name__ == "__main__":
    unittest.main()
