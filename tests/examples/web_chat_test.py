import gzip
import json
import os
import subprocess
import tempfile
import unittest
from contextlib import closing
from pathlib import Path

from harness import MIB, Server
from processes import wait_until
from web_chat_client import Member, fetch, upload
from websocket_client import BINARY, Closed, Refused, WebSocket

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


class WebChat(unittest.TestCase):
    def setUp(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.log = Path(folder) / "log"
        with self.log.open("w") as log:
            self.server = self.enterContext(Server("web_chat", stderr=log, cwd=folder))

    def join(self, *args, **query):
        return self.enterContext(closing(Member(self.server, *args, **query)))

    def assert_closed(self, member, code, reason=""):
        with self.assertRaises(Closed) as caught:
            member.wait_for()
        self.assertEqual(caught.exception.code, code)
        self.assertIn(reason, caught.exception.reason)

    def assert_reply(self, reply, status, text):
        self.assertEqual(reply.status, status)
        self.assertIn(text, reply.body.decode())

    def test_the_page_is_compressed_guarded_and_logged(self):
        for target in ["/", "/chat.css", "/chat.js"]:
            reply = fetch(self.server, target, headers={"Accept-Encoding": "gzip"})
            self.assertEqual(gzip.decompress(reply.body), fetch(self.server, target).body)
            self.assertIn("default-src 'self'", reply.headers["Content-Security-Policy"])
            wait_until(lambda: f'"GET {target} HTTP/1.1" 200' in self.log.read_text())

    def test_the_name_is_kept_in_a_cookie(self):
        self.assert_reply(fetch(self.server, "/api/session", cookie=""), 401, "name")
        cookie = fetch(self.server, "/name", b"name=Zo%C3%AB%3B+x", FORM).headers["Set-Cookie"]
        self.assertIn("HttpOnly", cookie)
        session = fetch(self.server, "/api/session", cookie=cookie.split(";")[0])
        self.assertEqual(json.loads(session.body)["name"], "Zoë; x")

    def test_a_bad_name_gets_400(self):
        for name, cause in [("", "missing"), ("%FF", "UTF-8"), ("a%00", "NUL"), ("a" * 65, "64")]:
            pair = f"name={name}"
            self.assert_reply(fetch(self.server, "/name", pair.encode(), FORM), 400, cause)
            self.assert_reply(fetch(self.server, "/api/session", cookie=pair), 400, cause)

    def test_an_upgrade_needs_a_name_and_the_pages_origin(self):
        elsewhere = {"Cookie": "name=ann", "Origin": "http://elsewhere.invalid"}
        for headers, status in [({}, 401), (elsewhere, 403)]:
            with self.assertRaises(Refused) as caught:
                WebSocket(self.server.host, self.server.port, "/api/live?room=a", headers)
            self.assertEqual(caught.exception.status, status)

    def test_a_message_reaches_its_room_and_no_other(self):
        ann, bob, other = self.join(), self.join(name="bob"), self.join("other")
        stored = ann.say("<script>é\n")
        self.assertEqual(bob.texts(1), ["<script>é\n"])
        self.assertEqual((bob.messages[0]["id"], bob.messages[0]["author"]), (stored["id"], "ann"))
        other.say("elsewhere")
        self.assertEqual(other.texts(1), ["elsewhere"])
        session = json.loads(fetch(self.server, "/api/session").body)
        self.assertEqual(session["rooms"], ["other", "general"])

    def test_a_post_that_is_sent_again_is_stored_once(self):
        first = self.join().say("once")
        again = self.join(after=0)
        self.assertEqual(again.say("once"), first)
        again.say("next")
        self.assertEqual(again.texts(2), ["once", "next"])

    def test_a_joiner_gets_the_newest_and_one_that_returns_all_that_it_missed(self):
        ann = self.join()
        texts = [str(number) for number in range(250)]
        ids = [ann.say(text)["id"] for text in texts]
        for query, expected in [({}, texts[-50:]), ({"after": ids[9]}, texts[10:]),
                                ({"after": 1 << 62}, [])]:
            joiner = self.join(**query)
            joiner.wait_for("live")
            self.assertEqual(joiner.texts(0), expected)

    def test_a_bad_post_gets_an_error_and_the_connection_goes_on(self):
        ann = self.join()
        for frame, cause in [(b"{", "JSON"), (b"[" * 30_000, "JSON"), (b'{"text":"a"}', "key"),
                             (b'{"key":"k","text":1}', "text"),
                             (b'{"key":"k","text":"\xff"}', "JSON"),
                             (b'{"key":"k","text":"\\ud800"}', "JSON"),
                             (b'{"key":"k","text":"a\\u0000"}', "NUL"),
                             (b'{"key":"k","text":"%s"}' % (b"a" * 4001), "4000")]:
            ann.send(frame, BINARY)
            answer = ann.answer()
            self.assertIn(cause, answer["text"])
            self.assertFalse(answer["retry"])
        ann.say("a" * 4000, "k")
        self.assertEqual(ann.texts(1), ["a" * 4000])
        ann.send(b" " * 40_000)
        self.assert_closed(ann, 1009)

    def test_a_bad_room_or_id_closes_with_the_reason(self):
        self.assert_closed(self.join(b"\xff"), 1008, "UTF-8")
        self.assert_closed(self.join(""), 1008, "room is missing")
        self.assert_closed(self.join(after="soon"), 1008, "number")

    def test_open_rooms_are_bounded_and_freed(self):
        members = [self.join(str(number)) for number in range(500)]
        for member in members:
            member.wait_for("live")
        self.assert_closed(self.join("one more"), 1013, "Too many rooms")
        self.assertEqual(self.join("7").say("still open")["type"], "ack")
        members[0].close()

        def can_join():
            try:
                return self.join("one more").wait_for("live")
            except Closed:
                return None
        wait_until(can_join)

    def test_the_oldest_messages_are_forgotten(self):
        ann = self.join()
        for batch in range(51):
            for number in range(100):
                ann.post(str(100 * batch + number))
            for _ in range(100):
                ann.answer()
        self.assertEqual(ann.texts(5100), [str(number) for number in range(5100)])
        self.assertEqual(self.join(after=0).texts(1), ["100"])

    def test_an_upload_is_announced_once_and_served_as_an_attachment(self):
        ann, content = self.join(), os.urandom(200_000)
        reply = upload(self.server, "k", "<script>é.html".encode(), content)
        self.assertEqual(upload(self.server, "k", b"again", content).body, reply.body)
        ann.say("next")
        self.assertEqual(ann.texts(2), ["<script>é.html", "next"])
        self.assertEqual(ann.messages[0]["file_size"], len(content))
        file = fetch(self.server, f"/api/files/{json.loads(reply.body)['id']}")
        self.assertEqual(file.body, content)
        self.assertEqual(file.headers["Content-Type"], "application/octet-stream")
        self.assertEqual(file.headers["X-Content-Type-Options"], "nosniff")
        self.assertEqual(file.headers["Content-Disposition"],
                         "attachment; filename*=UTF-8''%3Cscript%3E%C3%A9.html")
        self.assert_reply(fetch(self.server, f"/api/files/{ann.messages[1]['id']}"), 404, "file")

    def test_a_bad_upload_is_refused_with_the_cause(self):
        self.assert_reply(upload(self.server, "k", b"a", bytes(8 * MIB + 1)), 413, "too large")
        self.assert_reply(upload(self.server, "k", b"\xff", b"a"), 400, "UTF-8")
        self.assert_reply(upload(self.server, "k", b"", b"a"), 400, "file name")
        self.assert_reply(upload(self.server, "", b"a", b"a"), 400, "key")
        self.assert_reply(upload(self.server, "k", b"a", b"a", room="a\0"), 400, "NUL")
        self.assert_reply(fetch(self.server, "/api/files?room=a&key=k", b"a", FORM), 415, "form")
        self.assert_reply(fetch(self.server, "/api/files/first"), 400, "number")

    def test_the_oldest_files_are_forgotten(self):
        replies = [upload(self.server, str(key), b"a", bytes(8 * MIB)) for key in range(9)]
        oldest, next_oldest = (f"/api/files/{json.loads(each.body)['id']}" for each in replies[:2])
        self.assert_reply(fetch(self.server, oldest), 404, "no longer kept")
        self.assertEqual(len(fetch(self.server, next_oldest).body), 8 * MIB)

    def test_sigterm_closes_with_1001_and_exits_cleanly(self):
        server = Server("web_chat", stderr=subprocess.PIPE)
        self.addCleanup(server.kill)
        with closing(Member(server)) as ann:
            ann.say("hello")
            server.process.terminate()
            self.assert_closed(ann, 1001)
        self.assertEqual(server.process.wait(60), 0)
        self.assertRegex(server.process.stderr.read(), r'\A.*"GET /api/live.* 101 .*\n\Z')


if __name__ == "__main__":
    unittest.main()
