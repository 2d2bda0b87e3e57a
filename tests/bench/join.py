"""The same join by each tool: read the CPU type, upload 8 MB, and run a join of 10 s, on all hosts at once.

join.py [HOSTS [RUNS [TOOL...]]]   `keadm batch` takes part when MUSTER_KUBEEDGE_DIR has a keadm.
"""

import json
import os
import statistics
import sys
from pathlib import Path

from common import LAB, SSH_FLAGS, scratch, timed
from light_fleet import JOIN_FLAGS, logins, make_hosts, make_keadm, ready_nodes, reset

HOSTS = int(sys.argv[1]) if sys.argv[1:] else 100
RUNS = int(sys.argv[2]) if sys.argv[2:] else 3
KEADM = "/usr/local/bin/keadm"
TOOLS = {
    "muster": f"muster join -i hosts {SSH_FLAGS} {JOIN_FLAGS} --concurrency {HOSTS}",
    "keadm": "$MUSTER_KUBEEDGE_DIR/keadm batch -c batch.yaml",
    "openssh": f"xargs -a addresses -P{HOSTS} -n1 sh one-host",
    "pyinfra": f"pyinfra -y --parallel {HOSTS} inventory.py deploy.py",
    "ansible": f"ansible-playbook -i hosts --forks {HOSTS} play.yaml </dev/null",
}


def write_inputs(hosts: dict[str, str]) -> None:
    key, known = f"{LAB}/id", f"{LAB}/known_hosts"
    login = {"username": "root", "auth": {"type": "privateKey", "privateKeyAuth": {"privateKeyPath": key}}}
    release = {
        "download": {"enable": False},
        "keadmVersion": "v1.23.1",
        "archGroup": ["amd64"],
        "offlinePackageDir": "releases",
    }
    nodes = [{"nodeName": name, "keadmCmd": "join", "ssh": {"ip": ip, **login}} for name, ip in hosts.items()]
    tasks = [
        {"command": "uname -m"},
        {"copy": {"src": "keadm", "dest": KEADM, "mode": "755"}},
        {"command": f"{KEADM} join"},
    ]
    data = {"ssh_user": "root", "ssh_key": key, "ssh_known_hosts_file": known}
    files = {
        "batch.yaml": json.dumps({"keadm": release, "nodes": nodes, "maxRunNum": HOSTS}),
        "addresses": "\n".join(hosts.values()),
        "one-host": f"ssh -i {key} -o UserKnownHostsFile={known} root@$1 'uname -m; cat >{KEADM}; chmod +x {KEADM}; {KEADM} join' <keadm",
        "inventory.py": f"hosts = {[(ip, data) for ip in hosts.values()]}",
        "deploy.py": "from pyinfra.operations import files, server\nserver.shell('uname -m')\n"
        f"files.put('keadm', '{KEADM}', mode='755')\nserver.shell('{KEADM} join')",
        "play.yaml": json.dumps([{"hosts": "all", "gather_facts": False, "strategy": "free", "tasks": tasks}]),
        "ansible.cfg": f"[defaults]\nprivate_key_file = {key}\ninterpreter_python = /usr/bin/python3\n[ssh_connection]\n"
        f"pipelining = true\nssh_args = -o ControlMaster=auto -o ControlPersist=15s -o UserKnownHostsFile={known}",
    }
    for name, text in files.items():
        Path(name).write_text(text)


with scratch():
    make_keadm(8)
    hosts, results = make_hosts(HOSTS), {}
    write_inputs(hosts)
    if "MUSTER_KUBEEDGE_DIR" not in os.environ:
        print("SKIPPED keadm batch: it needs MUSTER_KUBEEDGE_DIR")
        del TOOLS["keadm"]
    for tool in [tool for tool in TOOLS if tool in (sys.argv[3:] or TOOLS)] * RUNS:
        reset(hosts)
        results.setdefault(tool, []).append(timed(TOOLS[tool]))
        # The peers' first Nodes may have been marked as lost by now.
        assert ready_nodes(or_lost=tool != "muster") == HOSTS, tool
        if tool == "muster":
            before = logins(hosts)
            results.setdefault("muster, again", []).append(timed(TOOLS[tool]))
            assert before > 0 and logins(hosts) == before
print("| Tool | Wall, s | Its own CPU, s | Each run, s |\n|---|---|---|---|")
for tool, runs in results.items():
    wall, cpu = map(statistics.median, zip(*runs, strict=True))
    print(f"| {tool} | {wall:.1f} | {cpu:.1f} | {', '.join(f'{run[0]:.1f}' for run in runs)} |")
