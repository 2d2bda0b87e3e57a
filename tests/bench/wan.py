"""The join of `join.py` with a keadm of the real size, in 4 sites of 5 hosts, each behind 20 Mbit/s and 100 ms.

wan.py [RUNS [TOOL...]]   `keadm batch` runs only if MUSTER_KUBEEDGE_DIR has a keadm.

Only the hub has keadm. Muster has an agent in each site, and the other tools reach each host through a forwarded port.
"""

import contextlib
import statistics
import sys
from pathlib import Path

from common import SSH_FLAGS, enrolled_agent, hub, running, scratch, sh, timed, wait_for_agents
from join_peers import Endpoints, peer_commands
from light_fleet import METHOD_FLAGS, SOURCE_FLAGS, make_host, make_keadm, ready_nodes, reset, trust

RUNS = int(sys.argv[1]) if sys.argv[1:] else 1
TOOLS = sys.argv[2:] or ["muster", "keadm", "openssh", "ansible"]
SITES = [f"shop{number}" for number in range(4)]
HOSTS_PER_SITE = 5
KEADM_MEGABYTES = 111
ONE_WAY_MILLISECONDS = 50
RATE_LIMIT = "root tbf rate 20mbit burst 32kb latency 200ms"


def slow_down(site: str, address: str) -> None:
    """Limits the rate of a site's link, and delays it with wirefilter, which needs no netem in the kernel."""
    link = f"veth{address.rsplit('.', 1)[1]}"
    sh(f"""
        ip tuntap add {site}a mode tap; ip tuntap add {site}b mode tap
        ip link add {site}br up type bridge
        ip link set {link} master {site}br
        ip link set {site}a master {site}br up
        ip link set {site}b master br0 up
        exec </dev/null >>log 2>&1
        vde_switch --daemon --hub --tap {site}a --sock $PWD/{site}
        setsid -f sh -c "sleep infinity | wirefilter -v $PWD/{site}:tap://{site}b -d {ONE_WAY_MILLISECONDS}"
        tc qdisc add dev {link} {RATE_LIMIT}
        tc -netns site:{site} qdisc add dev eth0 {RATE_LIMIT}
    """)


def make_site(site: str, first_octet: int) -> Endpoints:
    """Makes a site and its hosts, adds them to `hosts.csv`, and returns how the peers reach them."""
    outer = sh(f"lab site {site}").strip()
    slow_down(site, outer)
    rules = [
        "add chain ip router forwarded { type nat hook prerouting priority dstnat; }",
        "insert rule ip router through ct status dnat accept",
    ]

    endpoints = {}
    for octet in range(first_octet, first_octet + HOSTS_PER_SITE):
        name = f"h{octet}"
        port = 2200 + octet
        address = make_host(name, f"--at {site}:{octet}")
        rules.append(f"add rule ip router forwarded iifname eth0 tcp dport {port} dnat to {address}:22")
        trust(name, address, 22)
        trust(name, outer, port)
        endpoints[name] = (outer, port)
        with open("hosts.csv", "a") as inventory:
            inventory.write(f"{site},{name},{address},root\n")

    sh(f"ip netns exec site:{site} nft '{'; '.join(rules)}'")
    return endpoints


def time_muster(count: int) -> float:
    """Starts a new service, so that no site has keadm yet, and times the join."""
    with hub(), contextlib.ExitStack() as agents:
        agents.enter_context(running(f"{enrolled_agent('--cluster default')} {SOURCE_FLAGS}"))
        for site in SITES:
            agent = enrolled_agent(f"--site {site}")
            agents.enter_context(running(f"ip netns exec site:{site} {agent} {SSH_FLAGS}"))
        wait_for_agents(1 + len(SITES))
        return timed(f"muster join -i hosts.csv --cluster default {METHOD_FLAGS} --concurrency {count}")[0]


with scratch():
    make_keadm(KEADM_MEGABYTES)
    Path("hosts.csv").write_text("site,name,address,user\n")
    hosts: Endpoints = {}
    for site in SITES:
        hosts |= make_site(site, 10 + len(hosts))
    peers = peer_commands(hosts, compressed=True)

    results: dict[str, list[float]] = {}
    for tool in [tool for tool in TOOLS if tool == "muster" or tool in peers] * RUNS:
        reset(hosts)
        seconds = time_muster(len(hosts)) if tool == "muster" else timed(peers[tool])[0]
        results.setdefault(tool, []).append(seconds)
        # The peers' first Nodes may be NotReady by now, because no kubelet renews their leases.
        assert ready_nodes(include_not_ready=tool != "muster") == len(hosts), tool

print("| Tool | Elapsed time, s | Each run, s |\n|---|---|---|")
for tool, runs in results.items():
    print(f"| {tool} | {statistics.median(runs):.1f} | {', '.join(f'{run:.1f}' for run in runs)} |")
