"""Speaks web_chat's protocol, as its page does."""

import json
from collections.abc import Mapping
from http.client import HTTPConnection, HTTPMessage
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote, urlencode

from websocket_client import WebSocket

Frame = dict[str, Any]


class Address(Protocol):
    host: str
    port: int


class Reply(NamedTuple):
    status: int
    headers: HTTPMessage
    body: bytes


def fetch(server: Address, target: str, body: bytes | None = None,
          headers: Mapping[str, str] | None = None, cookie: str = "name=ann") -> Reply:
    connection = HTTPConnection(server.host, server.port, timeout=60)
    try:
        connection.request("GET" if body is None else "POST", target, body,
                           {"Cookie": cookie, **(headers or {})})
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read())
    finally:
        connection.close()


def upload(server: Address, key: str, name: bytes, content: bytes, room: str = "general") -> Reply:
    boundary = b"--a-boundary-that-no-content-has"
    body = (b'%s\r\nContent-Disposition: form-data; name="file"; filename="%s"\r\n'
            b"Content-Type: text/html\r\n\r\n%s\r\n%s--\r\n" % (boundary, name, content, boundary))
    return fetch(server, "/api/files?" + urlencode({"room": room, "key": key}), body,
                 {"Content-Type": "multipart/form-data; boundary=" + boundary[2:].decode()})


class Member(WebSocket):
    """A user in a room. `messages` gathers those that arrive during any wait."""

    def __init__(self, server: Address, room: str | bytes = "general", name: str = "ann",
                 **query: object) -> None:
        super().__init__(server.host, server.port,
                         "/api/live?" + urlencode({"room": room, **query}),
                         {"Cookie": "name=" + quote(name, safe="")})
        self.messages: list[Frame] = []

    def wait_for(self, *types: str) -> Frame:
        while True:
            frame: Frame = json.loads(self.receive())
            if frame["type"] == "message":
                self.messages.append(frame)
            if frame["type"] in types:
                return frame

    def texts(self, count: int) -> list[str]:
        """Those of all messages, once there are at least `count`."""
        while len(self.messages) < count:
            self.wait_for("message")
        return [message["text"] for message in self.messages]

    def post(self, text: str, key: str | None = None) -> None:
        self.send(json.dumps({"key": text if key is None else key, "text": text}).encode())

    def answer(self) -> Frame:
        return self.wait_for("ack", "error")

    def say(self, text: str, key: str | None = None) -> Frame:
        self.post(text, key)
        return self.answer()

    def say_until_stored(self, text: str) -> Frame:
        while (answer := self.say(text))["type"] != "ack":
            assert answer["retry"], answer
        return answer
