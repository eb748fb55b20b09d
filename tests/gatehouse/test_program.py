import subprocess
import sys

from tests.support import clean_env

REPORTS = "import atexit, gc; atexit.register(lambda: print(gc.isenabled()))"


def test_a_command_runs_with_garbage_collection_on(home):
    argv = [sys.executable, "-c", f"{REPORTS}; from gatehouse.cli import main; main()"]
    done = subprocess.run([*argv, "pairing", "list"], env=clean_env(home), capture_output=True)
    assert done.stdout.endswith(b"Nobody is paired.\nTrue\n")
