"""A small blocking WebSocket client (RFC 6455) for servers that send no fragments."""

import base64
import os
import socket
from collections.abc import Mapping

TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
ABNORMAL = 1006


class Refused(Exception):
    """The server answered the upgrade with another status than 101."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status


class Closed(Exception):
    """The server sent a Close frame, or the connection ended without one."""

    def __init__(self, code: int, reason: str = "") -> None:
        super().__init__(code, reason)
        self.code, self.reason = code, reason


class WebSocket:
    def __init__(self, host: str, port: int, target: str = "/",
                 headers: Mapping[str, str] | None = None) -> None:
        self._socket = socket.create_connection((host, port), timeout=60)
        self._input = self._socket.makefile("rb")
        fields = {"Host": f"{host}:{port}", "Connection": "Upgrade", "Upgrade": "websocket",
                  "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
                  "Sec-WebSocket-Version": "13", **(headers or {})}
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self._socket.sendall(f"GET {target} HTTP/1.1\r\n{lines}\r\n".encode())
        status = int(self._input.readline().split()[1])
        while self._input.readline().strip():
            pass
        if status != 101:
            self.close()
            raise Refused(status)

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        """Drops the connection without a Close frame."""
        self._input.close()
        self._socket.close()

    def send(self, payload: bytes, opcode: int = TEXT) -> None:
        size = len(payload)
        if size < 126:
            length = bytes([0x80 | size])
        elif size < 1 << 16:
            length = b"\xfe" + size.to_bytes(2, "big")
        else:
            length = b"\xff" + size.to_bytes(8, "big")
        mask = os.urandom(4)
        masked = bytes(byte ^ mask[index % 4] for index, byte in enumerate(payload))
        self._socket.sendall(bytes([0x80 | opcode]) + length + mask + masked)

    def receive(self) -> bytes:
        """Gives the next message, and answers the pings before it. Raises Closed at the end."""
        while True:
            first, size = self._read(2)
            if size >= 126:
                size = int.from_bytes(self._read(2 if size == 126 else 8), "big")
            opcode, payload = first & 0x0f, self._read(size)
            if opcode == CLOSE:
                raise Closed(int.from_bytes(payload[:2], "big"), payload[2:].decode())
            if opcode == PING:
                self.send(payload, PONG)
            elif opcode != PONG:
                return payload

    def _read(self, size: int) -> bytes:
        data = self._input.read(size)
        if len(data) < size:
            raise Closed(ABNORMAL)
        return data
