import subprocess
import sys
import unittest
from pathlib import Path

from harness import example

CHECKER = Path(__file__).parent / "conformance" / "check.py"


class Conformance(unittest.TestCase):
    def test_http_server_passes_every_case(self):
        ran = subprocess.run([sys.executable, CHECKER, "--", example("http_server"), "--port", "0"],
                             capture_output=True, text=True, check=False)
        self.assertEqual(ran.stdout, "70 passed, 0 failed\n", ran.stderr)


if __name__ == "__main__":
    unittest.main()
