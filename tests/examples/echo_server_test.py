import time
import unittest

from harness import MIB, SANITIZED, Server, echo_through


class EchoServer(unittest.TestCase):
    def test_it_holds_10000_connections_and_echoes_to_a_slow_reader_in_flat_memory(self):
        size = 64 * MIB if SANITIZED else 1024 * MIB
        pauses = list(range(0, size, size // 16))

        def dawdle(received):
            if pauses and received >= pauses[0]:
                pauses.pop(0)
                time.sleep(0.1)

        with Server("echo_server") as server:
            clients = [server.connect() for _ in range(10_000)]
            for number, client in enumerate(clients):
                client.sendall(b"%d" % number)
            for number, client in enumerate(clients):
                self.assertEqual(client.recv(16), b"%d" % number)
            before = server.memory()
            with server.connect() as slow:
                sent, received = echo_through(slow, size, dawdle)
            self.assertEqual(sent[0], size)
            self.assertEqual(received, sent)
            if not SANITIZED:
                self.assertLess(server.memory() - before, 16 * MIB)
            for client in clients:
                client.sendall(b"!")
                self.assertEqual(client.recv(16), b"!")
                client.close()

    def test_it_binds_again_at_once_after_being_killed(self):
        port = 0
        for _ in range(15):
            with Server("echo_server", port=port) as server, server.connect() as client:
                port = server.port
                client.sendall(b"x")
                self.assertEqual(client.recv(1), b"x")


if __name__ == "__main__":
    unittest.main()
