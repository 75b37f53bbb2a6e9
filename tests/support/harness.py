"""Starts the examples, for tests that talk to them as real clients do."""

import os
import re
import resource
import socket
import subprocess
import threading
import zlib
from pathlib import Path

# A sanitizer holds on to freed memory and slows everything, so sizes shrink and memory is not judged.
SANITIZED = os.environ.get("RONDO_SANITIZER", "none") != "none"
MIB = 1 << 20

_, _hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (_hard_limit, _hard_limit))


def example(name):
    return str(Path(os.environ["RONDO_EXAMPLES"]) / name)


def run(name, *args, stdin="", timeout=120, **options):
    return subprocess.run([example(name), *map(str, args)], input=stdin, capture_output=True,
                          text=True, timeout=timeout, check=False, **options)


class Server:
    """An example server on a free port. It must still be running when the `with` block ends."""

    def __init__(self, name, *args, port=0, **options):
        self.process = subprocess.Popen([example(name), "--port", str(port), *map(str, args)],
                                        stdout=subprocess.PIPE, text=True, **options)
        line = self.process.stdout.readline()
        found = re.fullmatch(r"listening on \[?(.+?)\]?:(\d+)\n", line)
        if not found:
            self.kill()
            raise AssertionError(f"{name} began with {line!r}")
        self.host, self.port = found[1], int(found[2])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        status = self.process.poll()
        self.kill()
        assert status is None, f"the server ended by itself with status {status}"

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def connect(self):
        return socket.create_connection((self.host, self.port), timeout=60)

    def memory(self, field="VmHWM"):
        """In bytes; by default the most that was ever resident."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(field + r":\s*(\d+) kB", status)[1]) * 1024

    def descriptors(self):
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))


def read_to_end(connection):
    parts = []
    while part := connection.recv(MIB):
        parts.append(part)
    return b"".join(parts)


def echo_through(connection, size, before_each_read=lambda received: None):
    """Sends `size` bytes while reading them back. Gives (count, checksum) as sent and as read."""
    block = bytearray(os.urandom(MIB))
    sent = [0, 0]

    def send():
        for number in range(size // MIB):
            block[:8] = number.to_bytes(8, "little")
            connection.sendall(block)
            sent[:] = sent[0] + MIB, zlib.crc32(block, sent[1])
        connection.shutdown(socket.SHUT_WR)

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    count = checksum = 0
    while True:
        before_each_read(count)
        part = connection.recv(MIB)
        if not part:
            break
        count, checksum = count + len(part), zlib.crc32(part, checksum)
    sender.join()
    return tuple(sent), (count, checksum)
