"""websocket_echo, and reverse_proxy in front of it, with Node's `ws` as the client."""

import json
import os
import signal
import socket
import subprocess
import threading
import unittest
from pathlib import Path

from harness import Server

# Where Debian's node-ws is.
NODE_ENVIRONMENT = {**os.environ, "NODE_PATH": "/usr/share/nodejs"}
PEER = Path(__file__).with_name("ws_peer.js")
ECHOED = {"messages": ["naïve", 0, 70000, 5000000, "in three parts"], "pong": "there?",
          "extensions": "", "close": [4000, "bye"]}


def start_node(*args):
    return subprocess.Popen(["node", PEER, *args], env=NODE_ENVIRONMENT, stdout=subprocess.PIPE,
                            text=True)


def node(*args):
    return json.loads(start_node(*args).communicate(timeout=120)[0])


class WebSocketEcho(unittest.TestCase):
    def test_it_echoes_on_any_path(self):
        with Server("websocket_echo") as server:
            self.assertEqual(node("talk", f"ws://127.0.0.1:{server.port}/any/path?a=b"), ECHOED)

    def test_another_origin_is_refused_unless_it_is_named(self):
        with Server("websocket_echo", "--origins", "https://friend.example") as server:
            url = f"ws://127.0.0.1:{server.port}/"
            self.assertEqual(node("talk", url, "https://friend.example"), ECHOED)
            self.assertIn("403", node("talk", url, "https://other.example")["error"])

    def test_sigterm_closes_with_1001(self):
        server = Server("websocket_echo")
        self.addCleanup(server.kill)
        client = start_node("wait", f"ws://127.0.0.1:{server.port}/")
        self.assertEqual(client.stdout.readline(), "open\n")
        server.process.send_signal(signal.SIGTERM)
        self.assertEqual(json.loads(client.communicate(timeout=60)[0])["close"][0], 1001)
        self.assertEqual(server.process.wait(timeout=60), 0)


class ReverseProxy(unittest.TestCase):
    def test_it_carries_websocket_and_its_origin_check(self):
        with Server("websocket_echo") as echo, \
                Server("reverse_proxy", "--upstream", f"http://127.0.0.1:{echo.port}") as proxy:
            place = f"127.0.0.1:{proxy.port}"
            self.assertEqual(node("talk", f"ws://{place}/", f"http://{place}"), ECHOED)
            self.assertIn("403", node("talk", f"ws://{place}/", "http://other.example")["error"])

    def test_it_passes_an_interim_response_on_at_once(self):
        hint_arrived = threading.Event()

        def answer():
            with upstream.accept()[0] as connection:
                connection.recv(65536)
                connection.sendall(b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n")
                hint_arrived.wait(60)
                connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")

        with socket.create_server(("127.0.0.1", 0)) as upstream:
            threading.Thread(target=answer, daemon=True).start()
            url = f"http://127.0.0.1:{upstream.getsockname()[1]}"
            with Server("reverse_proxy", "--upstream", url) as proxy, proxy.connect() as client:
                client.sendall(b"GET / HTTP/1.1\r\nHost: test\r\n\r\n")
                self.assertEqual(client.recv(4096),
                                 b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n")
                hint_arrived.set()
                self.assertTrue(client.recv(4096).startswith(b"HTTP/1.1 204"))


if __name__ == "__main__":
    unittest.main()
