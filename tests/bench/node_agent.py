"""A real node with 30 pods, and the ways to run a node agent beside it."""

import contextlib
import time
from collections.abc import Iterator

from common import SSH_FLAGS, get, running, sh, wait_until

JOIN = f"""
unset NATS_URL
muster join real=root@$(lab host real) {SSH_FLAGS} --approve-csrs 2>log
kubectl create deployment a-usual-workload --image lab.invalid/pause:stand-in --replicas 30
kubectl rollout status deployment a-usual-workload
"""
ENROLL = """
muster init --host 127.0.0.1
cp "$(muster enroll --nodes --cluster default)" nodes.creds
kubectl create serviceaccount reader
kubectl create clusterrole reader --verb get --resource nodes/stats
kubectl create clusterrolebinding reader --clusterrole reader --serviceaccount default:reader
kubectl config view --raw --minify >reader.yaml
kubectl --kubeconfig reader.yaml config set-credentials reader --token "$(kubectl create token reader)"
kubectl --kubeconfig reader.yaml config set-context --current --user reader
"""
AGENT = "muster agent --role node --node real --kubelet https://10.77.0.2:10250"
WAYS = {
    "Open NATS, a client certificate": "{agent}",
    "Enrolled, NATS over TLS, a token, JSON logs": (
        "env -u NATS_URL {agent} --creds nodes.creds --kubeconfig reader.yaml --log-format json"
    ),
}


@contextlib.contextmanager
def real_node() -> Iterator[None]:
    sh(JOIN)
    yield
    sh("kubectl delete deployment a-usual-workload; lab drop real; kubectl delete node real")


def each_node_agent(seconds: int, under: str = "") -> Iterator[tuple[str, int]]:
    """Yields each way and its process, once it has read the kubelet and run for that long."""
    sh(ENROLL)
    with running("nats-server --config deployment/nats/nats.conf"):
        for way, command in WAYS.items():
            with running(command.format(agent=f"{under} {AGENT}")) as pid:
                wait_until(lambda: 'outcome="ok"' in get("http://127.0.0.1:9465/metrics"))
                time.sleep(seconds)
                assert get("http://127.0.0.1:9465/healthz") and get("http://127.0.0.1:9465/readyz")
                yield way, pid
