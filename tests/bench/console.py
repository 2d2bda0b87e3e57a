"""The web console on a large fleet with a running job, compared with the commands that show the same data.

console.py [HOSTS...]   Give the sizes in ascending order. Each site has ten hosts. The job scans every host, one at a
time, and each agent refuses the address immediately.
"""

import contextlib
import http.client
import json
import random
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import large_fleet
from common import broker, cpu_seconds, peak_megabytes, running, scratch, sh, timed, wait_until

ADDRESS = "127.0.0.1:8642"
REQUESTS = 60
EVENTS = 15
TABS = 10
LOAD_SECONDS = 60


class Session:
    def __init__(self, link: str) -> None:
        self.cookie = ""
        self.cookie = self.open(link.removeprefix(f"http://{ADDRESS}")).headers["set-cookie"].split(";")[0]

    def open(self, path: str, accept: str = "text/html") -> http.client.HTTPResponse:
        connection = http.client.HTTPConnection(ADDRESS)
        connection.request("GET", path, headers={"Cookie": self.cookie, "Accept": accept})
        return connection.getresponse()

    def load(self, path: str) -> tuple[float, int]:
        """Returns a page's load time in milliseconds, and its size in bytes."""
        started = time.monotonic()
        response = self.open(path)
        body = response.read()
        assert response.status == http.client.OK, body
        assert b"could not be shown" not in body
        return (time.monotonic() - started) * 1000, len(body)

    def follow(self, path: str) -> Iterator[bytes]:
        with self.open(path, "text/event-stream") as stream:
            yield from (line for line in stream if line.startswith(b"data:"))


class Rollout:
    """A job for all hosts, which can be submitted again before it runs out of tasks."""

    def __init__(self, fleet: list[large_fleet.Host]) -> None:
        self.fleet = fleet
        hosts = [{"name": host.name, "address": host.address, "site": host.site} for host in fleet]
        job = {"apiVersion": "muster/v1", "kind": "HostKeys", "concurrency": 1, "hosts": hosts}
        Path("job.json").write_text(json.dumps(job))
        self.job = self.submit()

    def submit(self) -> str:
        return sh("muster submit -f job.json --detach").strip()

    def ended_tasks(self) -> int:
        return json.loads(sh("muster jobs -o json"))[0]["counts"].get("failed", 0)

    def keep_running(self, tasks: int) -> None:
        """Replaces the job with a new one, unless more than this many of its tasks are left."""
        if self.ended_tasks() + tasks >= len(self.fleet):
            sh(f"muster cancel {self.job}")
            self.job = self.submit()


@contextlib.contextmanager
def tabs(session: Session, paths: list[str]) -> Iterator[None]:
    is_open = True

    def follow(path: str) -> None:
        for _ in session.follow(path):
            if not is_open:
                return

    threads = [threading.Thread(target=follow, args=(path,)) for path in (paths * TABS)[:TABS]]
    for thread in threads:
        thread.start()
    yield
    is_open = False
    for thread in threads:
        thread.join()


def page_paths(rollout: Rollout) -> dict[str, tuple[str, str]]:
    """Returns each page's path for a random host, and the command that shows the same data."""
    host = random.choice(rollout.fleet)
    return {
        "Fleet": ("/", "sites"),
        "Site": (f"/sites/{host.site}", f"nodes --site {host.site}"),
        "Nodes": (f"/nodes?q={host.site[:-1]}", "hosts"),
        "Node": (f"/nodes/default/{host.name}", f"audit --node {host.name}"),
        "Jobs": ("/jobs", "jobs"),
        "Job": (f"/jobs/{rollout.job}?page={random.randint(1, 20)}", f"jobs {rollout.job}"),
        "CSRs": ("/csrs", "csrs"),
        "Audit": ("/audit", "audit"),
    }


