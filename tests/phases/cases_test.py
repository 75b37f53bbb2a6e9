import re
import unittest
from pathlib import Path

from harness import run


def cases(file):
    text = (Path(__file__).parent / "cases" / file).read_text()
    for block in re.split(r"^=== ", text, flags=re.M)[1:]:
        name, _, rest = block.partition("\n")
        source, expected = re.split(r"^---$", rest, flags=re.M)
        yield name, source, expected.split()


class Phases(unittest.TestCase):
    def check(self, file, count, *flags):
        found = list(cases(file))
        self.assertEqual(len(found), count)
        for name, source, expected in found:
            with self.subTest(name):
                ran = run("phase_trace", *flags, stdin=source)
                self.assertEqual((ran.returncode, ran.stderr, ran.stdout.split()), (0, "", expected))

    def test_named_cases_on_virtual_time(self):
        self.check("named.txt", 57, "--virtual-time")

    def test_generated_cases_on_virtual_time(self):
        self.check("generated.txt", 300, "--virtual-time")

    def test_timing_cases_on_virtual_time(self):
        self.check("timing.txt", 11, "--virtual-time")

    def test_named_cases_on_the_real_clock(self):
        self.check("named.txt", 57)

    def test_a_scenario_with_other_line_ends_gives_the_same_trace(self):
        ran = run("phase_trace", stdin="\ufeff# note\rtick\r\n\tlog b \r\n\r\nend\r\nlog a")
        self.assertEqual(ran.stdout, "a\nb\n")

    def test_a_bad_scenario_names_the_cause(self):
        for source, cause in [("log a\nwait 5\n", 'line 2: unknown statement "wait"'),
                              ("timeout t soon\nend\n", 'line 1: MS cannot be "soon"'),
                              ("tick\n", "a body has no end"),
                              ("tick\n" * 2000, "nest over 1000 deep"),
                              ("immediate i\ncancel x\nend\n", "nothing is named x")]:
            with self.subTest(source[:20]):
                ran = run("phase_trace", stdin=source)
                self.assertEqual(ran.returncode, 1)
                self.assertIn(cause, ran.stderr)


if __name__ == "__main__":
    unittest.main()
