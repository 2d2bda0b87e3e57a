"""What the benchmarks share."""

import contextlib
import os
import re
import resource
import ssl
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

LAB = Path(os.environ["MUSTER_LAB"])
CLUSTER = LAB / "clusters/main"
SSH_FLAGS = f"--identity {LAB}/id --known-hosts {LAB}/known_hosts"
OPENSSH_FLAGS = f"-i {LAB}/id -o UserKnownHostsFile={LAB}/known_hosts"


def sh(script: str) -> str:
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"{script}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout


def get(url: str) -> str:
    with contextlib.suppress(OSError), urllib.request.urlopen(url) as response:
        return response.read().decode()
    return ""


def admin_tls_context() -> ssl.SSLContext:
    """Returns the TLS settings for connecting to the lab's API server as an administrator."""
    tls = ssl.create_default_context(cafile=CLUSTER / "pki/ca.crt")
    tls.load_cert_chain(CLUSTER / "super-admin.pem")
    return tls


def timed(script: str) -> tuple[float, float]:
    """Runs a script. Returns the elapsed seconds, and the CPU seconds of the processes that it waited for."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    started = time.monotonic()
    sh(script)
    return time.monotonic() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


@contextlib.contextmanager
def scratch() -> Iterator[None]:
    """Works in a new directory on the real disk, which also holds Muster's state."""
    with tempfile.TemporaryDirectory(dir=os.environ["CARGO_TARGET_DIR"]) as directory:
        os.chdir(directory)
        os.environ["MUSTER_STATE_DIR"] = f"{directory}/state"
        yield


@contextlib.contextmanager
def running(command: str) -> Iterator[int]:
    with (
        open("log", "a") as log,
        subprocess.Popen(["bash", "-c", f"exec {command}"], stdout=log, stderr=log) as process,
    ):
        try:
            yield process.pid
        finally:
            process.kill()


@contextlib.contextmanager
def broker() -> Iterator[int]:
    """Runs a new nats-server that syncs each write, and yields its process ID."""
    store = tempfile.mkdtemp(dir=".")
    Path("nats.conf").write_text(f"listen: '127.0.0.1:4333'\njetstream {{store_dir: '{store}', sync_interval: always}}")
    os.environ["NATS_URL"] = "127.0.0.1:4333"
    with running("nats-server --config nats.conf") as pid:
        wait_until(lambda: "4333" in sh("ss -ltn"))
        yield pid
    del os.environ["NATS_URL"]


@contextlib.contextmanager
def hub() -> Iterator[None]:
    """Runs a deployment from `muster init` that sites can reach: NATS over TLS on port 4333, and a coordinator."""
    sh("rm -rf deployment; muster init --host 10.77.0.1 --port 4333")
    with running("nats-server --config deployment/nats/nats.conf"):
        wait_until(lambda: "4333" in sh("ss -ltn"))
        with running("muster coordinator --creds deployment/coordinator/coordinator.creds"):
            os.environ["NATS_CREDS"] = "deployment/users/operator.creds"
            yield
            del os.environ["NATS_CREDS"]


def enrolled_agent(enroll_flags: str, muster: str = "muster") -> str:
    """Enrolls an agent, with flags such as `--site shop`, and returns the command that runs it."""
    credentials = sh(f"muster enroll {enroll_flags} --offline").strip()
    return f"env MUSTER_STATE_DIR={tempfile.mkdtemp(dir=Path.cwd())} {muster} agent --creds {credentials}"


def wait_until(condition: Callable[[], bool]) -> None:
    started = time.monotonic()
    while not condition():
        assert time.monotonic() < started + 240, Path("log").read_text()[-3000:]
        time.sleep(min(3, 0.1 + time.monotonic() - started))


def wait_for_agents(count: int) -> None:
    wait_until(lambda: sh("muster agents || true").count(" online ") == count)


@contextlib.contextmanager
def real_node() -> Iterator[None]:
    """Joins a lab host as the Node `real`, and runs 30 pods on it."""
    sh(f"""
        unset NATS_URL
        muster join real=root@$(lab host real) {SSH_FLAGS} --approve-csrs 2>log
        kubectl create deployment a-usual-workload --image lab.invalid/pause:stand-in --replicas 30
        kubectl rollout status deployment a-usual-workload
    """)
    yield
    sh("kubectl delete deployment a-usual-workload; lab drop real; kubectl delete node real")


def peak_megabytes(pid: int) -> float:
    """Returns the peak of a process's resident memory, which includes the pages of its program's file."""
    return status_megabytes(pid, "VmHWM")


def private_megabytes(pid: int) -> float:
    """Returns a process's resident memory that no file backs, and that the kernel therefore can't reclaim."""
    return status_megabytes(pid, "RssAnon")


def status_megabytes(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    kibibytes = int(re.findall(rf"{field}:\s*(\d+)", status)[0])
    return kibibytes * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")
