"""Hosts that run only sshd, and a keadm stand-in that takes 10 s and then registers a Ready Node."""

import os
import random
import shutil
from pathlib import Path

from common import LAB, sh

RELEASE = "keadm-v1.23.1-linux-amd64"
# Such a host has no runtime. The checks still run.
JOIN_FLAGS = "--method keadm --keadm-from releases/amd64 --waive host.runtime,host.cni,host.cgroups"
# One algorithm, which paramiko knows only by its older name.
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


def make_keadm(peak_megabytes: int) -> None:
    """Leaves `keadm` and its release in this directory. Like the real one, it compresses to about 35%."""
    sh("lab kubeedge main --stand-in; kubectl create serviceaccount keadm")
    sh("kubectl create clusterrolebinding keadm --clusterrole cluster-admin --serviceaccount default:keadm")
    script, noise = (
        STAND_IN.replace("@TOKEN@", sh("kubectl create token keadm --duration 9h").strip()),
        random.Random(1),
    )
    Path("keadm").write_bytes(
        script.encode() + b"".join(noise.randbytes(3400) + bytes(6600) for _ in range(peak_megabytes * 100))
    )
    sh(f"""chmod +x keadm; install -D keadm {RELEASE}/keadm/keadm; mkdir -p releases/amd64
        tar -c {RELEASE} | gzip >releases/amd64/{RELEASE}.tar.gz
        cd releases/amd64; sha512sum <{RELEASE}.tar.gz >checksum_{RELEASE}.tar.gz.txt""")


def make_hosts(count: int) -> dict[str, str]:
    """Names and addresses, also in the file `hosts`. All tools get the same key exchange."""
    hosts = {f"h{number}": sh(f"lab host h{number} --light").strip() for number in range(count)}
    for name in hosts:
        (LAB / f"hosts/{name}/root/etc/ssh/sshd_config.d/10-bench.conf").write_text(KEY_EXCHANGE)
        sh(f"kill -HUP $(cat {LAB}/hosts/{name}/init.pid)")
    Path("hosts").write_text(
        "".join(f"{name} ansible_host={address} ansible_user=root\n" for name, address in hosts.items())
    )
    return hosts


def ready_nodes(or_lost: bool = False) -> int:
    return sh("kubectl get nodes --no-headers").count("Ready " if or_lost else " Ready ")


def logins(hosts: dict[str, str]) -> int:
    return sum((LAB / f"hosts/{name}/console.log").read_text().count("Accepted ") for name in hosts)


def reset(hosts: dict[str, str]) -> None:
    sh("kubectl delete --raw /api/v1/nodes")
    for name in hosts:
        root = LAB / f"hosts/{name}/root"
        (root / "usr/local/bin/keadm").unlink(missing_ok=True)
        for directory in ("var/lib/muster", "tmp/kubeedge"):
            shutil.rmtree(root / directory, ignore_errors=True)
    shutil.rmtree(os.environ["MUSTER_STATE_DIR"], ignore_errors=True)
