"""How much memory a node agent uses next to a real kubelet with 30 pods.

node_agent.py   Fails if the agent reaches the memory limit that the Helm chart gives it.
"""

import time
from pathlib import Path

import yaml
from common import broker, get, peak_megabytes, private_megabytes, real_node, running, scratch, sh, wait_until

CHART_VALUES = Path(__file__).resolve().parents[2] / "deploy/helm/muster/values.yaml"
ENDPOINT = "http://127.0.0.1:9465"
# Long enough for four readings of the kubelet.
RUN_SECONDS = 60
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
CONFIGURATIONS = {
    "Open NATS, a client certificate": AGENT,
    "Enrolled, NATS over TLS, a token, JSON logs": (
        f"env -u NATS_URL {AGENT} --creds nodes.creds --kubeconfig reader.yaml --log-format json"
    ),
}


def chart_limit_megabytes() -> float:
    """Returns the chart's default memory limit for a node agent."""
    limit = yaml.safe_load(CHART_VALUES.read_text())["nodeAgent"]["resources"]["limits"]["memory"]
    bytes_per_unit = {"Mi": 2**20, "Gi": 2**30}
    return int(limit[:-2]) * bytes_per_unit[limit[-2:]] / 1e6


def measure(command: str) -> tuple[float, float]:
    """Runs an agent for a while, and returns its private memory and its peak resident memory, in MB."""
    with running(command) as pid:
        wait_until(lambda: 'outcome="ok"' in get(f"{ENDPOINT}/metrics"))
        time.sleep(RUN_SECONDS)
        assert get(f"{ENDPOINT}/healthz") and get(f"{ENDPOINT}/readyz")
        return private_megabytes(pid), peak_megabytes(pid)


limit = chart_limit_megabytes()
with scratch(), broker(), real_node():
    sh(ENROLL)
    print("| Node agent | Private, MB | Peak resident, MB | The chart's limit, MB |\n|---|---|---|---|")
    with running("nats-server --config deployment/nats/nats.conf"):
        for name, command in CONFIGURATIONS.items():
            private, resident = measure(command)
            print(f"| {name} | {private:.1f} | {resident:.1f} | {limit:.1f} |", flush=True)
            assert resident < limit, f"raise nodeAgent.resources.limits.memory in {CHART_VALUES}"
