import json
import os
import selectors
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from harness import MIB, Server, run
from processes import wait_until
from web_chat_client import Member, fetch, upload
from websocket_client import Closed

INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)


class Postgres:
    """A server of its own, in a temporary folder and on loopback."""

    def __init__(self, folder):
        # PostgreSQL refuses to run as root.
        self.options = {"cwd": folder, "user": "nobody" if os.geteuid() == 0 else None}
        if self.options["user"]:
            shutil.chown(folder, "nobody")
        subprocess.run([INITDB, "-D", "data", "-U", "chat", "-A", "trust", "-E", "UTF8",
                        "--no-locale", "--no-sync"], check=True, stdout=subprocess.DEVNULL,
                       **self.options)
        # A bound socket keeps the port from other programs while the server is down.
        self.reservation = socket.socket()
        self.reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reservation.bind(("127.0.0.1", 0))
        self.port = self.reservation.getsockname()[1]
        self.start()

    def url(self, database):
        return f"postgresql://chat@127.0.0.1:{self.port}/{database}"

    def start(self):
        self.process = subprocess.Popen(
            [INITDB.with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port),
             "-k", "", "-F"], stderr=subprocess.DEVNULL, **self.options)
        ask = [INITDB.with_name("pg_isready"), "-q", "-d", self.url("postgres")]
        wait_until(lambda: subprocess.run(ask, check=False).returncode == 0)

    def stop(self, how=signal.SIGINT):
        """SIGINT is a fast shutdown, and SIGQUIT one that needs crash recovery."""
        self.process.send_signal(how)
        self.process.wait(60)

    def close(self):
        self.stop()
        self.reservation.close()

    def psql(self, database):
        return [INITDB.with_name("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", self.url(database)]

    def sql(self, database, statement):
        return subprocess.check_output([*self.psql(database), "-c", statement], text=True).split()


class WebChatOnPostgres(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = cls.enterClassContext(tempfile.TemporaryDirectory())
        cls.postgres = cls.enterClassContext(closing(Postgres(folder)))

    def setUp(self):
        self.database = self._testMethodName[:60]
        self.postgres.sql("postgres", f"CREATE DATABASE {self.database}")
        self.threads = self.enterContext(ThreadPoolExecutor(8))

    def start(self, *flags):
        server = Server("web_chat", "--postgres", self.postgres.url(self.database), *flags,
                        stderr=subprocess.DEVNULL)
        self.addCleanup(server.kill)
        return server

    def join(self, server, **query):
        member = self.enterContext(closing(Member(server, **query)))
        member.wait_for("live")
        return member

    def sql(self, statement):
        return self.postgres.sql(self.database, statement)

    def stored(self):
        return self.sql("SELECT text FROM chat_messages ORDER BY id")

    def blocked(self):
        """The server's processes that wait for a lock."""
        return self.sql("""SELECT pid FROM pg_stat_activity
                           WHERE wait_event_type = 'Lock' AND datname = current_database()""")

    @contextmanager
    def holding(self, statement):
        """Keeps the statement's transaction open, and then rolls it back."""
        with subprocess.Popen(self.postgres.psql(self.database), stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, text=True) as psql:
            print(f"BEGIN; {statement}; SELECT 'held';", file=psql.stdin, flush=True)
            self.assertIn("held\n", iter(psql.stdout.readline, ""))
            yield
            psql.communicate("ROLLBACK;", timeout=60)

    def test_a_database_that_cannot_be_reached_gives_one_line(self):
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            for url, cause in [(f"postgresql://127.0.0.1:{deaf.getsockname()[1]}", "refused"),
                               (self.postgres.url("missing"), "does not exist"),
                               ("colour=red", "colour")]:
                ran = run("web_chat", "--port", 0, "--postgres", url)
                self.assertEqual((ran.returncode, ran.stdout), (1, ""))
                self.assertRegex(ran.stderr, rf"\Aweb_chat: PostgreSQL: .*{cause}.*\n\Z")

    def test_instances_that_start_together_share_one_schema(self):
        with self.holding("SELECT pg_advisory_xact_lock(hashtext('chat_messages'))"):
            starting = [self.threads.submit(self.start) for _ in range(3)]
            wait_until(lambda: len(self.blocked()) == 3)
        members = [self.join(each.result()) for each in starting]
        members[0].say("'); DROP TABLE chat_messages; -- é", "k")
        for member in members:
            self.assertEqual(member.texts(1), ["'); DROP TABLE chat_messages; -- é"])
        self.assertEqual(self.sql("SELECT count(*) FROM chat_counter"), ["1"])

    def test_restarts_lose_and_repeat_no_acknowledged_message(self):
        servers = [self.start(), self.start()]
        readers = [self.join(server) for server in servers]
        acknowledged, finished = [], []

        def write(member, prefix):
            while not finished:
                text = f"{prefix}-{len(acknowledged)}"
                acknowledged.append((member.say_until_stored(text)["id"], text))

        def await_progress():
            goal = len(acknowledged) + 60
            wait_until(lambda: len(acknowledged) >= goal)

        self.addCleanup(finished.append, True)
        writers = [self.threads.submit(write, self.join(server), number)
                   for number, server in enumerate(2 * servers)]
        for how in [signal.SIGINT, signal.SIGQUIT]:
            await_progress()
            readers += [self.join(server, after=0) for server in servers]
            self.postgres.stop(how)
            self.assertEqual(fetch(servers[0], "/api/session").status, 503)
            self.postgres.start()
        await_progress()
        finished.append(True)
        for writer in writers:
            writer.result()
        readers[0].say_until_stored("last")
        expected = [text for _, text in sorted(acknowledged)] + ["last"]
        self.assertEqual(self.stored(), expected)
        for reader in readers:
            self.assertEqual(reader.texts(len(expected)), expected)

    def test_what_is_stored_while_listen_is_down_is_delivered(self):
        ann = self.join(self.start())
        ann.say("before")
        ann.texts(1)
        # The pool's idle connection goes on working, but the listener cannot return.
        self.postgres.sql("postgres", f"ALTER DATABASE {self.database} ALLOW_CONNECTIONS false")
        ended = self.postgres.sql("postgres", f"""SELECT pg_terminate_backend(pid, 60000)
            FROM pg_stat_activity WHERE datname = '{self.database}' AND query LIKE '%id > $1%'""")
        self.assertEqual(ended, ["t"])
        texts = [str(number) for number in range(150)]
        self.assertEqual({ann.say(text)["type"] for text in texts}, {"ack"})
        self.assertEqual(ann.texts(0), ["before"])
        self.postgres.sql("postgres", f"ALTER DATABASE {self.database} ALLOW_CONNECTIONS true")
        self.assertEqual(ann.texts(151), ["before", *texts])

    def test_a_slow_commit_is_not_overtaken(self):
        ann, bob = self.join(self.start("--timeout", 60)), self.join(self.start("--timeout", 60))
        # The first post takes its id, and then waits for this row with the same key to go.
        with self.holding("""INSERT INTO chat_messages (id, room, key, author, text, file)
                             VALUES (-1, 'general', 'slow', '', '', '')"""):
            ann.post("slow")
            wait_until(self.blocked)
            bob.post("fast")
            wait_until(lambda: len(self.blocked()) == 2)
        self.assertEqual([ann.texts(2), bob.texts(2)], 2 * [["slow", "fast"]])

    def test_a_key_and_a_file_count_on_every_instance(self):
        first, second = self.start(), self.start()
        self.assertEqual(self.join(first).say("once"), self.join(second).say("once"))
        for key, content in [("large", os.urandom(4 * MIB + 1)), ("empty", b"")]:
            stored = json.loads(upload(first, key, key.encode(), content).body)
            file = fetch(second, f"/api/files/{stored['id']}")
            self.assertEqual((file.status, file.body), (200, content))
        self.assertEqual(self.join(second).texts(3), ["once", "large", "empty"])
        self.assertEqual(json.loads(fetch(second, "/api/session").body)["rooms"], ["general"])

    def test_a_query_that_times_out_is_cancelled_on_the_server(self):
        server = self.start("--timeout", 2)
        ann = self.join(server)
        with self.holding("SELECT FROM chat_counter FOR UPDATE"):
            answer = ann.say("late")
            self.assertEqual((answer["type"], answer["retry"]), ("error", True))
            # A process that waits for a lock does not notice that its client has closed.
            wait_until(lambda: not self.blocked())
        ann.say_until_stored("next")
        self.assertEqual(self.stored(), ["next"])

    def test_a_full_pool_refuses_at_once_and_leaves_the_loop_free(self):
        server = self.start("--timeout", 60)
        members = [self.join(server, room=str(number % 400)) for number in range(8 + 1000 + 1)]
        answered = self.enterContext(selectors.DefaultSelector())
        with self.holding("SELECT FROM chat_counter FOR UPDATE"):
            for number, member in enumerate(members):
                answered.register(member, selectors.EVENT_READ)
                member.post(str(number))
            [(refused, _)] = answered.select(60)
            self.assertIn("busy", refused.fileobj.answer()["text"])
            wait_until(lambda: len(self.blocked()) == 8)
            self.assertEqual(fetch(server, "/").status, 200)
        members.remove(refused.fileobj)
        self.assertEqual({member.answer()["type"] for member in members}, {"ack"})

    def test_sigterm_cancels_a_blocked_query_and_exits_cleanly(self):
        server = self.start("--timeout", 60)
        ann = self.join(server)
        with self.holding("SELECT FROM chat_counter FOR UPDATE"):
            ann.post("blocked")
            wait_until(self.blocked)
            server.process.terminate()
            self.assertRaises(Closed, ann.answer)
            ann.close()
            self.assertEqual(server.process.wait(60), 0)
            wait_until(lambda: not self.blocked())
        self.assertEqual(self.stored(), [])


if __name__ == "__main__":
    if INITDB is None:
        print("skipped: PostgreSQL is not installed")
        sys.exit(77)
    unittest.main()
