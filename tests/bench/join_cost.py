"""SSH round trips and stored NATS messages of one join of `join.py`, compared with the first release and OpenSSH."""

import asyncio
import os

import nats
from common import SSH_FLAGS, broker, running, scratch, sh, wait_for_agents
from delay import ADDRESS, PORT, run_with_delay
from join_peers import openssh
from light_fleet import METHOD_FLAGS, SOURCE_FLAGS, make_hosts, make_keadm, ready_nodes, reset, trust

HOSTS = 20
# In seconds. It is long enough that a pause within a program is not counted as a round trip.
ROUND_TRIP = 0.8


def round_trips(command: str, address: str) -> int:
    """Counts the round trips that must follow each other, from the first byte until the last answer."""
    return asyncio.run(run_with_delay(command, address, ROUND_TRIP))[1].trips // 2


async def count_messages() -> dict[str, int]:
    """Returns how many messages each stream has ever stored."""
    client = await nats.connect(os.environ["NATS_URL"])
    streams = await client.jetstream().streams_info()
    await client.close()
    return {stream.config.name: stream.state.last_seq for stream in streams}


def measure(muster: str, hosts: dict[str, str]) -> str:
    reset(hosts)
    agent = f"{muster} agent --stats-via off {SSH_FLAGS} {SOURCE_FLAGS}"
    with broker(), running(f"{muster} coordinator"), running(agent):
        wait_for_agents(2)
        trips = round_trips(f"{muster} join h0=root@{ADDRESS}:{PORT} {METHOD_FLAGS}", hosts["h0"])

        before = asyncio.run(count_messages())
        sh(f"sed 1d hosts >others; {muster} join -i others {METHOD_FLAGS} --concurrency {HOSTS}")
        after = asyncio.run(count_messages())
    assert ready_nodes() == HOSTS + 1

    writes = {name: (after[name] - before[name]) / HOSTS for name in after}
    streams = ", ".join(f"{name} {count:.1f}" for name, count in writes.items() if count)
    return f"{trips} | {sum(writes.values()):.1f}: {streams}"


with scratch():
    make_keadm(8)
    hosts = make_hosts(HOSTS + 1)
    trust("h0", ADDRESS, PORT)

    print("| Tool | SSH round trips | Stored messages for each host |\n|---|---|---|")
    print(f"| Muster | {measure('muster', hosts)} |")
    print(f"| The first release | {measure(os.environ['MUSTER_RELEASED'], hosts)} |")
    reset(hosts)
    print(f"| OpenSSH | {round_trips(openssh({'h0': (ADDRESS, PORT)}, compressed=False), hosts['h0'])} | |")
