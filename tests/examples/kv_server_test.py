import socket
import subprocess
import time
import unittest

from harness import MIB, SANITIZED, Server, read_to_end


def redis_benchmark(port):
    """Gives the names of the tests that ran to their end."""
    ran = subprocess.run(["redis-benchmark", "-p", str(port), "-t", "ping,set,get,incr", "-c", "200",
                          "-P", "16", "-n", "32000", "--csv"],
                         capture_output=True, text=True, timeout=120, check=True)
    assert "Error" not in ran.stdout + ran.stderr, ran.stdout + ran.stderr
    return [line.split(",")[0].strip('"') for line in ran.stdout.splitlines()[1:]]


class KvServer(unittest.TestCase):
    def setUp(self):
        self.server = Server("kv_server")
        self.addCleanup(self.server.__exit__)

    def cli(self, *words):
        return subprocess.run(["redis-cli", "-p", str(self.server.port), *words], check=True,
                              capture_output=True, text=True, timeout=60).stdout.strip()

    def exchange(self, request):
        with self.server.connect() as client:
            client.sendall(request)
            client.shutdown(socket.SHUT_WR)
            return read_to_end(client)

    def test_redis_cli(self):
        self.assertEqual(self.cli("ping"), "PONG")
        self.assertEqual(self.cli("set", "a key", "a\r\nvalue"), "OK")
        self.assertEqual(self.cli("--no-raw", "get", "a key"), r'"a\r\nvalue"')
        self.assertEqual([self.cli("incr", "n"), self.cli("INCR", "n")], ["1", "2"])
        self.assertEqual(self.cli("del", "n", "a key", "missing"), "2")
        self.assertEqual(self.cli("--no-raw", "get", "n"), "(nil)")

    def test_redis_benchmark(self):
        self.assertEqual(redis_benchmark(self.server.port),
                         ["PING_INLINE", "PING_MBULK", "SET", "GET", "INCR"])
        self.assertGreaterEqual(int(self.cli("get", "counter:__rand_int__")), 32000)

    def test_keys_expire_unless_they_are_set_again(self):
        self.exchange(b"SET gone 1 PX 20\r\nSET kept 1 px 20\r\nSET kept 2\r\n"
                      b"SET later 1 PX 9223372036854775807\r\n")
        while self.cli("dbsize") != "2":
            time.sleep(0.01)
        self.assertEqual(self.exchange(b"GET gone\r\nGET kept\r\nGET later\r\n"),
                         b"$-1\r\n$1\r\n2\r\n$1\r\n1\r\n")

    def test_inline_commands_as_people_type_them(self):
        self.assertEqual(self.exchange(b'\r\n  set  k "two words\\n"\n\nGeT\tk \r\nquit\nping\n'),
                         b"+OK\r\n$10\r\ntwo words\n\r\n+OK\r\n")

    def test_a_command_may_arrive_a_byte_at_a_time(self):
        with self.server.connect() as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for byte in b"*2\r\n$4\r\nECHO\r\n$0\r\n\r\n*0\r\n*1\r\n$4\r\nQUIT\r\n":
                client.sendall(bytes([byte]))
                time.sleep(0.001)
            self.assertEqual(read_to_end(client), b"$0\r\n\r\n+OK\r\n")

    def test_a_wrong_command_gets_an_error_and_the_connection_goes_on(self):
        replies = self.exchange(b"*1\r\n$6\r\na\r\n+OK\r\nGET\r\nSET k v PX 0\r\nSET k v NX\r\n"
                                b"SET k 9223372036854775807\r\nINCR k\r\nPING\r\n").splitlines()
        self.assertEqual([reply[:4] for reply in replies],
                         [b"-ERR"] * 4 + [b"+OK", b"-ERR", b"+PON"])

    def test_a_malformed_or_oversized_command_hurts_no_other_client(self):
        with self.server.connect() as bystander:
            for request in [b"*x\r\n", b"*99999999999\r\n", b"*1\r\n+PING\r\n", b"*1\r\n$-5\r\n",
                            b"*1\r\n$2\r\nPING\r\n", b'GET "open\r\n', b"x" * (2 * MIB),
                            b"*2\r\n$3\r\nGET\r\n$99999999999\r\n" + b"x" * (2 * MIB)]:
                with self.subTest(request[:20]):
                    self.assertRegex(self.exchange(request), rb"\A-ERR Protocol error[^\n]*\r\n\Z")
                    bystander.sendall(b"PING\r\n")
                    self.assertEqual(bystander.recv(16), b"+PONG\r\n")

    def test_pipelined_requests_for_a_large_value_do_not_pile_up(self):
        self.exchange(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$%d\r\n%s\r\n" % (MIB, b"v" * MIB))
        before = self.server.memory()
        self.assertEqual(len(self.exchange(b"GET k\r\n" * 100)), 100 * (MIB + 12))
        if not SANITIZED:
            self.assertLess(self.server.memory() - before, 16 * MIB)


if __name__ == "__main__":
    unittest.main()
