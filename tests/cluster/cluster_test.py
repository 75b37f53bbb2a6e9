import os
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from processes import children_of, wait_until

TALKER = Path(os.environ["RONDO_EXAMPLES"]).parent / "tests" / "cluster" / "talker"


class Cluster(unittest.TestCase):
    def start(self, behaviour):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.script, self.log = Path(folder.name) / "script", Path(folder.name) / "log"
        self.script.write_text(behaviour)
        with self.log.open("w") as log:
            self.primary = subprocess.Popen([TALKER, self.script], stdout=subprocess.PIPE,
                                            stderr=log, text=True)
        self.addCleanup(self.primary.communicate)
        self.addCleanup(self.primary.kill)

    def start_serving(self):
        self.start("serve")
        self.assertEqual(self.primary.stdout.readline(), "2 answered; 0; Limit exceeded\n")
        return children_of(self.primary.pid)

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log.read_text())

    def test_messages_pass_both_ways_and_a_stop_is_quiet(self):
        self.start_serving()
        self.primary.terminate()
        self.assertEqual((self.primary.wait(60), self.log.read_text()), (0, ""))

    def test_workers_that_crash_at_start_are_tried_again_and_then_given_up_visibly(self):
        self.start("crash")
        self.assertEqual(self.primary.wait(60), 1)
        log = self.log.read_text()
        self.assertIn(log.count("told to crash"), range(3, 7))
        self.assertIn("giving up on a worker's place after 3 failed starts", log)
        self.assertIn("keep workers running", log)

    def test_one_place_may_be_given_up_while_the_other_serves_and_a_reload_fills_it(self):
        first, second = self.start_serving()
        self.script.write_text("crash")
        os.kill(first, signal.SIGKILL)
        self.wait_for_log("giving up")
        wait_until(lambda: children_of(self.primary.pid) == {second})
        self.script.write_text("serve")
        self.primary.send_signal(signal.SIGHUP)
        self.wait_for_log("reloaded")
        wait_until(lambda: len(now := children_of(self.primary.pid)) == 2 and second not in now)

    def test_a_reload_whose_workers_never_get_ready_leaves_the_old_ones(self):
        workers = self.start_serving()
        self.script.write_text("hang")
        self.primary.send_signal(signal.SIGHUP)
        self.wait_for_log("did not get ready in time")
        self.wait_for_log("the reload failed; the old workers go on")
        wait_until(lambda: children_of(self.primary.pid) == workers)

    def test_a_stop_wins_over_a_respawn(self):
        for behaviour in ["crash", "hang"]:
            with self.subTest(behaviour):
                workers = self.start_serving()
                self.script.write_text(behaviour)
                os.kill(workers.pop(), signal.SIGKILL)
                self.wait_for_log("was killed by SIGKILL")
                self.primary.terminate()
                self.assertEqual(self.primary.wait(60), 0)


if __name__ == "__main__":
    unittest.main()
