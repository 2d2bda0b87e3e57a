"""How much memory an agent with both roles uses while it joins many hosts at once.

memory.py [HOSTS]   upload.py shows the same for one keadm of full size.
"""

import sys

from common import SSH_FLAGS, broker, peak_megabytes, running, scratch, timed, wait_for_agents
from light_fleet import METHOD_FLAGS, SOURCE_FLAGS, make_hosts, make_keadm, ready_nodes

HOSTS = int(sys.argv[1]) if sys.argv[1:] else 200

with scratch(), broker(), running("muster coordinator"):
    make_keadm(8)
    make_hosts(HOSTS)
    with running(f"muster agent --stats-via off {SSH_FLAGS} {SOURCE_FLAGS}") as agent:
        wait_for_agents(2)
        wall, _ = timed(f"muster join -i hosts {METHOD_FLAGS} --concurrency {HOSTS}")
        assert ready_nodes() == HOSTS
        print(f"{HOSTS} joins at once take {wall:.1f} s, and the agent at most {peak_megabytes(agent):.0f} MB")
