"""The tools that `muster join` is compared with. Each reads the CPU type, uploads keadm, and runs its join."""

import json
import os
from pathlib import Path

from common import LAB, OPENSSH_FLAGS
from light_fleet import ARCHIVE, RELEASE

KEADM = "/usr/local/bin/keadm"
KEY = f"{LAB}/id"
KNOWN_HOSTS = f"{LAB}/known_hosts"
# Each host's name, address and SSH port.
Endpoints = dict[str, tuple[str, int]]


def peer_commands(hosts: Endpoints, compressed: bool) -> dict[str, str]:
    """Writes each tool's input files, and returns its command for all hosts at once.

    With `compressed`, OpenSSH and Ansible send the release archive. `keadm batch` always sends the unpacked program.
    """
    commands = {
        "keadm": keadm_batch(hosts),
        "openssh": openssh(hosts, compressed),
        "pyinfra": pyinfra(hosts),
        "ansible": ansible(hosts, compressed),
    }
    if "MUSTER_KUBEEDGE_DIR" not in os.environ:
        print("SKIPPED keadm batch: it needs MUSTER_KUBEEDGE_DIR")
        del commands["keadm"]
    return commands


def keadm_batch(hosts: Endpoints) -> str:
    login = {"username": "root", "auth": {"type": "privateKey", "privateKeyAuth": {"privateKeyPath": KEY}}}
    release = {
        "download": {"enable": False},
        "keadmVersion": "v1.23.1",
        "archGroup": ["amd64"],
        "offlinePackageDir": "releases",
    }
    nodes = [
        {"nodeName": name, "keadmCmd": "join", "ssh": {"ip": address, "port": port, **login}}
        for name, (address, port) in hosts.items()
    ]
    Path("batch.yaml").write_text(json.dumps({"keadm": release, "nodes": nodes, "maxRunNum": len(hosts)}))
    return "$MUSTER_KUBEEDGE_DIR/keadm batch -c batch.yaml"


def openssh(hosts: Endpoints, compressed: bool) -> str:
    file, receive = (ARCHIVE, f"tar -xzO {RELEASE}/keadm/keadm") if compressed else ("keadm", "cat")
    Path("addresses").write_text("".join(f"{address} {port}\n" for address, port in hosts.values()))
    Path("one-host").write_text(
        f"ssh {OPENSSH_FLAGS} -p $2 root@$1 'uname -m; {receive} >{KEADM}; chmod +x {KEADM}; {KEADM} join' <{file}"
    )
    return f"xargs -a addresses -P{len(hosts)} -n2 sh one-host"


def pyinfra(hosts: Endpoints) -> str:
    login = {"ssh_user": "root", "ssh_key": KEY, "ssh_known_hosts_file": KNOWN_HOSTS}
    inventory = [
        (name, {"ssh_hostname": address, "ssh_port": port, **login}) for name, (address, port) in hosts.items()
    ]
    Path("inventory.py").write_text(f"hosts = {inventory}")
    Path("deploy.py").write_text(
        "from pyinfra.operations import files, server\nserver.shell('uname -m')\n"
        f"files.put('keadm', '{KEADM}', mode='755')\nserver.shell('{KEADM} join')"
    )
    return f"pyinfra -y --parallel {len(hosts)} inventory.py deploy.py"


def ansible(hosts: Endpoints, compressed: bool) -> str:
    upload = [{"copy": {"src": "keadm", "dest": KEADM, "mode": "755"}}]
    if compressed:
        upload = [
            {"copy": {"src": ARCHIVE, "dest": "/tmp/keadm.tar.gz"}},
            {"shell": "tar -xzf /tmp/keadm.tar.gz -C /usr/local/bin --strip-components 2 && rm /tmp/keadm.tar.gz"},
        ]
    tasks = [{"command": "uname -m"}, *upload, {"command": f"{KEADM} join"}]
    play = {"hosts": "all", "gather_facts": False, "strategy": "free", "tasks": tasks}

    Path("play.yaml").write_text(json.dumps([play]))
    Path("ansible-hosts").write_text(
        "".join(f"{name} ansible_host={address} ansible_port={port}\n" for name, (address, port) in hosts.items())
    )
    Path("ansible.cfg").write_text(
        f"[defaults]\nremote_user = root\nprivate_key_file = {KEY}\ninterpreter_python = /usr/bin/python3\n"
        "[ssh_connection]\npipelining = true\n"
        f"ssh_args = -o ControlMaster=auto -o ControlPersist=15s -o UserKnownHostsFile={KNOWN_HOSTS}"
    )
    return f"ansible-playbook -i ansible-hosts --forks {len(hosts)} play.yaml </dev/null"
