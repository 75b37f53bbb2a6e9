import contextlib
import http.client
import os
import re
import subprocess
import tempfile
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import MIB, Server, run
from web import Authority, curl, output_of

FETCH = """
const base = process.argv[1], text = async (...args) => (await fetch(...args)).text();
(async () => {
  const body = 'x'.repeat(1 << 20);
  console.log(await text(base), await text(base + 'echo', {method: 'POST', body}) === body,
              (await text(base + 'stream?n=50000')).split('\\n').length);
})();
"""


def setUpModule():
    global FOLDER, ROOT, CA, SECURITY
    FOLDER = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    ROOT = FOLDER / "public"
    (ROOT / "folder").mkdir(parents=True)
    CA = Authority(FOLDER)
    pem, key = CA.issue("site")
    SECURITY = ["--cert", pem, "--key", key]


class BlockingTheLoop(unittest.TestCase):
    """Only lower bounds and order are judged, which a slow machine does not change."""

    def two_at_once(self, route, ms):
        """Gives when each of the two ended, and when a request for / that followed them did."""
        with Server("http_server") as server, ThreadPoolExecutor() as threads:
            began = time.monotonic()

            def finish(target, expected):
                self.assertEqual(curl(f"http://127.0.0.1:{server.port}{target}"), expected)
                return time.monotonic() - began

            word = b"timer" if route == "sleep" else route.encode()
            pair = [threads.submit(finish, f"/{route}?ms={ms}", word + b" done") for _ in range(2)]
            time.sleep(0.3)
            other = finish("/", b"Hello, World!")
            return *sorted(each.result() for each in pair), other

    def test_busy_requests_take_turns(self):
        first, second, _ = self.two_at_once("busy", 500)
        self.assertGreaterEqual(first, 0.5)
        self.assertGreaterEqual(second, 1.0)

    def test_sleeping_and_pooled_requests_overlap_and_hold_nobody_up(self):
        for route in ("sleep", "pool"):
            with self.subTest(route):
                first, second, other = self.two_at_once(route, 3000)
                self.assertGreaterEqual(first, 3)
                self.assertLess(second, 6)
                self.assertLess(other, 3)


