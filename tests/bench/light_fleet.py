"""Hosts that run only sshd, and a keadm stand-in that takes 10 s and then registers a Ready Node."""

import os
import random
import shutil
from collections.abc import Iterable
from pathlib import Path

from common import LAB, sh

RELEASE = "keadm-v1.23.1-linux-amd64"
ARCHIVE = f"releases/amd64/{RELEASE}.tar.gz"
SOURCE_FLAGS = "--keadm-from releases/amd64"
# These hosts have no container runtime. The waived checks still run.
METHOD_FLAGS = "--method keadm --waive host.runtime,host.cni,host.cgroups"
JOIN_FLAGS = f"{METHOD_FLAGS} {SOURCE_FLAGS}"
# Two names for the same algorithm. paramiko knows only the older one.
KEY_EXCHANGE = "KexAlgorithms curve25519-sha256,curve25519-sha256@libssh.org\n"
STAND_IN = """#!/bin/sh
[ "$1" = join ] || { echo v1.23.1; exit; }
sleep 10
# The node controller remembers a name, and marks its next Node as lost unless the heartbeat is new.
ready='{"type": "Ready", "status": "True", "lastHeartbeatTime": "'$(date -u +%FT%TZ)'"}'
node='{"metadata": {"name": "'$(uname -n)'", "labels": {"node-role.kubernetes.io/edge": ""}},
  "status": {"nodeInfo": {"machineID": "'$(cat /etc/machine-id)'"}, "conditions": ['$ready']}}'
exec curl -skfo /dev/null -H 'Authorization: Bearer @TOKEN@' --json "$node" https://10.77.0.1:6443/api/v1/nodes
"""


def make_keadm(megabytes: int) -> None:
    """Writes `keadm` and its release archive to this directory. Like the real keadm, it compresses to about 35%."""
    sh("lab kubeedge main --stand-in; kubectl create serviceaccount keadm")
    sh("kubectl create clusterrolebinding keadm --clusterrole cluster-admin --serviceaccount default:keadm")
    script = STAND_IN.replace("@TOKEN@", sh("kubectl create token keadm --duration 9h").strip())
    noise = random.Random(1)
    Path("keadm").write_bytes(
        script.encode() + b"".join(noise.randbytes(3400) + bytes(6600) for _ in range(megabytes * 100))
    )
    sh(f"""chmod +x keadm; install -D keadm {RELEASE}/keadm/keadm; mkdir -p releases/amd64
        tar -c {RELEASE} | gzip >{ARCHIVE}
        cd releases/amd64; sha512sum <{RELEASE}.tar.gz >checksum_{RELEASE}.tar.gz.txt""")


def make_host(name: str, flags: str = "") -> str:
    """Returns the address of a new host. All tools get the same key exchange."""
    address = sh(f"lab host {name} --light {flags}").strip()
    (LAB / f"hosts/{name}/root/etc/ssh/sshd_config.d/10-bench.conf").write_text(KEY_EXCHANGE)
    sh(f"kill -HUP $(cat {LAB}/hosts/{name}/init.pid)")
    return address


def trust(name: str, address: str, port: int) -> None:
    """Adds a host's key to known_hosts, under another address and port."""
    key = (LAB / f"hosts/{name}/root/etc/ssh/ssh_host_ed25519_key.pub").read_text()
    with open(LAB / "known_hosts", "a") as known_hosts:
        known_hosts.write(f"{address if port == 22 else f'[{address}]:{port}'} {key}")


def make_hosts(count: int) -> dict[str, str]:
    """Returns the names and addresses of new hosts, and writes them to the file `hosts`."""
    hosts = {f"h{number}": make_host(f"h{number}") for number in range(count)}
    Path("hosts").write_text(
        "".join(f"{name} ansible_host={address} ansible_user=root\n" for name, address in hosts.items())
    )
    return hosts


def ready_nodes(include_not_ready: bool = False) -> int:
    return sh("kubectl get nodes --no-headers").count("Ready " if include_not_ready else " Ready ")


def logins(hosts: dict[str, str]) -> int:
    return sum((LAB / f"hosts/{name}/console.log").read_text().count("Accepted ") for name in hosts)


def reset(hosts: Iterable[str]) -> None:
    sh("kubectl delete --raw /api/v1/nodes")
    for name in hosts:
        root = LAB / f"hosts/{name}/root"
        (root / "usr/local/bin/keadm").unlink(missing_ok=True)
        for directory in ("var/lib/muster", "tmp/kubeedge"):
            shutil.rmtree(root / directory, ignore_errors=True)
    shutil.rmtree(os.environ["MUSTER_STATE_DIR"], ignore_errors=True)
