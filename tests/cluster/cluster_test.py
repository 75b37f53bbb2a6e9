import os
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from processes import children_of, is_running, wait_until

TALKER = Path(os.environ["RONDO_EXAMPLES"]).parent / "tests" / "talker"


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

    def start_serving(self, behaviour="serve"):
        self.start(behaviour)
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

    def test_a_second_failure_beside_one_that_was_caught_is_only_logged(self):
        workers = self.start_serving("catch")
        self.assertEqual(self.log.read_text(), "rondo: a further failure: refused\n" * 3)
        self.assertEqual(children_of(self.primary.pid), workers)
        self.primary.terminate()
        self.assertEqual(self.primary.wait(60), 0)

    def test_a_broadcast_that_times_out_leaves_the_links_working(self):
        self.start("slow")
        self.assertEqual(self.primary.stdout.readline(), "Timed out\n")
        for worker in children_of(self.primary.pid):
            os.kill(worker, signal.SIGUSR1)
        self.assertEqual(self.primary.stdout.readline(), "delivered\n")

    def test_all_that_draining_workers_send_is_received(self):
        self.start("farewell")
        self.assertEqual(self.primary.stdout.readline(), "started\n")
        self.primary.terminate()
        self.assertEqual(self.primary.stdout.readline(), "received 100\n")
        self.assertEqual((self.primary.wait(20), self.log.read_text()), (0, ""))

    def test_no_worker_is_killed_after_the_whole_cluster_was_stopped(self):
        workers = self.start_serving()
        for pid in [self.primary.pid, *workers]:
            os.kill(pid, signal.SIGSTOP)
        time.sleep(2.5)
        for pid in [self.primary.pid, *workers]:
            os.kill(pid, signal.SIGCONT)
            time.sleep(0.1)
        self.assertEqual((children_of(self.primary.pid), self.log.read_text()), (workers, ""))

    @unittest.skipUnless(os.geteuid() == 0, "setuid needs root")
    def test_a_worker_that_changed_its_user_ends_when_the_primary_is_killed(self):
        workers = self.start_serving("setuid")
        self.primary.kill()
        wait_until(lambda: not any(map(is_running, workers)))

    def test_workers_that_drain_for_long_are_capped_at_four_times_their_number(self):
        self.start("linger")
        seen = set()
        while self.log.read_text().count("at max_processes; killing it") < 4:
            alive = {pid for pid in children_of(self.primary.pid) if is_running(pid)}
            self.assertLessEqual(len({pid for pid in alive if is_running(pid)}), 8)
            seen |= alive
            self.assertLess(len(seen), 30)
        self.primary.terminate()
        self.primary.send_signal(signal.SIGINT)
        self.assertEqual(self.primary.wait(60), 0)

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
