"""A fleet that is too large to join: Nodes in the lab's real API server, with no machines behind them.

Their host records and assignments are written straight into the store, as a join would leave them. So this file
depends on the storage format. Real agents serve the sites, and each agent serves many.
"""

import asyncio
import contextlib
import http.client
import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgpack
import nats
from common import CLUSTER, admin_tls_context, running, sh, wait_for_agents

HOSTS_PER_SITE = 10
SITES_PER_AGENT = 100
NODE_WRITERS = 8
RECORDS_AT_ONCE = 200
VERSION = "v1.34.3"
STORAGE_FORMAT = b"\x01"


@dataclass(frozen=True)
class Host:
    """The host with this number, which is the same in a fleet of any size."""

    number: int

    @property
    def site(self) -> str:
        return f"shop-{self.number // HOSTS_PER_SITE:04}"

    @property
    def name(self) -> str:
        return f"{self.site}-till-{self.number % HOSTS_PER_SITE}"

    @property
    def address(self) -> str:
        return f"192.168.1.{20 + self.number % HOSTS_PER_SITE}"

    @property
    def machine_id(self) -> str:
        return f"{self.number:032x}"

    @property
    def labels(self) -> dict[str, str]:
        return {"ring": "main", "model": "pos-7"}


def hosts(count: int) -> list[Host]:
    return [Host(number) for number in range(count)]


def write_inventory(path: str, fleet: list[Host]) -> None:
    header = "site,name,ip,user,version,label:ring,label:model\n"
    rows = (
        f"{host.site},{host.name},{host.address},root,{VERSION},{','.join(host.labels.values())}\n" for host in fleet
    )
    Path(path).write_text(header + "".join(rows))


def create_nodes(fleet: list[Host]) -> None:
    """Creates a Ready Node for each host that has none."""
    # No kubelet renews their leases, so the node controller would mark all the Nodes as NotReady.
    sh(f"kill $(cat {CLUSTER}/kube-controller-manager.pid) 2>/dev/null || true")
    with ThreadPoolExecutor(NODE_WRITERS) as pool:
        list(pool.map(post_nodes, (fleet[writer::NODE_WRITERS] for writer in range(NODE_WRITERS))))


def post_nodes(fleet: list[Host]) -> None:
    tls = admin_tls_context()
    with contextlib.closing(http.client.HTTPSConnection("10.77.0.1", 6443, context=tls)) as connection:
        for host in fleet:
            connection.request("POST", "/api/v1/nodes", json.dumps(node(host)), {"Content-Type": "application/json"})
            response = connection.getresponse()
            body = response.read()
            assert response.status in (http.client.CREATED, http.client.CONFLICT), body


def node(host: Host) -> dict[str, Any]:
    labels = host.labels | {"muster/site": host.site, "kubernetes.io/hostname": host.name}
    for prefix in ("kubernetes.io", "beta.kubernetes.io"):
        labels |= {f"{prefix}/arch": "amd64", f"{prefix}/os": "linux"}
    status = {
        "addresses": [{"type": "InternalIP", "address": host.address}],
        "conditions": [{"type": "Ready", "status": "True"}],
        "nodeInfo": {"machineID": host.machine_id, "kubeletVersion": VERSION},
    }
    return {"metadata": {"name": host.name, "labels": labels}, "status": status}


def records(host: Host, cluster_uid: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields the keys and values that a join stores for a host."""
    yield (
        f"host.{cluster_uid}.{host.name}",
        {
            "cluster": "default",
            "clusterUid": cluster_uid,
            "name": host.name,
            "machineId": host.machine_id,
            "hostKey": "ssh-ed25519 " + "A" * 68,
            "hostname": host.name,
            "addresses": [host.address],
            "method": "kubeadm",
            "version": VERSION,
            "site": host.site,
            "address": host.address,
            "user": "root",
            "approvesCsrs": False,
            "reservedBy": {"job": "j000000000000000", "target": host.number},
            "joined": {"nodeUid": host.machine_id, "at": "2026-01-01T00:00:00Z"},
        },
    )
    assignment = {"site": host.site, "labels": host.labels}
    yield (
        f"assigned.{cluster_uid}.{host.name}",
        {"cluster": "default", "cluster_uid": cluster_uid, "name": host.name, "assignment": assignment},
    )


async def store_records(fleet: list[Host]) -> None:
    """Writes the hosts' records to the store. Call it inside `common.broker`, after a coordinator has started."""
    cluster_uid = sh("kubectl get namespace kube-system -o jsonpath={.metadata.uid}")
    entries = [entry for host in fleet for entry in records(host, cluster_uid)]

    client = await nats.connect(os.environ["NATS_URL"])
    store = await client.jetstream(timeout=60).key_value("MUSTER_STATE")
    for first in range(0, len(entries), RECORDS_AT_ONCE):
        batch = entries[first : first + RECORDS_AT_ONCE]
        await asyncio.gather(*(store.put(key, STORAGE_FORMAT + msgpack.packb(value)) for key, value in batch))
    await client.close()


@contextlib.contextmanager
def service(fleet: list[Host]) -> Iterator[int]:
    """Runs a coordinator and all agents for the fleet, inside `common.broker`. Yields the coordinator's process ID."""
    create_nodes(fleet)
    sites = sorted({host.site for host in fleet})

    with running("muster coordinator") as coordinator, contextlib.ExitStack() as agents:
        agents.enter_context(running("muster agent --role cluster --stats-via off"))
        wait_for_agents(1)
        asyncio.run(store_records(fleet))

        # One after another, since thousands of requests for a new queue would time out while each is synced.
        for first in range(0, len(sites), SITES_PER_AGENT):
            agent_sites = sites[first : first + SITES_PER_AGENT]
            flags = " ".join(f"--site {site}" for site in agent_sites)
            agents.enter_context(running(f"muster agent --role site --allow 127.0.0.1 {flags}"))
            wait_for_agents(1 + first + len(agent_sites))
        yield coordinator
