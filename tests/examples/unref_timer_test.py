import unittest
from concurrent.futures import ThreadPoolExecutor

from harness import run


class UnrefTimer(unittest.TestCase):
    def test_it_fires_only_while_the_other_keeps_the_loop_alive(self):
        with ThreadPoolExecutor() as both:
            short, long = both.map(lambda seconds: run("unref_timer", seconds), [0.5, 3600])
        events = lambda ran: [line.split(" at ")[0] for line in ran.stdout.splitlines()]
        self.assertEqual(events(short), ["unref'd timer fired", "ref'd timer fired", "exit"])
        self.assertEqual(events(long), ["ref'd timer fired", "exit"])
        self.assertEqual((short.returncode, long.returncode), (0, 0))


if __name__ == "__main__":
    unittest.main()
