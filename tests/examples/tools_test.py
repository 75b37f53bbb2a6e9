"""The examples that work on files, processes, datagrams and names."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from harness import MIB, SANITIZED, Server, example, run

GIB = 1024 * MIB


def has_ended(pid):
    """Waits for that. An orphan stays a zombie where nothing reaps it."""
    for _ in range(6000):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z":
                return True
        except (FileNotFoundError, ProcessLookupError):
            return True
        time.sleep(0.01)
    return False


class ToolTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def start(self, name, *args):
        process = subprocess.Popen([example(name), *map(str, args)], stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def assert_refused(self, ran, cause):
        self.assertEqual((ran.returncode, ran.stdout), (1, ""))
        self.assertEqual(len(ran.stderr.splitlines()), 1, ran.stderr)
        self.assertIn(cause, ran.stderr)


class CopyFile(ToolTest):
    def test_it_copies_a_5_gib_sparse_file_in_constant_memory(self):
        pieces = {0: os.urandom(MIB), 4 * GIB - 16 * MIB: os.urandom(32 * MIB)}
        with open(self.folder / "from", "wb") as source:
            for offset, piece in pieces.items():
                os.pwrite(source.fileno(), piece, offset)
            source.truncate(5 * GIB)
        # The limit counts the heap and the threads' stacks; a sanitizer reserves far more.
        limit = "" if SANITIZED else "ulimit -s 1024; ulimit -d 16384;"
        subprocess.run(["sh", "-c", limit + 'exec "$0" from to', example("copy_file")],
                       cwd=self.folder, check=True)
        with open(self.folder / "to", "rb") as copy:
            fd = copy.fileno()
            self.assertEqual(os.fstat(fd).st_size, 5 * GIB)
            self.assertLess(os.fstat(fd).st_blocks * 512, 64 * MIB)
            for offset, piece in pieces.items():
                self.assertTrue(os.pread(fd, len(piece), offset) == piece)
        # With the pieces checked and zeroed, all that is not a hole must be zeros.
        with open(self.folder / "to", "r+b", buffering=0) as copy:
            for offset, piece in pieces.items():
                os.pwrite(copy.fileno(), bytes(len(piece)), offset)
            os.pwrite(copy.fileno(), b"\0", 5 * GIB - 1)
            end = 0
            while end < 5 * GIB:
                begin = copy.seek(end, os.SEEK_DATA)
                end = copy.seek(begin, os.SEEK_HOLE)
                self.assertFalse(os.pread(copy.fileno(), end - begin, begin).strip(b"\0"))

    def test_it_copies_into_a_folder_and_from_a_pipe(self):
        self.assertEqual(run("copy_file", "/dev/stdin", self.folder, stdin="text").returncode, 0)
        self.assertEqual((self.folder / "stdin").read_text(), "text")

    def test_a_failure_gives_one_line(self):
        self.assert_refused(run("copy_file", "/no/file", self.folder / "to"),
                            "open /no/file: No such file or directory")
        self.assert_refused(run("copy_file", __file__, "/dev/full"), "No space left on device")
        self.assert_refused(run("copy_file", __file__), "DST is missing")


class TailFile(ToolTest):
    def test_it_follows_across_rotation_and_truncation(self):
        path = self.folder / "log"
        path.write_bytes(b"".join(b"%d\n" % number for number in range(30_000)))
        tail = self.start("tail_file", "-n", 2, path)

        def expect(text):
            self.assertEqual(tail.stdout.read(len(text)), text)

        expect(b"29998\n29999\n")
        with open(path, "ab", buffering=0) as log:
            log.write(b"added\n")
            expect(b"added\n")
            path.rename(self.folder / "log.1")
            path.touch()
            log.write(b"late\n")
            expect(b"late\n")
        for text in b"rotated\n", b"cut\n", b"cut, and longer than it was\n":
            path.write_bytes(text)
            expect(text)
        path.unlink()
        path.write_bytes(b"made again\n")
        expect(b"made again\n")

    def test_a_failure_gives_one_line(self):
        self.assert_refused(run("tail_file", "/no/file"), "open /no/file: No such file")
        self.assert_refused(run("tail_file", self.folder), "not a regular file")


class RunJobs(ToolTest):
    def test_10000_jobs_leave_no_zombie_and_no_descriptor(self):
        count = 500 if SANITIZED else 10_000
        runner = self.start("run_jobs", "-j", 8)

        def run_batch(numbers):
            runner.stdin.write(b"".join(b"echo %d\n" % number for number in numbers))
            runner.stdin.flush()
            self.assertEqual(sorted(int(runner.stdout.readline()) for _ in numbers), list(numbers))
            return len(os.listdir(f"/proc/{runner.pid}/fd"))

        at_first = run_batch(range(1))
        for first in range(0, count, 500):
            self.assertEqual(run_batch(range(first, first + 500)), at_first)
        for status in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                parent = status.read_bytes().rpartition(b") ")[2].split()[1]
                self.assertNotEqual(int(parent), runner.pid)
        runner.stdin.close()
        self.assertEqual(runner.wait(), 0)

    def test_each_output_is_whole(self):
        jobs = "".join(f"yes {letter} | head -n 100000\n" for letter in "abcdef")
        output = run("run_jobs", "-j6", stdin=jobs).stdout
        self.assertEqual(len(output), 1_200_000)
        for letter in "abcdef":
            self.assertTrue(f"{letter}\n" * 100_000 in output)

    def test_a_failure_is_named_and_the_rest_still_run(self):
        ran = run("run_jobs", "-j1", stdin="echo oops >&2; exit 3\n\nkill $$\ncat\necho last\n")
        self.assertEqual((ran.returncode, ran.stdout), (1, "last\n"))
        self.assertEqual(ran.stderr.splitlines(), [
            "oops", "run_jobs: line 1 exited with code 3: echo oops >&2; exit 3",
            "run_jobs: line 3 was killed by SIGTERM: kill $$"])

    def test_it_takes_a_list_as_editors_save_it(self):
        ran = run("run_jobs", "-j1", stdin="\ufeffecho a\r\n\r\n \t\r\n# note\r\necho b",
                  encoding="utf-8")
        self.assertEqual((ran.returncode, ran.stdout, ran.stderr), (0, "a\nb\n", ""))
        self.assert_refused(run("run_jobs", stdin="e\0c\0h\0o\0\n\0"), "save the commands as UTF-8")
        self.assert_refused(run("run_jobs", stdin="echo a\recho b\r"), "line 1 has a NUL or a lone CR")
        self.assert_refused(run("run_jobs", "-j", 0), '-j cannot be "0"')

    def test_a_timeout_ends_what_a_job_left_running_and_keeps_its_output(self):
        ran = run("run_jobs", "--timeout", 1, stdin="sleep 600 & echo $!\n")
        self.assertEqual(ran.returncode, 1)
        self.assertIn("line 1 timed out", ran.stderr)
        self.assertTrue(has_ended(int(ran.stdout)))

    def test_an_interrupt_ends_the_jobs(self):
        os.mkfifo(self.folder / "pid")
        runner = self.start("run_jobs")
        runner.stdin.write(f"sleep 600 & echo $! > '{self.folder}/pid'; wait\n".encode())
        runner.stdin.flush()
        sleeper = int((self.folder / "pid").read_text())
        runner.send_signal(signal.SIGINT)
        self.assertEqual(runner.wait(), 128 + signal.SIGINT)
        self.assertTrue(has_ended(sleeper))


class UdpEcho(ToolTest):
    def test_it_echoes_datagrams_of_any_size(self):
        with Server("udp_echo") as server, socket.socket(type=socket.SOCK_DGRAM) as client:
            client.settimeout(60)
            client.connect((server.host, server.port))
            for burst in [b""], [os.urandom(65507)], [b"%d" % number for number in range(40)]:
                for message in burst:
                    client.send(message)
                self.assertEqual(sorted(client.recv(65536) for _ in burst), sorted(burst))
            self.assert_refused(run("udp_echo", "--port", server.port), "Address already in use")


class Resolve(ToolTest):
    def test_it_prints_addresses_and_names(self):
        self.assertIn("127.0.0.1", run("resolve", "localhost").stdout.split())
        self.assertEqual(run("resolve", "0::1").stdout, "::1\n")
        self.assertEqual(run("resolve", "--reverse", "127.0.0.1").stdout.strip(),
                         socket.getnameinfo(("127.0.0.1", 0), 0)[0])
        self.assert_refused(run("resolve", "--reverse", "localhost"), "is not an IP address")


if __name__ == "__main__":
    unittest.main()
