import os
import re
import subprocess
import sys
import unittest

from harness import run


def simulate(*flags, **environment):
    return run("simulation", *flags, env={**os.environ, **environment})


def digest(ran):
    return re.fullmatch(r"digest ([0-9a-f]{16})", ran.stdout.splitlines()[-1])[1]


class Simulation(unittest.TestCase):
    def test_the_store_passes(self):
        ran = simulate("--seeds", 100)
        self.assertEqual((ran.returncode, ran.stderr), (0, ""), ran.stdout)

    def test_each_bug_is_found_and_replays_from_its_seed(self):
        for bug, symptom in [("no-sync", "lost the acknowledged write"), ("blind-retry", "twice")]:
            with self.subTest(bug):
                found = simulate("--seeds", 100, "--bug", bug)
                self.assertEqual(found.returncode, 1)
                self.assertIn(symptom, found.stdout)
                seed = re.search(r"RONDO_SIM_SEED=(\d+)", found.stdout)[1]
                self.assertEqual(simulate("--seed", seed, "--bug", bug).stdout, found.stdout)
                self.assertEqual(simulate("--bug", bug, RONDO_SIM_SEED=seed).stdout, found.stdout)
                self.assertEqual(simulate("--seed", seed).returncode, 0)

    def test_a_digest_depends_on_the_seed_alone(self):
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                digests = {digest(simulate("--seed", 7, *flags, RONDO_BACKEND=backend,
                                           TMPDIR=folder))
                           for backend in ["io_uring", "epoll"] for flags in [[], ["--trace"]]
                           for folder in ["/tmp", "/dev/shm"]}
            finally:
                busy.kill()
        self.assertEqual(len(digests), 1)
        self.assertNotIn(digest(simulate("--seed", 8)), digests)

    def test_the_trace_is_readable(self):
        self.assertRegex(simulate("--trace").stdout,
                         r'\d\.\d{6}s client1: port \d+ sends \d+ bytes "ADD client1 1 key\d\\n"')

    def test_an_unknown_bug_gives_one_line(self):
        ran = simulate("--bug", "gremlins")
        self.assertEqual((ran.returncode, ran.stdout, len(ran.stderr.splitlines())), (1, "", 1))


if __name__ == "__main__":
    unittest.main()
