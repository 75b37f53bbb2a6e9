"""HTTP/2 against other people's clients and servers."""

import email
import os
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

from harness import MIB, SANITIZED, Server, example
from web import curl, nginx, node, output_of, running

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import http_server_test as first_version  # noqa: E402

NODE_CLIENT = """
const session = require('http2').connect(process.argv[1]), {once} = require('events');
async function ask(headers, body) {
  const stream = session.request(headers).end(body);
  let size = 0;
  for await (const part of stream) size += part.length;
  return size;
}
"""
MIXED = NODE_CLIENT + """
Promise.all([ask({':path': '/'}), ask({':path': '/stream?n=1000'}),
             ask({':path': '/echo', ':method': 'POST'}, Buffer.alloc(3 << 20))])
  .then((sizes) => { console.log(sizes.join(' ')); session.close(); });
"""
STALLED = NODE_CLIENT + """
(async () => {
  const download = session.request({':path': '/files/large'}).pause();
  const upload = session.request({':path': '/sleep?ms=600000'}, {endStream: false});
  require('fs').createReadStream(process.argv[2]).pipe(upload);
  let answered = 0, size = 0;
  for (const end = Date.now() + 1000; Date.now() < end || answered < 20; ++answered)
    if (await ask({':path': '/'}) !== 13) throw new Error('wrong answer');
  for await (const part of download) size += part.length;
  console.log(size);
  process.exit();
})();
"""
NODE_SERVER = """
const fs = require('fs'), http2 = require('http2'), [pem, key] = process.argv.slice(1);
const identity = {cert: fs.readFileSync(pem), key: fs.readFileSync(key)};
const options = {settings: {maxConcurrentStreams: 10}, maxSessionMemory: 100};
const mirror = (request, response) => request.pipe(response);
const listen = (server) =>
  new Promise((done) => server.listen(0, '127.0.0.1', () => done(server.address().port)));
Promise.all([listen(http2.createServer(options, mirror)),
             listen(http2.createSecureServer({...options, ...identity}, mirror))])
  .then((ports) => console.log(ports.join(' ')));
"""


def setUpModule():
    global ROOT, CA, SECURITY
    first_version.setUpModule()
    ROOT, CA, SECURITY = first_version.ROOT, first_version.CA, first_version.SECURITY


class StaticFiles(first_version.StaticFiles):
    """The same cases, through curl."""

    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(
            Server("http2_server", "--root", ROOT, stderr=subprocess.DEVNULL))

    def command(self, name, *flags):
        url = f"http://127.0.0.1:{self.server.port}/files/{name}"
        return "--http2-prior-knowledge", "--path-as-is", *flags, url

    def get(self, name, method="GET", **fields):
        flags = [f"-H{key.replace('_', '-')}: {value}" for key, value in fields.items()]
        head, _, body = curl(*self.command(name, "-I" if method == "HEAD" else f"-iX{method}", *
                                           flags)).partition(b"\r\n\r\n")
        line, _, rest = head.partition(b"\r\n")
        self.assertEqual(line.split()[0], b"HTTP/2")
        return int(line.split()[1]), body, email.message_from_bytes(rest)

    def test_a_file_that_shrinks_on_its_way_breaks_the_connection(self):
        with open(ROOT / "shrinking", "wb") as file:
            file.truncate(256 * MIB)
            with running("curl",
                         "--silent",
                         "--noproxy",
                         "*",
                         *self.command("shrinking"),
                         stdout=subprocess.PIPE) as client:
                client.stdout.read(1)
                file.truncate(0)
                client.communicate()
        self.assertEqual(client.returncode, 92)


