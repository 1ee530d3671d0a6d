import subprocess
import sys

from roadeta.core.scratch import scratch_folder

KILLED = """
import os, signal, sys
from roadeta.core.scratch import scratch_folder
with scratch_folder(sys.argv[1]) as folder:
    (folder / "fixes").touch()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_the_next_folder_clears_a_killed_process_s_and_no_other(tmp_path):
    (mine := tmp_path / "roadeta-data").mkdir()
    with scratch_folder(tmp_path) as alive:
        assert not any(alive.iterdir())
        subprocess.run([sys.executable, "-c", KILLED, tmp_path])
        (left,) = tmp_path.rglob("fixes")
        with scratch_folder(tmp_path):
            assert (left.exists(), alive.exists()) == (False, True)
    assert list(tmp_path.iterdir()) == [mine]
