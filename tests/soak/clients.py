"""One visit of each kind of client. Those that behave raise unless they get the right answer."""

import contextlib
import http.client
import socket
import ssl
import struct
import time

from harness import read_to_end
from web import output_of
from websocket_client import BINARY, WebSocket

FILES = {"small": bytes(range(256)) * 16, "large": bytes(range(251)) * 4000}
UPLOAD = b"POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: 100000\r\n\r\n" + b"x" * 100_000
DOWNLOAD = b"GET /stream?n=4000000000 HTTP/1.1\r\nHost: a\r\n\r\n"
UPGRADE = (b"GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
           b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
# A binary WebSocket message of 50,000 bytes.
MESSAGE = b"\x82\xfe\xc3\x50" + bytes(4 + 50_000)
DRAIN_GRACE = 0.5


class Site:
    """Where a server is, and what it can do."""

    def __init__(self, port, trust=None, has_files=False, has_http2=False, has_websocket=False):
        self.has_websocket = has_websocket
        self.port, self.has_files, self.has_http2 = port, has_files, has_http2
        self.security = trust and ssl.create_default_context(cafile=trust)

    def connect_plainly(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def connect(self):
        plain = self.connect_plainly()
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.security.wrap_socket(plain, server_hostname="localhost") if self.security else plain


def choose_request(site, dice):
    """Gives the path, the body to send, and the body to expect."""
    upload = dice.randbytes(dice.choice([10, 3000, 300_000]))
    count = dice.randrange(5000)
    choices = [("/", None, b"Hello, World!"), ("/echo", upload, upload),
               ("/sleep?ms=3", None, b"timer done"), ("/pool?ms=0", None, b"pool done"),
               (f"/stream?n={count}", None, None)]
    if site.has_files:
        choices += [(f"/files/{name}", None, data) for name, data in FILES.items()]
    path, body, expected = dice.choice(choices)
    return path, body, expected if expected is not None else b"".join(b"%d\n" % n for n in range(count))


def ask(client, path, body):
    client.request("POST" if body else "GET", path, body)
    response = client.getresponse()
    return response.status, response.read()


def browse(site, dice):
    """Gives the count of requests."""
    client = http.client.HTTPConnection("127.0.0.1", site.port)
    # It connects again by this after a `Connection: close`.
    client.connect = lambda: setattr(client, "sock", site.connect())
    count, last_asked = dice.choice([1, 40]), time.monotonic()
    with contextlib.closing(client):
        for _ in range(count):
            path, body, expected = choose_request(site, dice)
            idle_since, last_asked = last_asked, time.monotonic()
            try:
                answer = ask(client, path, body)
            except ConnectionError:
                # A client that was itself held up is rightly dropped by a worker that drains.
                if time.monotonic() - idle_since < DRAIN_GRACE:
                    raise
                client.close()
                answer = ask(client, path, body)
            assert answer == (200, expected), f"{path}: {answer[0]}"
            time.sleep(0.005)
    return count


def browse_slowly(site, dice):
    with site.connect() as client:
        for byte in b"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n":
            client.sendall(bytes([byte]))
            time.sleep(dice.random() / 30)
        answer = read_to_end(client)
    assert answer.startswith(b"HTTP/1.1 200") and answer.endswith(b"Hello, World!"), answer
    return 1


def multiplex(site, dice):
    """Many streams of one HTTP/2 connection, whose bodies arrive mixed."""
    path, body, expected = choose_request(site, dice)
    count = dice.choice([1, 8])
    answers = output_of("nghttp", "-m", count, *(["-d", "-"] if body else []),
                        f"http://127.0.0.1:{site.port}{path}", input=body)
    assert len(answers) == count * len(expected) and (count > 1 or answers == expected), path
    time.sleep(0.05)
    return count


def http2_requests(dice):
    """Frames that open some streams and reset others, cut off anywhere."""
    def frame(kind, flags, stream, payload):
        return len(payload).to_bytes(3, "big") + struct.pack("!BBI", kind, flags, stream) + payload

    wire = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, b"")
    for stream in range(1, 20, 2):
        path = dice.choice([b"/echo", b"/stream?n=4000000000", b"/files/large", b"/sleep?ms=200"])
        method, flags = (b"\x83", 4) if path == b"/echo" else (b"\x82", 5)
        wire += frame(1, flags, stream, method + b"\x86\x01\x01a\x04" + bytes([len(path)]) + path)
        wire += dice.choice([b"", frame(0, 0, stream, bytes(5000)), frame(3, 0, stream, bytes(4))])
    return wire[:dice.randrange(2 * len(wire))]


def echo(site, dice):
    with site.connect() as client, client.makefile("rb") as answers:
        for _ in range(20):
            message = dice.randbytes(dice.choice([1, 64, 50_000]))
            client.sendall(message)
            assert answers.read(len(message)) == message, "the echo differs"
            time.sleep(0.005)
    return 20


def converse(site, dice):
    with contextlib.closing(WebSocket("127.0.0.1", site.port)) as client:
        for _ in range(20):
            message = dice.randbytes(dice.choice([0, 64, 5000]))
            client.send(message, BINARY)
            assert client.receive() == message, "the echo differs"
            time.sleep(0.005)
    return 20


def misbehave(site, dice):
    """Stops anywhere in a request or a handshake, reads little or nothing, and mostly resets."""
    request = dice.choice([UPLOAD[:dice.choice([0, 9, 70, 50_000])], UPLOAD, DOWNLOAD,
                           dice.randbytes(200), b"GET /files/large HTTP/1.1\r\nHost: a\r\n\r\n" * 8,
                           b"GET /sleep?ms=200 HTTP/1.1\r\nHost: a\r\n\r\n"])
    if site.has_http2:
        request = http2_requests(dice)
    if site.has_websocket:
        request = UPGRADE + dice.choice([MESSAGE[:dice.randrange(50_000)], MESSAGE * 20, request])
    with contextlib.suppress(OSError), dice.choice([site.connect, site.connect_plainly])() as client:
        if dice.random() < 0.7:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.settimeout(0.2)
        client.sendall(request)
        if dice.random() < 0.5:
            client.recv(100)
        time.sleep(dice.choice([0, 0.02, 0.5]))
    time.sleep(0.05)
    return 1
