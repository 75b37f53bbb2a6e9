import os
import unittest
from pathlib import Path

from harness import Server, run

EXAMPLES = [source.stem for source in (Path(__file__).parents[2] / "examples").glob("*.cpp")]
# The stream servers, each with the flags that it cannot do without.
SERVERS = {
    "chat_server": [],
    "cluster_server": ["--workers", "1"],
    "echo_server": [],
    "http2_server": [],
    "http_server": [],
    "kv_server": [],
    "reverse_proxy": ["--upstream", "http://127.0.0.1:9"],
    "tcp_proxy": ["--upstream", "127.0.0.1:9"],
    "web_chat": [],
    "websocket_echo": [],
}


class CommandLine(unittest.TestCase):
    def assert_refused(self, ran, cause):
        self.assertNotEqual(ran.returncode, 0)
        self.assertEqual(ran.stdout, "")
        self.assertEqual(len(ran.stderr.splitlines()), 1, ran.stderr)
        self.assertIn(cause, ran.stderr)

    def test_every_example_answers_help(self):
        self.assertGreaterEqual(len(EXAMPLES), len(SERVERS))
        for name in EXAMPLES:
            with self.subTest(name):
                ran = run(name, "--help")
                self.assertEqual(ran.returncode, 0)
                self.assertIn(f"usage: {name}", ran.stdout)

    def test_a_bad_flag_gives_one_line(self):
        for name, needed in SERVERS.items():
            with self.subTest(name):
                self.assert_refused(run(name, *needed, "--colour"), "--colour")
                self.assert_refused(run(name, *needed, "--port", "65536"), "65536")
                self.assert_refused(run(name, *needed, "--port"), "--port needs a value")

    def test_a_busy_port_gives_one_line(self):
        with Server("echo_server") as holder:
            for name, needed in SERVERS.items():
                with self.subTest(name):
                    self.assert_refused(run(name, *needed, f"--port={holder.port}"),
                                        f"bind 127.0.0.1:{holder.port}: Address already in use")

    def test_an_unknown_backend_lists_the_valid_ones(self):
        ran = run("echo_server", "--port", 0, env={**os.environ, "RONDO_BACKEND": "kqueue"})
        self.assert_refused(ran, '"kqueue", not one of automatic, io_uring, epoll')


if __name__ == "__main__":
    unittest.main()
