import socket
import unittest

from harness import Server


class Guest:
    def __init__(self, server):
        self.socket = server.connect()
        self.lines = self.socket.makefile("rb")
        self.name = self.lines.readline().split()[-1]

    def next_said(self):
        """The next line that is not news of someone joining or leaving."""
        while (line := self.lines.readline()).endswith((b" joined\n", b" left\n")):
            pass
        return line

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.lines.close()
        self.socket.close()


class ChatServer(unittest.TestCase):
    def test_a_line_reaches_the_others_as_plain_text(self):
        with Server("chat_server") as server, Guest(server) as first, Guest(server) as second:
            self.assertEqual(first.lines.readline(), b"* guest2 joined\n")
            first.socket.sendall(b"hello\r\n\x1b[2J\xc3\xa9\n")
            self.assertEqual(second.next_said(), b"guest1: hello\n")
            self.assertEqual(second.next_said(), b"guest1: ?[2J\xc3\xa9\n")
            second.socket.shutdown(socket.SHUT_WR)
            self.assertEqual(first.lines.readline(), b"* guest2 left\n")

    def test_a_client_that_stops_reading_holds_nobody_up_and_learns_what_it_missed(self):
        lines = [b"%d %s\n" % (number, b"x" * 1000) for number in range(30_000)]
        with Server("chat_server") as server, Guest(server) as stalled, \
                Guest(server) as reader, Guest(server) as talker:
            for start in range(0, len(lines), 100):
                talker.socket.sendall(b"".join(lines[start:start + 100]))
                for line in lines[start:start + 100]:
                    self.assertEqual(reader.next_said(), b"guest3: " + line)
            seen = missed = 0
            while (line := stalled.next_said()) != b"guest3: " + lines[-1]:
                if line.startswith(b"* you missed"):
                    missed += int(line.split()[3])
                else:
                    seen += 1
            self.assertGreater(missed, 0)
            self.assertEqual(seen + 1 + missed, len(lines))

    def test_an_overlong_line_ends_only_its_sender(self):
        with Server("chat_server") as server, Guest(server) as quiet, Guest(server) as loud:
            loud.socket.sendall(b"x" * 5000)
            self.assertIn(b"over 4096 bytes", loud.next_said())
            self.assertEqual([quiet.lines.readline() for _ in range(2)],
                             [b"* guest2 joined\n", b"* guest2 left\n"])


if __name__ == "__main__":
    unittest.main()
