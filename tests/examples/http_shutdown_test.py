import http.client
import signal
import subprocess
import threading
import unittest

from harness import Server, read_to_end


class HttpShutdown(unittest.TestCase):
    def start(self, *flags):
        self.server = Server("http_server", *flags, stderr=subprocess.PIPE)
        self.addCleanup(self.server.kill)
        return self.server.process

    def client(self, path=None):
        """One that has had an answer, and has then asked for `path`."""
        client = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=60)
        self.addCleanup(client.close)
        client.request("GET", "/")
        client.getresponse().read()
        if path:
            client.request("GET", path)
        return client

    def test_sigterm_with_an_idle_a_busy_a_chatty_and_an_endless_client(self):
        process = self.start("--grace", 3)
        idle, busy, chatty = self.client(), self.client("/sleep?ms=1500"), self.client()
        endless = self.client("/stream?n=4000000000").getresponse()
        replies = []

        def chat():
            while not replies or replies[-1][0] != "close":
                chatty.request("GET", "/")
                reply = chatty.getresponse()
                replies.append((reply.getheader("Connection"), reply.read()))

        chatting = threading.Thread(target=chat)
        chatting.start()
        process.terminate()
        self.assertEqual(read_to_end(idle.sock), b"")
        chatting.join()
        self.assertEqual(replies[-1], ("close", b"Hello, World!"))
        reply = busy.getresponse()
        self.assertEqual((reply.getheader("Connection"), reply.read()), ("close", b"timer done"))
        self.assertEqual(process.wait(60), 0)
        self.assertRaises((http.client.IncompleteRead, ConnectionResetError), endless.read)

    def test_a_stall_is_reported_while_it_lasts_and_the_deadline_ends_it(self):
        process = self.start("--stall-ms", 500, "--grace", 0.2)
        self.client("/busy?ms=600000")
        while "spin_on_loop" not in (report := process.stderr.readline()):
            self.assertIn("blocked", report)
        self.assertRegex(report, r"blocked for \d+ ms in the \w+ phase, in example::spin_on_loop")
        process.terminate()
        self.assertEqual(process.wait(60), 1)

    def test_a_signal_prints_the_tasks(self):
        process = self.start()
        self.client("/sleep?ms=600000")
        # A first request can be served as it is accepted. A second shows that the loop has polled.
        self.client("/").getresponse().read()
        process.send_signal(signal.SIGUSR1)
        while "example::wait_on_timer" not in (line := process.stderr.readline()):
            self.assertNotEqual(line, "")
        self.assertIn("waits: sleep [keeps the loop alive]", process.stderr.readline())


if __name__ == "__main__":
    unittest.main()
