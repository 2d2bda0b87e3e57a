"""KubeEdge's paths on a host, and the host's services."""

import socket
import subprocess
from pathlib import Path

from output import Failure

ARGV_LOG = Path("/var/log/keadm-stand-in.log")
MANAGEMENT_DIRECTORY = Path("/etc/kubeedge")
CONFIG_FILE = MANAGEMENT_DIRECTORY / "config/edgecore.yaml"
BOOTSTRAP_FILE = MANAGEMENT_DIRECTORY / "bootstrap-edgecore.conf"
STATE_DIRECTORY = Path("/var/lib/kubeedge")
DATABASE = STATE_DIRECTORY / "edgecore.db"
LOG_DIRECTORY = Path("/var/log/kubeedge")
EDGECORE = Path("/usr/local/bin/edgecore")
UNIT_FILE = Path("/etc/systemd/system/edgecore.service")
CONTAINERD_ENDPOINT = "unix:///run/containerd/containerd.sock"


def run(*argv: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(argv, capture_output=True, text=True, check=False)


def is_running(program: str) -> bool:
    return run("pidof", program).returncode == 0


def run_script(path: str) -> None:
    status = subprocess.run(["/bin/bash", path], check=False).returncode
    if status != 0:
        raise Failure(f"script {path} failed: exit status {status}")


def is_listening(endpoint: str) -> bool:
    with socket.socket(socket.AF_UNIX) as client:
        return client.connect_ex(endpoint.removeprefix("unix://")) == 0


def runtime_uses_systemd_cgroups() -> bool:
    return "SystemdCgroup = true" in run("containerd", "config", "dump").stdout
