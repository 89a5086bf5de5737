import subprocess
import sys

SCRIPT = """
import time
from driftline.compute.background import in_background

in_background(lambda: time.sleep(600))
in_background(lambda: (time.sleep(0.3), print("finished")))
"""


def test_abandoned_work_may_finish_but_cannot_keep_the_process_alive():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, "finished\n")
