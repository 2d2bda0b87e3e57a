"""One upload of a keadm stand-in of 111 MB over a round trip of 100 ms, beside OpenSSH's sftp with the same archive.

A relay delays each direction and times the middle 80% of the bytes. TCP ends at the relay, so only SSH's windows count.
"""

import asyncio
import statistics
import time
from pathlib import Path

from common import LAB, SSH_FLAGS, broker, peak_megabytes, running, scratch, sh, wait_for_agents
from light_fleet import JOIN_FLAGS, RELEASE, make_hosts, make_keadm, reset

DELAY, SIZE, PLACE = 0.05, 111, ("10.77.0.1", 2200)
ARCHIVE, SOURCE = f"releases/amd64/{RELEASE}.tar.gz", "--keadm-from releases/amd64"
Log = list[tuple[float, int]]


async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, log: Log) -> None:
    loop = asyncio.get_running_loop()
    while data := await reader.read(1 << 20):
        log.append((time.monotonic(), len(data) + (log[-1][1] if log else 0)))
        loop.call_later(DELAY, writer.write, data)
    loop.call_later(DELAY, writer.close)


async def measure(address: str, command: str) -> tuple[float, float]:
    """Megabytes a second, and megabytes sent."""
    log: Log = []

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection(address, 22)
        await asyncio.gather(carry(reader, far_writer, log), carry(far_reader, writer, []), return_exceptions=True)

    async with await asyncio.start_server(relay, *PLACE, limit=1 << 22):
        await asyncio.to_thread(sh, command)
        await asyncio.sleep(0.5)
    total = log[-1][1]
    first, last = (next(entry for entry in log if entry[1] >= share * total) for share in (0.1, 0.9))
    return (last[1] - first[1]) / (last[0] - first[0]) / 1e6, total / 1e6


with scratch():
    make_keadm(SIZE)
    hosts = make_hosts(1)
    known = (LAB / "known_hosts").read_text()
    (LAB / "known_hosts").write_text(known + known.splitlines()[0].replace(hosts["h0"], f"[{PLACE[0]}]:{PLACE[1]}"))
    join = f"muster join h0=root@{PLACE[0]}:{PLACE[1]} {JOIN_FLAGS.replace(SOURCE, '')}"
    sftp = f"sftp -i {LAB}/id -o UserKnownHostsFile={LAB}/known_hosts -P {PLACE[1]} root@{PLACE[0]} <<<'put {ARCHIVE} /tmp/a'"
    results = []
    for _ in range(3):
        reset(hosts)
        with (
            broker(),
            running("muster coordinator"),
            running(f"muster agent --stats-via off {SSH_FLAGS} {SOURCE}") as agent,
        ):
            wait_for_agents(2)
            results.append(
                (
                    *asyncio.run(measure(hosts["h0"], join)),
                    peak_megabytes(agent),
                    asyncio.run(measure(hosts["h0"], sftp))[0],
                )
            )
    rate, sent, memory, peer = map(statistics.median, zip(*results, strict=True))
    print(f"Muster {rate:.1f} MB/s, sftp {peer:.1f} MB/s: {rate / peer:.2f} of its rate")
    print(
        f"{sent:.1f} MB sent for an archive of {Path(ARCHIVE).stat().st_size / 1e6:.1f} MB; the agent at most {memory:.0f} MB"
    )
