"""The memory and the open files of a service and its nats-server, while it runs mixed jobs for a long time.

soak.py [MINUTES]   Each round joins, syncs, reboots, upgrades and removes a real node. Jobs are kept for two minutes.
"""

import contextlib
import sys
import time
from pathlib import Path

from common import SSH_FLAGS, broker, private_megabytes, running, scratch, sh, wait_for_agents

MINUTES = int(sys.argv[1]) if sys.argv[1:] else 30
ROWS = 6
REFUSED_HOSTS = 500


def commands(address: str, mirror: str) -> list[str]:
    sources = f"--kubernetes-from {mirror}/kubernetes/release"
    return [
        f"muster hostkeys {address}",
        f"muster hostkeys -i refused.csv -o json | grep -q '\"failed\": {REFUSED_HOSTS}'",
        f"muster join soak=root@{address}",
        "muster sync -i hosts.csv --yes",
        "muster exec soak -- seq 20000",
        "muster ssh soak -- true </dev/null",
        "muster nodes; muster sites; muster doctor || test $? = 1",
        "rm -rf logs; muster logs soak --out logs",
        "muster apply -f map.yaml",
        "muster render --name other",
        "muster reboot soak --yes --soak 0",
        f"muster upgrade soak --yes --soak 0 --to v1.34.3 {sources}",
        "muster leave soak --yes",
        # Otherwise `muster logs` would collect more events in each round than in the one before.
        "kubectl delete --raw /api/v1/namespaces/default/events",
        "lab on soak sh -c 'cp --remove-destination /root/old/* /usr/bin'",
    ]


def usage(pid: int) -> str:
    return f"{private_megabytes(pid):.1f} MB, {len(list(Path(f'/proc/{pid}/fd').iterdir()))} files"


with scratch(), broker() as server, contextlib.ExitStack() as stack:
    address = sh("lab host soak --kubernetes v1.34.0").strip()
    sh("lab on soak sh -c 'mkdir /root/old; cp /usr/bin/kubeadm /usr/bin/kubelet /root/old'")
    Path("hosts.csv").write_text(f"name,ip,user,labels\nsoak,{address},root,ring=main\n")
    Path("refused.csv").write_text("ip\n" + "".join(f"192.168.{n >> 8}.{n & 255}\n" for n in range(REFUSED_HOSTS)))
    Path("map.yaml").write_text("{apiVersion: v1, kind: ConfigMap, metadata: {name: soak}}")

    services = [
        "coordinator --keep-jobs 2m",
        "agent --role cluster",
        f"agent --role site --allow 10.77.0.0/24 {SSH_FLAGS}",
    ]
    pids = []
    for service in services:
        pids.append(stack.enter_context(running(f"muster {service}")))
        time.sleep(2)
    wait_for_agents(2)
    round_commands = commands(address, sh("lab mirror").strip())

    print("| Minute | Rounds | Coordinator | Cluster agent | Site agent | nats-server |")
    print("|---|---|---|---|---|---|")
    started = time.monotonic()
    rounds = 0
    for row in range(1, ROWS + 1):
        while time.monotonic() < started + MINUTES * 60 * row / ROWS:
            for command in round_commands:
                sh(command)
            rounds += 1
        cells = [f"{(time.monotonic() - started) / 60:.0f}", str(rounds), *map(usage, [*pids, server])]
        print("|", " | ".join(cells), "|", flush=True)
