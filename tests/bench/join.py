"""The same join by each tool: read the CPU type, upload 8 MB, and run a join of 10 s, on all hosts at once.

join.py [HOSTS [RUNS [TOOL...]]]   `keadm batch` runs only if MUSTER_KUBEEDGE_DIR has a keadm.
"""

import statistics
import sys

from common import SSH_FLAGS, scratch, timed
from join_peers import peer_commands
from light_fleet import JOIN_FLAGS, logins, make_hosts, make_keadm, ready_nodes, reset

HOSTS = int(sys.argv[1]) if sys.argv[1:] else 100
RUNS = int(sys.argv[2]) if sys.argv[2:] else 3

with scratch():
    make_keadm(8)
    hosts = make_hosts(HOSTS)
    results = {}
    tools = {
        "muster": f"muster join -i hosts {SSH_FLAGS} {JOIN_FLAGS} --concurrency {HOSTS}",
        **peer_commands({name: (address, 22) for name, address in hosts.items()}, compressed=False),
    }
    for tool in [tool for tool in tools if tool in (sys.argv[3:] or tools)] * RUNS:
        reset(hosts)
        results.setdefault(tool, []).append(timed(tools[tool]))
        # The peers' first Nodes may be NotReady by now, because no kubelet renews their leases.
        assert ready_nodes(include_not_ready=tool != "muster") == HOSTS, tool
        if tool == "muster":
            before = logins(hosts)
            results.setdefault("muster, again", []).append(timed(tools[tool]))
            assert before > 0 and logins(hosts) == before
print("| Tool | Elapsed time, s | Its own CPU, s | Each run, s |\n|---|---|---|---|")
for tool, runs in results.items():
    wall, cpu = map(statistics.median, zip(*runs, strict=True))
    print(f"| {tool} | {wall:.1f} | {cpu:.1f} | {', '.join(f'{run[0]:.1f}' for run in runs)} |")
