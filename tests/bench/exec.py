"""One command on all hosts, by each tool, with the same number of hosts at a time.

exec.py [HOSTS [RUNS [TOOL...]]]
"""

import statistics
import sys
from pathlib import Path

from common import LAB, OPENSSH_FLAGS, SSH_FLAGS, broker, running, scratch, sh, timed, wait_for_agents
from light_fleet import make_hosts

HOSTS = int(sys.argv[1]) if sys.argv[1:] else 100
RUNS = int(sys.argv[2]) if sys.argv[2:] else 5
AT_ONCE = min(HOSTS, 50)
COMMAND = "uname -n"
MUSTER = f"muster exec -i hosts --yes --concurrency {AT_ONCE}"
TOOLS = {
    "service": f"{MUSTER} --site shop -- {COMMAND}",
    "embedded": f"env -u NATS_URL MUSTER_STATE_DIR=embedded {MUSTER} {SSH_FLAGS} -- {COMMAND}",
    "openssh": f"xargs -a addresses -P{AT_ONCE} -I% ssh -n {OPENSSH_FLAGS} root@% {COMMAND}",
    "ansible": f"python -m ansible adhoc all -i hosts --forks {AT_ONCE} -m command -a '{COMMAND}' </dev/null",
}
# No tool keeps a connection from one run to the next.
ANSIBLE_CONFIG = f"""[defaults]
private_key_file = {LAB}/id
interpreter_python = /usr/bin/python3
[ssh_connection]
pipelining = true
ssh_args = -o ControlMaster=no -o UserKnownHostsFile={LAB}/known_hosts
"""


def measure(tool: str, hosts: dict[str, str]) -> float:
    """Returns the elapsed time of one run, in which each host must print its own name."""
    wall, _cpu = timed(f"{TOOLS[tool]} >printed")
    lines = {line.strip() for line in Path("printed").read_text().splitlines()}
    assert lines >= set(hosts), tool
    # A service's agent cleans up after the command has returned, which must not slow the next tool.
    sh("sleep 2")
    return wall


with scratch(), broker(), running("muster coordinator"):
    hosts = make_hosts(HOSTS)
    Path("addresses").write_text("\n".join(hosts.values()))
    Path("ansible.cfg").write_text(ANSIBLE_CONFIG)
    with running(f"muster agent --role site --site shop --stats-via off {SSH_FLAGS}"):
        wait_for_agents(1)
        results: dict[str, list[float]] = {}
        for tool in [tool for tool in TOOLS if tool in (sys.argv[3:] or TOOLS)] * RUNS:
            results.setdefault(tool, []).append(measure(tool, hosts))

medians = {tool: statistics.median(runs) for tool, runs in results.items()}
print("| Tool | Elapsed time, s | Times OpenSSH's | Times Ansible's | Each run, s |\n|---|---|---|---|---|")
for tool, runs in results.items():
    ratios = [f"{medians[tool] / medians[peer]:.2f}" if peer in medians else "" for peer in ("openssh", "ansible")]
    print(f"| {tool} | {medians[tool]:.2f} | {' | '.join(ratios)} | {', '.join(f'{run:.2f}' for run in runs)} |")
