"""Many tasks over many sites, compared with one client that sends synced publishes to the same server.

scale.py [SITES [TASKS...]]   Ten real agents share the sites. Each task is a scan of an address that its agent refuses,
so it is queued, claimed and ended with no SSH: three writes to the store, three events and one queued message.
The ended job is then read through a coordinator that has only just started.
"""

import asyncio
import contextlib
import json
import os
import signal
import sys
import time
from pathlib import Path

import nats
from common import broker, cpu_seconds, peak_megabytes, running, scratch, sh, timed, wait_for_agents, wait_until

SITES = int(sys.argv[1]) if sys.argv[1:] else 1000
AGENTS = 10


async def publishes_per_second() -> float:
    client = await nats.connect(os.environ["NATS_URL"])
    stream = client.jetstream()
    await stream.add_stream(name="peer", subjects=["peer"])
    started = time.monotonic()
    for _ in range(2000):
        await stream.publish("peer", bytes(500))
    rate = 2000 / (time.monotonic() - started)
    await client.close()
    return rate


async def outcome(job: str) -> dict[str, int]:
    client = await nats.connect(os.environ["NATS_URL"])
    request = json.dumps({"job": job, "wait": "20m", "from": 10**6}).encode()
    reply = await client.request("muster.v1.api.status", request, timeout=1300)
    await client.close()
    return json.loads(reply.data)["counts"]


def first_read_seconds(command: str) -> float:
    with running("muster coordinator"):
        wait_until(lambda: "JOB" in sh("muster jobs || true"))
        seconds = timed(f"muster {command} >output || test $? = 1")[0]
    assert "failed" in Path("output").read_text()
    return seconds


print(
    "| Tasks | Tasks per second | Publishes per second | Ratio | CPU ms per task: coordinator, nats-server "
    "| Coordinator, MB | `jobs JOB`, s | `explain JOB TARGET`, s |"
)
print("|---|---|---|---|---|---|---|---|")
for tasks in map(int, sys.argv[2:] or [2000, 20_000, 100_000]):
    with scratch(), broker() as server, running("muster coordinator") as coordinator, contextlib.ExitStack() as stack:
        peer = asyncio.run(publishes_per_second())
        for first in range(AGENTS):
            sites = " ".join(f"--site s{number}" for number in range(first, SITES, AGENTS))
            stack.enter_context(running(f"muster agent --role site --allow 127.0.0.1 {sites}"))
        wait_for_agents(SITES)
        time.sleep(20)
        rows = (f"n{number},192.168.1.{number // SITES + 1},s{number % SITES}\n" for number in range(tasks))
        Path("hosts.csv").write_text("name,ip,site\n" + "".join(rows))
        hosts = json.loads(sh("muster inventory -i hosts.csv -o json"))
        Path("job.json").write_text(
            json.dumps({"apiVersion": "muster/v1", "kind": "HostKeys", "concurrency": 1000, "hosts": hosts})
        )

        started = time.monotonic()
        before = [cpu_seconds(pid) for pid in (coordinator, server)]
        job = sh("muster submit -f job.json --detach").strip()
        assert asyncio.run(outcome(job)) == {"failed": tasks}
        rate = tasks / (time.monotonic() - started)
        costs = ", ".join(
            f"{(cpu_seconds(pid) - was) / tasks * 1000:.2f}"
            for pid, was in zip((coordinator, server), before, strict=True)
        )
        memory = peak_megabytes(coordinator)

        stack.close()
        os.kill(coordinator, signal.SIGKILL)
        table = first_read_seconds(f"jobs {job}")
        explanation = first_read_seconds(f"explain {job} n{tasks - 1}")
        print(
            f"| {tasks} | {rate:.0f} | {peer:.0f} | {rate / peer:.2f} | {costs} | {memory:.0f} "
            f"| {table:.2f} | {explanation:.2f} |",
            flush=True,
        )
