"""Sends shapes to a server under a cap on memory, while another process probes it."""

import http.client
import multiprocessing
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from multiprocessing.sharedctypes import Synchronized

import orjson

from scoreline.settings import Settings
from tools.bench.harness import Connection, serving
from tools.stress.bodies import Request, request_for
from tools.stress.shapes import Shape

_SMALL = b'{"y_true": [1, 0, 1, 0], "y_score": [0.9, 0.5, 0.4, 0.1]}'
# A container kills a process whose resident memory passes its limit. This one is only told of such a limit,
# and the search looks at its peak. Under `ulimit -d` the system itself refuses the memory.
CAPS = {
    "container": "from scoreline.server import capacity; capacity.container_limits = lambda _: [{cap}]",
    "ulimit": "import resource; resource.setrlimit(resource.RLIMIT_DATA, ({cap}, {cap}))",
}
_SERVER = """
import os
os.environ["SCORELINE_MAX_SECONDS"] = "{seconds}"
from scoreline.runtime import configure_libraries
configure_libraries()
{capped}
from scoreline.__main__ import main
main()
"""


@dataclass
class Outcome:
    faults: list[str] = field(default_factory=list)
    statuses: Counter[int] = field(default_factory=Counter)
    slowest_probe: float = 0
    peak_bytes: int = 0


def search(
    shapes: Iterable[Shape],
    cap: int,
    capped_by: str,
    seconds: float,
    callers: int,
    slack: float,
    log: Callable[[str], None],
) -> Outcome:
    """`slack` is the time that a probe may take, and that work may run past its deadline."""
    outcome, settings, spawn = Outcome(), Settings(), multiprocessing.get_context("spawn")
    # Among others, a request may wait for a thread, start, give way, and then wait for memory.
    waiting = 0 if callers == 1 else 3 * settings.queue_timeout + settings.stall_timeout + seconds
    slowest = spawn.Value("d", 0)

    def try_shape(shape: Shape) -> None:
        def ask(request: Request) -> bytes | None:
            took, status, answer = _send(server.port, request)
            probe, slowest.value = slowest.value, 0
            error = {"msg": "", "type": ""} if status in (0, 200, 409) else orjson.loads(answer)["detail"][0]
            faults = {
                "no answer": status == 0,
                "a 500": status == 500,
                "a peak that a container would kill": server.memory() > max(cap, outcome.peak_bytes),
                "a 503 with no other caller": status == 503 and callers == 1,
                "past its deadline": took > seconds + waiting + slack,
                "a probe or a small request was slow or failed": probe > slack,
            }
            found = [fault for fault, happened in faults.items() if happened]
            outcome.faults += [f"{fault}: {shape}" for fault in found]
            outcome.statuses[status] += 1
            outcome.peak_bytes = server.memory()
            outcome.slowest_probe = max(outcome.slowest_probe, probe)
            log(f"{status} {took:5.1f} s, probe {probe:.2f} s, {shape} {error['msg'][:120]} {found or ''}")
            return answer if status == 200 else None

        ask(request_for(shape, ask))

    program = _SERVER.format(capped=CAPS[capped_by].format(cap=cap), seconds=seconds)
    with serving(["-c", program, "serve"]) as server:
        prober = spawn.Process(target=_probe, args=(server.port, slowest), daemon=True)
        prober.start()
        try:
            with ThreadPoolExecutor(callers) as pool:
                list(pool.map(try_shape, shapes))
        finally:
            prober.kill()
    return outcome


def _send(port: int, request: Request) -> tuple[float, int, bytes]:
    """Seconds from the last byte sent to the first received, the status or 0 for none, and the answer."""
    connection = http.client.HTTPConnection("127.0.0.1", port)
    try:
        # With a timeout, each piece of the body would wait for the interpreter. A caller that is building
        # its own holds that for seconds, and the server would take this one to have stalled.
        connection.request("POST", request.path, request.body, request.headers)
        connection.sock.settimeout(600)
        started = time.perf_counter()
        response = connection.getresponse()
        return time.perf_counter() - started, response.status, response.read()
    except (OSError, http.client.HTTPException):
        return 0, 0, b""
    finally:
        connection.close()


def _probe(port: int, slowest: Synchronized) -> None:
    while True:
        for request in ("/readyz", None), ("/v1/binary", _SMALL):
            try:
                took, status, _ = Connection(port).send(*request)
            except OSError:
                took, status = 0, 0
            slowest.value = max(slowest.value, took if status == 200 else float("inf"))
        time.sleep(0.1)