class RealClients(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        plain = cls.enterClassContext(Server("http_server", "--root", ROOT))
        cls.secure = cls.enterClassContext(Server("http_server", "--root", ROOT, *SECURITY))
        cls.urls = f"http://127.0.0.1:{plain.port}/", f"https://127.0.0.1:{cls.secure.port}/"

    def test_curl(self):
        data = os.urandom(3 * MIB)
        (ROOT / "data").write_bytes(data)
        for url in self.urls:
            for flags in ([], ["--http1.0"], ["-H", "Transfer-Encoding: chunked"]):
                with self.subTest(url=url, flags=flags):
                    echoed = curl("--cacert", CA.pem, *flags, "--data-binary", "@-", url + "echo", input=data)
                    self.assertTrue(echoed == data)
            self.assertTrue(curl("--cacert", CA.pem, url + "files/data") == data)
            self.assertEqual(curl("--cacert", CA.pem, "-w", "%{num_connects}", url, url + "sleep?ms=x"),
                             b"Hello, World!1ms must be a whole number below 2^32\n0")

    def test_wrk(self):
        for url in self.urls:
            report = output_of("wrk", "-t1", "-c8", "-d1", "--timeout", 30, url, text=True)
            self.assertRegex(report, r" [1-9]\d* requests in")
            self.assertNotRegex(report, "Socket errors|Non-2xx")

    def test_ab(self):
        for url in self.urls:
            for flags, kept in (([], []), (["-k"], ["100"])):
                report = output_of("ab", "-n", 100, "-c", 8, *flags, url, text=True)
                self.assertRegex(report, r"Complete requests: +100\nFailed requests: +0\n")
                self.assertEqual(re.findall(r"Keep-Alive requests: +(\d+)", report), kept)

    def test_fetch_in_node(self):
        for url in self.urls:
            self.assertEqual(output_of("node", "-e", FETCH, url, env={**os.environ, "NODE_EXTRA_CA_CERTS": CA.pem}),
                             b"Hello, World! true 50001\n")

    def s_client(self, *flags):
        return output_of("openssl", "s_client", "-connect", f"127.0.0.1:{self.secure.port}", "-ign_eof",
                         "-CAfile", CA.pem, "-verify_return_error", *flags, text=True, errors="replace",
                         input="GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n")

    def test_openssl_s_client(self):
        session = FOLDER / "ticket"
        for flag, version in (("-tls1_2", "TLSv1.2"), ("-tls1_3", "TLSv1.3")):
            report = self.s_client(flag, "-alpn", "h2,http/1.1", "-sess_out", session)
            for expected in ("New, " + version, "ALPN protocol: http/1.1", "Hello, World!", "closed\n"):
                self.assertIn(expected, report)
            self.assertIn("Reused, " + version, self.s_client(flag, "-sess_in", session))
        with self.assertRaises(subprocess.CalledProcessError) as refusal:
            self.s_client("-tls1_1", "-cipher", "ALL:@SECLEVEL=0")
        self.assertIn("alert protocol version", refusal.exception.stderr)

    def test_bad_files_give_one_line(self):
        for flags, cause in ((SECURITY[:2], "go together"), (["--root", CA.pem], "Not a directory"),
                             ([*SECURITY[:3], CA.key], "mismatch")):
            ran = run("http_server", "--port", 0, *flags)
            self.assertEqual((ran.returncode, ran.stdout), (1, ""))
            self.assertRegex(ran.stderr, rf"\A.*{cause}.*\n\Z")


class StaticFiles(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(Server("http_server", "--root", ROOT))

    def setUp(self):
        self.client = self.enterContext(
            contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=60)))

    def get(self, name, method="GET", **fields):
        self.client.request(method, "/files/" + name,
                            headers={key.replace("_", "-"): value for key, value in fields.items()})
        response = self.client.getresponse()
        return response.status, response.read(), response.headers

    def test_files_and_folders(self):
        (ROOT / "folder" / "index.html").write_text("index")
        (ROOT / "a b+\u00e9.CSS").write_text("")
        status, body, fields = self.get("a%20b+%C3%A9.CSS")
        self.assertEqual((status, body, fields["Content-Type"]), (200, b"", "text/css; charset=utf-8"))
        self.assertEqual(self.get("folder/")[:2], (200, b"index"))
        self.assertEqual(self.get("folder/", "HEAD")[2]["Content-Length"], "5")
        self.assertEqual(self.get("folder?a")[2]["Location"], "./folder/?a")
        self.assertEqual(self.get("folder/", "POST")[0], 405)
        for name in ("", "missing", "folder/index.html/", "a" * 300):
            self.assertEqual(self.get(name)[0], 404, name)

    def test_ranges(self):
        for size in (1000, MIB):
            data = os.urandom(size)
            (ROOT / "ranged").write_bytes(data)
            for spec, first, end in (("0-0", 0, 1), ("10-", 10, size), ("-7", size - 7, size),
                                     (f"5-{10 ** 30}", 5, size), (f"-{2 * size}", 0, size)):
                status, body, fields = self.get("ranged", Range="bytes=" + spec)
                self.assertEqual((status, fields["Content-Range"]), (206, f"bytes {first}-{end - 1}/{size}"))
                self.assertTrue(body == data[first:end])
            for spec in (f"{size}-", "-0", f"{10 ** 30}-"):
                status, _, fields = self.get("ranged", Range="bytes=" + spec)
                self.assertEqual((status, fields["Content-Range"]), (416, f"bytes */{size}"))
            for spec in ("bytes=5-1", "bytes=-", "bytes=a-", "bytes=1", "bytes=0-,0-", "lines=0-1"):
                self.assertTrue(self.get("ranged", Range=spec)[:2] == (200, data), spec)

    def test_conditions(self):
        (ROOT / "versioned").write_text("one")
        os.utime(ROOT / "versioned", (0, 784111777))
        then, before = "Sun, 06 Nov 1994 08:49:37 GMT", "Sun, 06 Nov 1994 08:49:36 GMT"
        fields = self.get("versioned")[2]
        tag = fields["ETag"]
        self.assertEqual(fields["Last-Modified"], then)
        for status, conditions in (
                (304, dict(If_None_Match=f'"a,b", W/{tag}')), (304, dict(If_None_Match="*")),
                (200, dict(If_None_Match='"a"', If_Modified_Since=then)),
                (304, dict(If_Modified_Since=then)), (200, dict(If_Modified_Since=before)),
                (200, dict(If_Modified_Since="soon")), (412, dict(If_Unmodified_Since=before)),
                (412, dict(If_Match="W/" + tag)), (200, dict(If_Match=tag, If_Unmodified_Since=before)),
                (206, dict(Range="bytes=1-", If_Range=tag)), (206, dict(Range="bytes=1-", If_Range=then)),
                (200, dict(Range="bytes=1-", If_Range=before)), (200, dict(Range="bytes=1-", If_Range='"a"'))):
            self.assertEqual(self.get("versioned", **conditions)[0], status, conditions)
        (ROOT / "versioned").write_text("two")
        self.assertEqual(self.get("versioned", If_None_Match=tag)[:2], (200, b"two"))

    def test_nothing_outside_the_root_is_reached(self):
        (FOLDER / "public-not").mkdir()
        secret = FOLDER / "public-not" / "secret"
        for file in (secret, ROOT / ".hidden", ROOT / "folder" / "open"):
            file.write_text(file.name)
        os.mkfifo(ROOT / "fifo")
        for name, target in (("out", secret), ("up", "../public-not"), ("ring", "ring"),
                             ("near", "folder"), ("far", ROOT / "folder" / "open")):
            (ROOT / name).symlink_to(target)
        writer = subprocess.Popen(["sh", "-c", "echo > fifo"], cwd=ROOT)
        self.addCleanup(writer.wait)
        self.addCleanup(writer.kill)
        # Only later rounds find every name cached, and a link's access time up to date.
        for _ in range(3):
            time.sleep(0.05)
            for name in ("../public-not/secret", "%2e%2e/public-not/secret", "..%2fpublic-not%2fsecret",
                         "folder/../../public-not/secret", str(secret), "out", "up/secret", "up", "ring",
                         ".hidden", "fifo", "folder/open%00.txt", "folder%2Fopen", "folder//open",
                         "/folder/open"):
                self.assertEqual(self.get(name)[0], 404, name)
            for name in ("near/open", "far"):
                self.assertEqual(self.get(name)[:2], (200, b"open"))
        self.assertIsNone(writer.poll(), "the FIFO was opened")

    def test_a_file_that_shrinks_on_its_way_breaks_the_connection(self):
        with open(ROOT / "shrinking", "wb") as file:
            file.truncate(256 * MIB)
            self.client.request("GET", "/files/shrinking")
            response = self.client.getresponse()
            file.truncate(0)
        self.assertRaises((ConnectionError, http.client.IncompleteRead), response.read)


if __name__ == "__main__":
    unittest.main()
