"""How long `muster audit` takes to search and to export a log, compared with nats-py reading the same records.

audit.py [ENTRIES...]   Each entry is a real one, of a job with ten targets, copied under other IDs and names.
"""

import asyncio
import json
import os
import statistics
import sys
import time
from pathlib import Path

import nats
from common import broker, peak_megabytes, running, scratch, sh, timed, wait_until
from nats.js.api import AckPolicy, ConsumerConfig

RUNS = 3
TARGETS = 10
IN_FLIGHT = 500


def real_entry() -> dict:
    hosts = " ".join(f"till-{number}=192.0.2.{number + 1}" for number in range(TARGETS))
    sh(f"muster hostkeys {hosts} --site shop --detach")
    return json.loads(sh("muster audit -o json"))[0]


async def fill(entry: dict, count: int) -> None:
    """Stores each entry twice, as a coordinator does: when it starts, and with its outcome."""
    client = await nats.connect(os.environ["NATS_URL"])

    async def store(number: int) -> None:
        targets = [{"name": f"shop-{number}-till-{till}", "site": f"shop-{number}"} for till in range(TARGETS)]
        for outcome in ("started", "succeeded"):
            record = entry | {"id": f"{number:036}", "outcome": outcome, "targets": targets}
            await client.request("muster.v1.audit", json.dumps(record).encode(), 60, headers={"Muster-Audit": "1"})

    for first in range(0, count, IN_FLIGHT):
        await asyncio.gather(*map(store, range(first, min(count, first + IN_FLIGHT))))
    await client.close()


async def read_directly(records: int) -> float:
    client = await nats.connect(os.environ["NATS_URL"])
    started = time.monotonic()
    config = ConsumerConfig(ack_policy=AckPolicy.NONE, mem_storage=True)
    consumer = await client.jetstream().pull_subscribe("muster.v1.audit", stream="MUSTER_AUDIT", config=config)
    while records > 0:
        messages = await consumer.fetch(min(records, IN_FLIGHT), timeout=60)
        records -= len([json.loads(message.data) for message in messages])
    await client.close()
    return time.monotonic() - started


def measure(filters: str, expected: int) -> str:
    seconds = [timed(f"muster audit {filters} -o jsonl >entries")[0] for _ in range(RUNS)]
    assert Path("entries").read_text().count("\n") == expected, filters
    return f"{statistics.median(seconds):.2f}"


print("| Entries | `--node`, s | All of them, s | nats-py, s | Coordinator, MB |\n|---|---|---|---|---|")
for count in map(int, sys.argv[1:] or [5000, 50_000]):
    with scratch(), broker(), running("muster coordinator") as coordinator:
        wait_until(lambda: "ready" in Path("log").read_text())
        asyncio.run(fill(real_entry(), count))
        cells = [count, measure("--node shop-7-till-3", 1), measure("", count + 1)]
        peer = statistics.median(asyncio.run(read_directly(2 * count)) for _ in range(RUNS))
        cells += [f"{peer:.2f}", round(peak_megabytes(coordinator))]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
