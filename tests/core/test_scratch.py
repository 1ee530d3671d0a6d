import subprocess
import sys

from roadeta.core.scratch import scratch_folder
from tests.services import own_mounts

KILLED = """
import os, signal, sys
from roadeta.core.scratch import scratch_folder
with scratch_folder(sys.argv[1]) as folder:
    (folder / "fixes").touch()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_failure_on_a_full_disk_names_that_disk(tmp_path):
    script = KILLED.replace("os.kill(os.getpid(), signal.SIGKILL)", "raise LookupError('no such table')")
    small = ["sh", "-c", 'mount -t tmpfs -o size=8k none "$0" && "$@"', tmp_path]
    ran = subprocess.run(
        [*own_mounts(), *small, sys.executable, "-c", script, tmp_path], capture_output=True, text=True
    )
    assert ran.stderr.endswith(f"No space left on device: '{tmp_path}'\n")


def test_the_next_folder_clears_a_killed_process_s_and_no_other(tmp_path):
    (mine := tmp_path / "roadeta-data").mkdir()
    with scratch_folder(tmp_path) as alive:
        assert not any(alive.iterdir())
        subprocess.run([sys.executable, "-c", KILLED, tmp_path])
        (left,) = tmp_path.rglob("fixes")
        with scratch_folder(tmp_path):
            assert (left.exists(), alive.exists()) == (False, True)
    assert list(tmp_path.iterdir()) == [mine]
