"""What the `serve` topic measures with: servers on loopback, one caller, and `wrk`."""

import json
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import polars as pl
import psutil

from benchmarks.osrm_peer import Osrm, server_program
from tests.services import LOOPBACK, free_ports

ENDS = ("origin_lon", "origin_lat", "dest_lon", "dest_lat")
LONGEST_WAIT_S = 600  # a first start compiles the kernels

# An answer is good if it is a 200 that holds a time above zero.
WRK_SCRIPT = """
local paths, turn, threads = {}, 0, {}
good, bad = 0, 0
function setup(thread) table.insert(threads, thread) end
function init(arguments)
  for path in io.lines(arguments[1]) do table.insert(paths, wrk.format("GET", path)) end
end
function request()
  turn = turn % #paths + 1
  return paths[turn]
end
function response(status, headers, body)
  local at = body:find('"duration', 1, true)
  local is_timed = at and body:find('^"durations?":[%[%]0.,nul]*[1-9]', at)
  if status == 200 and is_timed then good = good + 1 else bad = bad + 1 end
end
function done(summary)
  local lost = summary.errors.connect + summary.errors.read + summary.errors.write + summary.errors.timeout
  print(threads[1]:get("good"), threads[1]:get("bad"), lost, summary.duration)
end
"""


class Caller:
    """One connection, on which any answer but a 200 is an error."""

    def __init__(self, port: int) -> None:
        self._connection = HTTPConnection(LOOPBACK, port, timeout=LONGEST_WAIT_S)

    def send(self, path: str, body: bytes | None = None) -> bytes:
        try:
            self._connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
            answer = (response := self._connection.getresponse()).read()
        except OSError:
            self._connection.close()
            raise
        if response.status != 200:
            raise OSError(f"{path[:60]} gave {response.status}: {answer[:300]!r}")
        return answer

    def ask(self, path: str, rows: pl.DataFrame | None = None) -> Any:
        return json.loads(self.send(path, None if rows is None else body_of(rows)))


class Running(NamedTuple):
    port: int
    process: psutil.Popen
    start_s: float  # until its first good answer

    def ask(self, path: str, rows: pl.DataFrame | None = None) -> Any:
        """On a connection of its own, since a server closes those that are idle."""
        return Caller(self.port).ask(path, rows)

    def is_idle(self) -> bool:
        return self.process.cpu_percent(0.2) < 10


class Load(NamedTuple):
    good: int
    bad: int
    lost: int  # to errors of the connection
    seconds: float

    @property
    def per_second(self) -> float:
        return self.good / self.seconds


@contextmanager
def running(command: Sequence[object], port_flag: str, ready_path: str, **options: Any) -> Iterator[Running]:
    (port,), began = free_ports(1), time.perf_counter()
    process = psutil.Popen([*map(str, command), port_flag, str(port)], stdout=subprocess.DEVNULL, **options)
    try:
        wait_until(lambda: process.poll() is not None or Caller(port).send(ready_path), f"{command[0]} to start")
        assert process.poll() is None, f"{command} exited with {process.returncode}"
        yield Running(port, process, time.perf_counter() - began)
    finally:
        kill(process)


def kill(process: psutil.Popen) -> None:
    """With its children."""
    with suppress(psutil.NoSuchProcess):
        for each in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


def roadeta_server(model: object, *flags: object) -> Any:
    return running([sys.executable, "-m", "roadeta", "serve", "--model", model, *flags], "--port", "/ready")


def osrm_server(osrm: Osrm, ready_path: str) -> Any:
    return running([server_program(), osrm.base, "--ip", LOOPBACK, "--verbosity", "ERROR"], "--port", ready_path)


def wait_until(is_done: Callable[[], object], what: str) -> float:
    """The seconds that it took."""
    began = time.perf_counter()
    while (waited := time.perf_counter() - began) < LONGEST_WAIT_S:
        with suppress(OSError):
            if is_done():
                return waited
        time.sleep(0.05)
    raise TimeoutError(f"Waited {LONGEST_WAIT_S} s for {what}.")


def under_load(server: Running, paths: Sequence[str], connections: int, meanwhile: Callable[[], object]) -> Load:
    """Has `wrk` ask for the paths in turn until `meanwhile` returns."""
    if not (wrk := shutil.which("wrk")):
        raise SystemExit("Install wrk.")
    with NamedTemporaryFile(suffix=".lua") as script, NamedTemporaryFile() as listed:
        Path(script.name).write_text(WRK_SCRIPT)
        Path(listed.name).write_text("\n".join(paths))
        options = ["-t1", f"-c{connections}", "-d1h", "--timeout=30s", f"--script={script.name}"]
        command = [wrk, *options, f"http://{LOOPBACK}:{server.port}", "--", listed.name]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                meanwhile()
            finally:
                process.send_signal(signal.SIGINT)
            good, bad, lost, microseconds = map(int, process.communicate()[0].splitlines()[-1].split())
    return Load(good, bad, lost, microseconds / 1e6)


def body_of(rows: pl.DataFrame) -> bytes:
    return rows.write_json().encode()


def route_paths(queries: pl.DataFrame) -> list[str]:
    return ["/route/v1/driving/{},{};{},{}?overview=false".format(*ends) for ends in queries.select(ENDS).iter_rows()]


def table_paths(queries: pl.DataFrame, size: int) -> list[str]:
    places = queries.select(pl.format("{},{}", *ENDS[:2])).to_series().to_list()
    return ["/table/v1/driving/" + ";".join(places[at : at + size]) for at in range(0, len(places) - size + 1, size)]
