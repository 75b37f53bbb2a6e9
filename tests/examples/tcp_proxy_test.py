import socket
import time
import unittest

from harness import MIB, SANITIZED, Server, echo_through, read_to_end
from kv_server_test import redis_benchmark


def proxy_to(port, *flags):
    return Server("tcp_proxy", "--upstream", f"localhost:{port}", *flags)


class TcpProxy(unittest.TestCase):
    def test_redis_benchmark_runs_through_it(self):
        with Server("kv_server") as origin, proxy_to(origin.port) as proxy:
            self.assertEqual(len(redis_benchmark(proxy.port)), 5)

    def test_a_gibibyte_passes_each_way_in_flat_memory(self):
        size = 64 * MIB if SANITIZED else 1024 * MIB
        with Server("echo_server") as origin, proxy_to(origin.port) as proxy:
            before = proxy.memory()
            with proxy.connect() as client:
                sent, received = echo_through(client, size, lambda got: got or time.sleep(0.5))
            self.assertEqual(sent[0], size)
            self.assertEqual(received, sent)
            if not SANITIZED:
                self.assertLess(proxy.memory() - before, 16 * MIB)

    def test_an_answer_that_follows_a_half_close_arrives_whole(self):
        with socket.create_server(("127.0.0.1", 0)) as origin, \
                proxy_to(origin.getsockname()[1]) as proxy, proxy.connect() as client:
            client.sendall(b"question")
            client.shutdown(socket.SHUT_WR)
            with origin.accept()[0] as served:
                self.assertEqual(read_to_end(served), b"question")
                time.sleep(0.1)
                served.sendall(b"answer")
            self.assertEqual(read_to_end(client), b"answer")

    def test_an_origin_that_never_closes_is_freed_by_the_idle_timeout(self):
        with socket.create_server(("127.0.0.1", 0)) as origin, \
                proxy_to(origin.getsockname()[1], "--idle-timeout", 1) as proxy:
            before = proxy.descriptors()
            with proxy.connect() as client, origin.accept()[0]:
                client.shutdown(socket.SHUT_WR)
                self.assertRaises(ConnectionResetError, read_to_end, client)
                while proxy.descriptors() > before:
                    time.sleep(0.01)

    def test_a_refused_upstream_resets_the_client(self):
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            with proxy_to(unused.getsockname()[1]) as proxy, self.assertRaises(ConnectionResetError):
                with proxy.connect() as client:
                    client.recv(1)


if __name__ == "__main__":
    unittest.main()
