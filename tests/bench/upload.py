"""One upload of a keadm stand-in of 111 MB over a round trip of 100 ms, compared with sftp and the same archive.

A relay delays each direction and times the middle 80% of the bytes. TCP ends at the relay, so only SSH's windows count.
"""

import asyncio
import statistics
from pathlib import Path

from common import OPENSSH_FLAGS, SSH_FLAGS, broker, peak_megabytes, running, scratch, wait_for_agents
from delay import ADDRESS, PORT, run_with_delay
from light_fleet import ARCHIVE, METHOD_FLAGS, SOURCE_FLAGS, make_hosts, make_keadm, reset, trust

ROUND_TRIP = 0.1
KEADM_MEGABYTES = 111


def measure(address: str, command: str) -> tuple[float, float]:
    """Returns the upload rate in MB/s, and the MB that were sent."""
    log = asyncio.run(run_with_delay(command, address, ROUND_TRIP))[0].chunks
    total = log[-1][1]
    first, last = (next(entry for entry in log if entry[1] >= share * total) for share in (0.1, 0.9))
    return (last[1] - first[1]) / (last[0] - first[0]) / 1e6, total / 1e6


with scratch():
    make_keadm(KEADM_MEGABYTES)
    hosts = make_hosts(1)
    trust("h0", ADDRESS, PORT)
    join = f"muster join h0=root@{ADDRESS}:{PORT} {METHOD_FLAGS}"
    sftp = f"sftp -b - {OPENSSH_FLAGS} -P {PORT} root@{ADDRESS} <<<'put {ARCHIVE} /tmp/a'"
    results = []
    for _ in range(3):
        reset(hosts)
        with (
            broker(),
            running("muster coordinator"),
            running(f"muster agent --stats-via off {SSH_FLAGS} {SOURCE_FLAGS}") as agent,
        ):
            wait_for_agents(2)
            rate, sent = measure(hosts["h0"], join)
            memory = peak_megabytes(agent)
            peer, _ = measure(hosts["h0"], sftp)
            results.append((rate, sent, memory, peer))

    rate, sent, memory, peer = map(statistics.median, zip(*results, strict=True))
    print(f"Muster {rate:.1f} MB/s, sftp {peer:.1f} MB/s: {rate / peer:.2f} of its rate")
    archive = Path(ARCHIVE).stat().st_size / 1e6
    print(f"{sent:.1f} MB sent for an archive of {archive:.1f} MB; the agent at most {memory:.0f} MB")
