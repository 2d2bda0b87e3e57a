"""How soon a Node's change reaches a subscriber, and how many API requests Muster sends to follow the Nodes.

monitor.py [MACHINES...]   The peer is `kubectl get nodes --watch`, which stores nothing.
"""

import asyncio
import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import nats
from common import CLUSTER, admin_tls_context

CHANGES_PER_SECOND = 20
EVENTS = "MUSTER_EVENTS"
Change = tuple[str, str]

# Muster gets its own FlowSchema, so that the API server counts its requests separately.
ACCOUNT = """
kubectl create serviceaccount bench
kubectl create clusterrolebinding bench --clusterrole cluster-admin --serviceaccount default:bench
kubectl create -f - <<END
{apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: bench}, spec: {
  matchingPrecedence: 50, priorityLevelConfiguration: {name: workload-high}, rules: [{
    subjects: [{kind: ServiceAccount, serviceAccount: {name: bench, namespace: default}}],
    nonResourceRules: [{verbs: ['*'], nonResourceURLs: ['*']}],
    resourceRules: [{verbs: ['*'], apiGroups: ['*'], resources: ['*'], namespaces: ['*'], clusterScope: true}]}]}}
END
token=$(kubectl create token bench)
kubectl config view --raw >$0
export KUBECONFIG=$0
kubectl config set-credentials bench --token $token
kubectl config set-context --current --user bench
"""


class ApiServer:
    def __init__(self) -> None:
        tls = admin_tls_context()
        self.connection = http.client.HTTPSConnection((CLUSTER / "address").read_text().strip(), 6443, context=tls)

    def call(self, method: str, path: str, body: Any = None) -> str:
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        self.connection.request(method, path, body and json.dumps(body), {"Content-Type": kind})
        response = self.connection.getresponse()
        text = response.read().decode()
        assert response.status < 300, text
        return text

    def muster_request_count(self) -> int:
        pattern = r'^apiserver_flowcontrol_dispatched_requests_total\{flow_schema="bench".* (\d+)$'
        return sum(map(int, re.findall(pattern, self.call("GET", "/metrics"), re.MULTILINE)))

    def change_nodes(self, machines: dict[str, str]) -> dict[Change, float]:
        """Creates each Node, and later makes it Ready. Returns the time just before each request was sent."""
        changes = [(name, stage) for stage in ("joined", "ready") for name in machines]
        # Ready follows within seconds, before the node controller marks a Node with no kubelet as NotReady.
        changes.sort(key=lambda change: list(machines).index(change[0]) + (20 if change[1] == "ready" else 0))
        times = {}
        start = time.monotonic()
        for number, (name, stage) in enumerate(changes):
            time.sleep(max(0, start + number / CHANGES_PER_SECOND - time.monotonic()))
            status = {
                "addresses": [{"type": "InternalIP", "address": machines[name]}],
                "conditions": [{"type": "Ready", "status": str(stage == "ready"), "message": "starting"}],
            }
            times[name, stage] = time.monotonic()
            if stage == "joined":
                self.call("POST", "/api/v1/nodes", {"metadata": {"name": name}, "status": status})
            else:
                self.call("PATCH", f"/api/v1/nodes/{name}/status", {"status": status})
        return times


async def start(*command: str) -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


async def record_kubectl_changes(kubectl: asyncio.subprocess.Process, arrivals: dict[Change, float]) -> None:
    async for line in kubectl.stdout:
        name, state = line.decode().split()[:2]
        arrivals.setdefault((name, "ready" if state == "Ready" else "joined"), time.monotonic())


def percentiles(changes: dict[Change, float], arrivals: dict[Change, float]) -> str:
    delays = sorted((arrivals[change] - at) * 1000 for change, at in changes.items())
    return " / ".join(f"{delays[min(len(delays) - 1, int(len(delays) * share))]:.0f}" for share in (0.5, 0.99, 1))


async def measure(count: int, kubeconfig: str) -> str:
    machines = {f"of-{count}-{n}": f"127.{count % 250}.{n // 250 + 1}.{n % 250 + 1}" for n in range(count)}
    api = ApiServer()
    by_muster = {}
    by_kubectl = {}
    requests_before = api.muster_request_count()
    # On the machine's disk, since the broker syncs each write.
    with tempfile.TemporaryDirectory(dir=os.environ["CARGO_TARGET_DIR"]) as state:
        flags = ["--state-dir", state, "--kubeconfig", kubeconfig, "--allow", "127.0.0.0/8", "--stats-via", "off"]
        muster = await start("muster", "up", *flags)
        url, creds = [(await muster.stdout.readline()).decode().strip().split("=", 1)[1] for _ in range(2)]
        client = await nats.connect(url, user_credentials=creds)

        async def record_event(message: Any) -> None:
            data = json.loads(message.data)["data"]
            if "reached" in data:
                by_muster.setdefault((data["node"], data["reached"]["stage"]), time.monotonic())

        async def ask(name: str, body: Any) -> Any:
            return json.loads((await client.request(f"muster.v1.api.{name}", json.dumps(body).encode(), 70)).data)

        await client.jetstream().subscribe("muster.v1.events.>", cb=record_event, stream=EVENTS, ordered_consumer=True)
        targets = [{"address": address} for address in machines.values()]
        job = await ask("submit", {"apiVersion": "muster/v1", "kind": "Monitor", "machines": targets})
        while min([agent["tasks"] for agent in (await ask("agents", {}))["items"]], default=0) < 2 * count:
            await asyncio.sleep(0.5)
        kubectl = await start("kubectl", "get", "nodes", "--watch-only", "--no-headers")
        watching = asyncio.create_task(record_kubectl_changes(kubectl, by_kubectl))
        await asyncio.sleep(2)

        changes = await asyncio.to_thread(api.change_nodes, machines)
        assert (await ask("status", {**job, "wait": "1m"}))["state"] == "succeeded"
        requests = api.muster_request_count() - requests_before
        memory = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{muster.pid}/status").read_text())[1]) // 1024
        await client.close()
        for process in (kubectl, muster):
            process.terminate()
            await process.wait()
        await watching
    api.call("DELETE", "/api/v1/nodes")
    delays = [percentiles(changes, arrivals) for arrivals in (by_muster, by_kubectl)]
    return f"| {count} | {len(changes)} | {requests} | {delays[0]} | {delays[1]} | {memory} |"


async def main() -> None:
    with tempfile.NamedTemporaryFile() as kubeconfig:
        subprocess.run(["bash", "-ec", ACCOUNT, kubeconfig.name], check=True, stdout=subprocess.DEVNULL)
        print("| Machines | Changes | API requests | Muster, ms | kubectl, ms | Peak MiB |\n|---|---|---|---|---|---|")
        for count in map(int, sys.argv[1:] or (10, 1000)):
            print(await measure(count, kubeconfig.name), flush=True)


asyncio.run(main())
