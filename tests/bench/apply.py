"""How long many objects take to create, and to apply again unchanged.

apply.py [OBJECTS]   The peer is `kubectl apply --server-side`. Each run has its own namespace.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time

TOOLS = {"muster": ["muster", "apply"], "kubectl": ["kubectl", "apply", "--server-side"]}


def seconds(command: list[str]) -> float:
    started = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - started


count = int(sys.argv[1]) if sys.argv[1:] else 1000
times: dict[tuple[str, str], list[float]] = {}
with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
    for number in range(count):
        metadata = {"name": f"map-{number}", "labels": {"bench": "apply"}}
        file.write(
            f"---\n{json.dumps({'apiVersion': 'v1', 'kind': 'ConfigMap', 'metadata': metadata, 'data': {'a': 'b'}})}\n"
        )
    file.flush()
    for run in range(3):
        for tool, command in TOOLS.items():
            namespace = f"{tool}-{run}"
            seconds(["kubectl", "create", "namespace", namespace])
            for work in ("new", "unchanged"):
                times.setdefault((work, tool), []).append(seconds([*command, "-f", file.name, "-n", namespace]))
            created = subprocess.check_output(
                ["kubectl", "get", "configmaps", "-l", "bench", "-o", "name", "-n", namespace]
            )
            assert len(created.split()) == count
for work in ("new", "unchanged"):
    ours, peers = (statistics.median(times[work, tool]) for tool in TOOLS)
    print(f"{count} {work} objects: Muster {ours:.2f} s, kubectl {peers:.2f} s, {peers / ours:.1f} times as fast")