class RealClients(unittest.TestCase):

    @classmethod
    def setUpClass(cls):
        plain = cls.enterClassContext(Server("http2_server"))
        secure = cls.enterClassContext(Server("http2_server", *SECURITY))
        cls.urls = f"http://127.0.0.1:{plain.port}/", f"https://127.0.0.1:{secure.port}/"

    def test_curl_gets_the_version_that_it_asks_for(self):
        data = os.urandom(3 * MIB)
        plain, secure = self.urls
        for url, flag, version in ((plain, "--http2-prior-knowledge",
                                    b"2"), (plain, "--http2", b"1.1"), (secure, "--http2", b"2"),
                                   (secure, "--http1.1", b"1.1")):
            with self.subTest(url=url, flag=flag):
                echoed = curl("--cacert",
                              CA.pem,
                              flag,
                              "-w",
                              "%{http_version}",
                              "--data-binary",
                              "@-",
                              url + "echo",
                              input=data)
                self.assertTrue(echoed == data + version)

    def test_nghttp(self):
        for url in self.urls:
            self.assertEqual(output_of("nghttp", "--continuation", "-w", 2, url + "stream?n=3"),
                             b"0\n1\n2\n")

    def test_h2load(self):
        for url in self.urls:
            self.assertIn("6000 succeeded, 0 failed",
                          output_of("h2load", "-n6000", "-c2", "-m100", url, text=True))
        (ROOT / "upload").write_bytes(bytes(100_000))
        report = output_of("h2load",
                           "-n400",
                           "-m100",
                           "-d",
                           ROOT / "upload",
                           self.urls[0] + "echo",
                           text=True)
        self.assertIn("400 succeeded, 0 failed", report)

    def test_node(self):
        for url in self.urls:
            self.assertEqual(
                output_of("node",
                          "-e",
                          MIXED,
                          url,
                          env={
                              **os.environ, "NODE_EXTRA_CA_CERTS": CA.pem
                          }), b"13 3890 3145728\n")

    def test_stalled_streams_of_two_gibibytes_hold_up_neither_memory_nor_their_neighbours(self):
        size = 32 * MIB if SANITIZED else 2048 * MIB
        with open(ROOT / "large", "wb") as file:
            file.truncate(size)
        with Server("http2_server", "--root", ROOT) as server:
            before = server.memory()
            self.assertEqual(
                int(
                    output_of("node", "-e", STALLED, f"http://127.0.0.1:{server.port}",
                              ROOT / "large")), size)
            if not SANITIZED:
                self.assertLess(server.memory() - before, 8 * MIB)

    def test_sigterm_lets_a_request_finish(self):
        server = Server("http2_server")
        self.addCleanup(server.kill)
        with running("nghttp",
                     "-v",
                     f"http://127.0.0.1:{server.port}/sleep?ms=1500",
                     stdout=subprocess.PIPE,
                     text=True) as client:
            next(line for line in client.stdout if "recv SETTINGS" in line)
            time.sleep(0.1)
            server.process.send_signal(signal.SIGTERM)
            self.assertRegex(client.stdout.read(), r"(?s)recv GOAWAY.*timer done")
        self.assertEqual(server.process.wait(60), 0)


class RealServers(unittest.TestCase):

    def assert_all(self, expected, count, ports, path, *body):
        for url in (f"http://127.0.0.1:{ports[0]}", f"https://localhost:{ports[1]}"):
            with self.subTest(url):
                lines = output_of(example("../tests/fetch_all"),
                                  CA.pem,
                                  count,
                                  url + path,
                                  *body,
                                  text=True)
                self.assertEqual(lines, f"{expected}\n" * count)

    def test_nginx_which_ends_each_connection_after_some_requests(self):
        with tempfile.TemporaryDirectory() as folder, nginx(folder, *SECURITY[1::2],
                                                            http2=True) as ports:
            Path(folder, "data").write_bytes(bytes(20_000))
            self.assert_all("2 200 20000", 150, ports, "/moved")

    def test_node_which_takes_few_streams_at_once(self):
        with running("node", "-e", NODE_SERVER, *SECURITY[1::2], stdout=subprocess.PIPE) as process:
            self.assert_all("2 200 100000", 40,
                            process.stdout.readline().decode().split(), "/", "x" * 100_000)

    def test_a_server_that_offers_only_the_first_version(self):
        with node(ROOT, *SECURITY[1::2]) as (_, port):
            self.assertEqual(
                output_of(example("../tests/fetch_all"), CA.pem, 5,
                          f"https://localhost:{port}/mirror", "abc"), b"1 200 3\n" * 5)


if __name__ == "__main__":
    unittest.main()
