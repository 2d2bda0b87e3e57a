"""The traffic between an idle site agent and NATS: both directions, with the headers of IP, TCP and TLS.

idle.py [SECONDS]   How long to count; the default is 600.
"""

import contextlib
import json
import os
import sys
import time

from common import SSH_FLAGS, enrolled_agent, hub, running, scratch, sh, wait_for_agents
from light_fleet import trust

SECONDS = int(sys.argv[1]) if sys.argv[1:] else 600
# An idle agent polls for tasks less and less often. It reaches its longest interval within this time.
SETTLING_SECONDS = 170
# Each site's program, its flags, and its number of nodes.
SITES = {
    "released": (os.environ["MUSTER_RELEASED"], "", 0),
    "no-stats": ("muster", "--stats-via off", 0),
    "metered": ("muster", "--stats-via off --heartbeat-interval 1m", 0),
    "stats-0": ("muster", "", 0),
    "stats-1": ("muster", "", 1),
    "stats-3": ("muster", "", 3),
}
COUNTER = """table ip traffic {
    counter nats {}
    chain out { type filter hook output priority 0; tcp dport 4333 counter name nats; }
    chain in { type filter hook input priority 0; tcp sport 4333 counter name nats; }
}"""


def counted_bytes(site: str) -> int:
    listing = json.loads(sh(f"ip netns exec site:{site} nft --json list counter ip traffic nats"))
    return listing["nftables"][-1]["counter"]["bytes"]


with scratch(), hub(), contextlib.ExitStack() as agents:
    agents.enter_context(running(enrolled_agent("--cluster default")))
    joins = []
    for site, (muster, flags, nodes) in SITES.items():
        sh(f"lab site {site}; ip netns exec site:{site} nft '{COUNTER}'")
        for _ in range(nodes):
            octet = 10 + len(joins)
            address = sh(f"lab host till-{octet} --at {site}:{octet}").strip()
            trust(f"till-{octet}", address, 22)
            joins.append(f"muster join till-{octet}=root@{address} --site {site} --cluster default")
        agent = enrolled_agent(f"--site {site}", muster)
        agents.enter_context(running(f"ip netns exec site:{site} {agent} {flags} {SSH_FLAGS}"))
    wait_for_agents(1 + len(SITES))
    sh("\n".join(joins))

    time.sleep(SETTLING_SECONDS)
    before = {site: counted_bytes(site) for site in SITES}
    time.sleep(SECONDS)
    print("| Site | MB a day |\n|---|---|")
    for site in SITES:
        print(f"| {site} | {(counted_bytes(site) - before[site]) * 86400 / SECONDS / 1e6:.2f} |")
    assert sh("muster agents").count(" online ") == 1 + len(SITES)
    measured = [row for row in sh("muster nodes --cluster default").splitlines() if "till-" in row and "%" in row]
    assert len(measured) == len(joins), "a site sent no stats"
