"""What it costs to keep the stats of a fleet.

stats.py [NODES]   The kubelets are stand-ins that replay a real one with 30 pods, with changing figures.
The peer is Prometheus, which scrapes their /metrics/resource and also stores it.
"""

import contextlib
import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

from common import CLUSTER, broker, cpu_seconds, get, peak_megabytes, real_node, running, scratch, sh, wait_until

NODES = int(sys.argv[1]) if sys.argv[1:] else 5000
INTERVAL = 15
ROUNDS = 8
FIRST_PORT = 20_000
# One process of stand-ins can't answer the first round's handshakes in time.
PROCESSES = 4
STAND_INS = Path(__file__).resolve().parents[1] / "lab/stand-ins/kubelets.py"
MUSTER_METRICS = "http://127.0.0.1:9464/metrics"
PROMETHEUS = "http://127.0.0.1:9090"


def measure(pids: dict[str, int], each_round: Callable[[], int]) -> None:
    """Prints the CPU and memory use of each process.

    `each_round` returns how many kubelets were read successfully in the last round.
    """
    started = time.monotonic()
    before = {name: cpu_seconds(pid) for name, pid in pids.items()}
    fewest = NODES
    for number in range(1, ROUNDS + 1):
        fewest = min(fewest, each_round())
        time.sleep(max(0, started + number * INTERVAL - time.monotonic()))
    for name, pid in pids.items():
        millicores = (cpu_seconds(pid) - before[name]) / (time.monotonic() - started) * 1000
        print(f"| {name} | {millicores / NODES:.4f} | {peak_megabytes(pid) / NODES:.3f} | {fewest} |", flush=True)


def capture() -> dict[str, str]:
    with real_node():
        time.sleep(90)
        summary, resource = (
            sh(f"kubectl get --raw /api/v1/nodes/real/proxy/{path}") for path in ("stats/summary", "metrics/resource")
        )
        assert len(json.loads(summary)["pods"]) == 30
        print(f"Replies: {len(summary)} and {len(resource)} bytes.")
    summary = re.sub(r'("time": ?")[^"]*', r"\1@TIME@", summary.replace('"real"', '"@NAME@"'))
    summary = re.sub(r'("(?:usageNanoCores|workingSetBytes)": ?)\d+', r"\1@RISING@", summary)
    return {"summary": summary, "resource": re.sub(r" \S+ \d{13}$", " @RISING@ @MILLIS@", resource, flags=re.MULTILINE)}


def make_fleet(texts: dict[str, str]) -> None:
    replies = {"/stats/summary": "summary", "/metrics/resource": "resource"}
    kubelets = [{"name": f"node-{n}", "port": FIRST_PORT + n, "replies": replies} for n in range(NODES)]
    for process in range(PROCESSES):
        Path(f"plan-{process}.json").write_text(json.dumps({"texts": texts, "kubelets": kubelets[process::PROCESSES]}))
    size = {"cpu": "8", "memory": "32Gi", "pods": "110", "ephemeral-storage": "100Gi"}
    status = {"addresses": [{"type": "InternalIP", "address": "10.77.0.1"}], "capacity": size, "allocatable": size}
    status["conditions"] = [{"type": "Ready", "status": "True"}]
    nodes = [
        {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": kubelet["name"]},
            "status": {**status, "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet["port"]}}},
        }
        for kubelet in kubelets
    ]
    Path("nodes.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": nodes}))
    # No kubelet renews their leases, so the node controller would mark all the Nodes as NotReady.
    sh(f"kill $(cat {CLUSTER}/kube-controller-manager.pid); kubectl create --validate=false -f nodes.json")


def read_by_muster() -> int:
    return len(re.findall(r"^muster_node_scrape_up\{.* 1$", get(MUSTER_METRICS), re.MULTILINE))


def read_by_prometheus() -> int:
    found = re.search(r'"value":\[[\d.]+,"(\d+)"', get(f"{PROMETHEUS}/api/v1/query?query=sum(up)"))
    return int(found[1]) if found else 0


def prometheus_config() -> str:
    tls = {"ca_file": str(CLUSTER / "pki/ca.crt")} | dict.fromkeys(
        ["cert_file", "key_file"], str(CLUSTER / "super-admin.pem")
    )
    job = {"job_name": "kubelets", "scheme": "https", "metrics_path": "/metrics/resource", "tls_config": tls}
    job["static_configs"] = [{"targets": [f"10.77.0.1:{FIRST_PORT + n}" for n in range(NODES)]}]
    return json.dumps({"global": {"scrape_interval": f"{INTERVAL}s"}, "scrape_configs": [job]})


with scratch(), broker() as server, contextlib.ExitStack() as stack:
    make_fleet(capture())
    for process in range(PROCESSES):
        stack.enter_context(running(f"python -B {STAND_INS} {CLUSTER} plan-{process}.json"))
    wait_until(lambda: Path("log").read_text().split().count("listening") == PROCESSES)
    print("\n| Process | Millicores per node | Peak MB per node | Fewest read in a round |\n|---|---|---|---|")
    with (
        running("muster coordinator") as coordinator,
        running("muster agent --role cluster --stats-via direct") as agent,
    ):
        wait_until(lambda: read_by_muster() == NODES)
        measure({"Agent": agent, "Coordinator": coordinator, "nats-server": server}, read_by_muster)
    Path("prometheus.yml").write_text(prometheus_config())
    with running("prometheus --config.file prometheus.yml --storage.tsdb.path data") as prometheus:
        wait_until(lambda: read_by_prometheus() == NODES)
        measure({"Prometheus": prometheus}, read_by_prometheus)