def measure_pages(session: Session, rollout: Rollout) -> None:
    assets = sum(session.load(f"/assets/{name}")[1] for name in ("console.css", "console.js", "icon.svg"))
    print("\n| Page | First, ms | Median, ms | 95th percentile, ms | kB, with assets | The command, ms |")
    print("|---|---|---|---|---|---|")
    for name in page_paths(rollout):
        rollout.keep_running(len(rollout.fleet) // 2)
        loads = []
        for _ in range(REQUESTS):
            loads.append(session.load(page_paths(rollout)[name][0]))
            time.sleep(0.1)

        times = [milliseconds for milliseconds, _ in loads]
        size = (max(size for _, size in loads) + assets) / 1000
        peer = timed(f"muster {page_paths(rollout)[name][1]} >output || test $? = 1")[0] * 1000
        cells = [times[0], statistics.median(times), statistics.quantiles(times, n=20)[-1], size, peer]
        print(f"| {name} |", " | ".join(f"{cell:.0f}" for cell in cells), "|", flush=True)


def event_delay(session: Session, rollout: Rollout) -> float:
    """Returns the milliseconds from a task's end until its page's stream shows that."""
    rollout.keep_running(500)
    name = rollout.fleet[rollout.ended_tasks() + 200].name
    stream = session.follow(f"/jobs/{rollout.job}?q={name}&state=Failed")
    next(line for line in stream if f"target-{name}".encode() in line)
    shown = time.time()

    task = json.loads(sh(f"muster explain {rollout.job} {name} -o json || true"))["tasks"][0]
    return (shown - datetime.fromisoformat(task["ended"]).timestamp()) * 1000


@dataclass
class Load:
    """The shares of a core that the coordinator and the console use, and the job's tasks per second."""

    coordinator: float
    console: float
    rate: float

    def __str__(self) -> str:
        return f"coordinator {self.coordinator:.1%}, console {self.console:.1%}, {self.rate:.0f} tasks per second"


def load_of(rollout: Rollout, *pids: int) -> Load:
    tasks = rollout.ended_tasks()
    before = [cpu_seconds(pid) for pid in pids]
    time.sleep(LOAD_SECONDS)
    coordinator, console = ((cpu_seconds(pid) - was) / LOAD_SECONDS for pid, was in zip(pids, before, strict=True))
    return Load(coordinator, console, (rollout.ended_tasks() - tasks) / LOAD_SECONDS)


def timeline_delay(session: Session, rollout: Rollout) -> float:
    """Returns the milliseconds until the page of a node that nobody has opened has its timeline."""
    started = time.monotonic()
    next(line for line in session.follow(page_paths(rollout)["Node"][0]) if b"hostkeys" in line)
    return (time.monotonic() - started) * 1000


def measure(fleet: list[large_fleet.Host], coordinator: int) -> None:
    rollout = Rollout(fleet)
    with running(f"muster console --listen {ADDRESS} >links") as console:
        wait_until(lambda: Path("links").exists() and "token" in Path("links").read_text())
        session = Session(Path("links").read_text().strip())
        print(f"\n{len(fleet)} hosts")
        alone = load_of(rollout, coordinator, console)
        measure_pages(session, rollout)
        print(
            f"\nA timeline shows after {statistics.median(timeline_delay(session, rollout) for _ in range(9)):.0f} ms"
        )

        rollout.keep_running(len(fleet))
        with tabs(session, [path for path, _ in page_paths(rollout).values()]):
            watched = load_of(rollout, coordinator, console)
            delays = [event_delay(session, rollout) for _ in range(EVENTS)]

        # The job is slower while the console shares its cores, which must not count as a saving.
        added = watched.coordinator - alone.coordinator * min(1, watched.rate / alone.rate)
        print(f"No tab: {alone}\n{TABS} tabs: {watched}\nThe tabs add {added:.1%} of a core to the coordinator")
        print(f"An event shows after {statistics.median(delays):.0f} ms, and at most {max(delays):.0f} ms")
        print(f"The console's memory: {peak_megabytes(console):.0f} MB", flush=True)


for count in map(int, sys.argv[1:] or [2000, 20_000]):
    hosts = large_fleet.hosts(count)
    with scratch(), broker(), large_fleet.service(hosts) as pid:
        measure(hosts, pid)
