"""Network namespaces with no way out, to run Ray in. Tests that need one skip where they cannot be made."""

import os
import secrets
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from tests.services import OFFLINE, program

PATIENCE_S = 1200
AS_IN_A_TERMINAL = ["env", "--default-signal=INT"]  # a background job ignores Ctrl-C, and so would its children
ROADETA = [sys.executable, "-m", "roadeta"]


def wait_until(condition, process=None):
    deadline = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert process is None or process.poll() is None, f"it ended first: {process.communicate()[0]}"
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Node:
    """Only its loopback is up. It has a working folder, a home and a `ROADETA_HOME` of its own."""

    def __init__(self, folder, enter=()):
        folder.mkdir(parents=True)
        (folder / "ray_bootstrap_config.yaml").write_text("{}")  # or a head asks the clouds' metadata services
        self.folder, self.home = folder, folder / "state"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "MLFLOW_"))}
        self.environment = inherited | OFFLINE | {"HOME": str(folder), "ROADETA_HOME": str(self.home)}
        self.environment |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_AUTO_CONNECT": "0", "OMP_NUM_THREADS": "1"}
        command = [*enter, program("unshare"), *([] if enter else ["--map-root-user"]), "--net", "--mount"]
        script = f"{program('ip')} link set lo up && echo up && exec cat"
        self.holder = subprocess.Popen([*command, "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if self.holder.stdout.readline() != b"up\n":
            pytest.skip("needs network namespaces")
        self.enter = [program("nsenter"), f"--target={self.holder.pid}", "--user", "--preserve-credentials"]
        self.network = Path(f"/proc/{self.holder.pid}/ns/net").readlink()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes():
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
        self.holder.communicate()

    def start(self, *command):
        words = [*self.enter, "--net", "--mount", f"--wd={self.folder}", *AS_IN_A_TERMINAL, *map(str, command)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(words, env=self.environment, start_new_session=True, **output)

    def run(self, *command, code=0):
        return finish(self.start(*command), code)

    def processes(self, title=""):
        """Those in this namespace, which only the test can have started, whose command line holds `title`."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "ns/net").readlink() == self.network and title in (process / "cmdline").read_text():
                    found.append(int(process.name))
        return [process for process in found if process != self.holder.pid]

    def listeners(self):
        """The addresses on which something listens."""
        return {line.split()[4].rpartition(":")[0] for line in self.run(program("ss"), "-Hltun").splitlines()}

    def attempts_to_leave(self):
        """How often a packet found no route out, or a look-up found no name server on loopback."""
        lines = [line.split() for line in Path(f"/proc/{self.holder.pid}/net/snmp").read_text().splitlines()]
        counts = {
            name: count for pair in zip(lines[::2], lines[1::2], strict=True) for name, count in zip(*pair, strict=True)
        }
        return int(counts["OutNoRoutes"]) + int(counts["NoPorts"])

    def checkpoints(self):
        return list(self.home.glob("checkpoints/*.npz"))


def finish(process, code=0):
    output = process.communicate(timeout=PATIENCE_S)[0]
    assert process.returncode == code, output
    return " ".join(output.split())


@contextmanager
def two_nodes(folder, ray_folder, hidden):
    """A head and a second node on a veth pair, each with a CPU and a logical GPU. The second cannot see `hidden`."""
    with Node(folder / "head") as head, Node(folder / "second", head.enter) as second:
        pair = ["link", "add", "veth0", "type", "veth", "peer", "name", "veth0", "netns", second.holder.pid]
        head.run(program("ip"), *pair)
        for place in (head.folder, ray_folder, *hidden):
            second.run("mount", "-t", "tmpfs", "none", place)
        shared = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(16), "GLOO_SOCKET_IFNAME": "veth0"}
        head.address = "192.0.2.1:6379"
        roles = {
            head: ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={ray_folder}"],
            second: [f"--address={head.address}"],
        }
        for number, node in enumerate(roles, 1):
            node.environment |= shared
            node.run(program("ip"), "address", "add", f"192.0.2.{number}/30", "dev", "veth0")
            node.run(program("ip"), "link", "set", "veth0", "up")
        for number, (node, role) in enumerate(roles.items(), 1):
            sizes = ["--num-cpus=1", "--num-gpus=1", "--object-store-memory=200000000"]
            # Ray's processes outlive this command, and must not keep its output open.
            start = [program("ray"), "start", *role, f"--node-ip-address=192.0.2.{number}", *sizes]
            node.run("sh", "-c", '"$@" > ray.log 2>&1 || { cat ray.log; exit 1; }', "sh", *start)
        yield head, second
