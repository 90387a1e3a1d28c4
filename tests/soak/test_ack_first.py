"""The whole soak can fail: python3 test_ack_first.py FOLDER_OF_THE_PROGRAMS"""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path


def soak(*arguments: str) -> tuple[int, int, str]:
    """Kills consumers whose handlers are never idle. Returns the exit status, the number lost, and the output."""
    with tempfile.TemporaryDirectory() as results:
        command = [sys.executable, "-B", str(Path(__file__).with_name("driver.py")), *arguments]
        command += ["--programs", sys.argv[1], "--results", results, "--port", os.environ["CONSOOMER_TEST_BROKER_PORT"]]
        command += "--only kill-consumer --faults 10 --messages 500 --rate 300 --handler-ms 20 --time-limit 120".split()
        run = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    lost = re.search(r"^lost +(\d+)$", run.stdout, re.MULTILINE)
    assert lost is not None, run.stdout
    return run.returncode, int(lost[1]), run.stdout


class KilledConsumers(unittest.TestCase):
    def test_lose_nothing_when_they_ack_after_handling(self) -> None:
        status, lost, output = soak()
        self.assertEqual((status, lost), (0, 0), output)

    def test_fail_the_check_when_they_ack_before_handling(self) -> None:
        status, lost, output = soak("--ack-first", "--patience", "4")
        self.assertEqual(status, 1, output)
        self.assertGreater(lost, 0, output)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
