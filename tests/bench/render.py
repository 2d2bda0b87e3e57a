"""How long the user-data of many machines takes, offline, from a job file to a file for each.

render.py [MACHINES]   The peer is Jinja2, which only puts each name into Muster's own result.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PEER = """
import jinja2, json, os
template = jinja2.Template(open("peer.j2").read(), keep_trailing_newline=True)
os.mkdir("out")
for machine in json.load(open("job.json"))["machines"]:
    with open("out/new", "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
        file.write(template.render(machine))
    os.rename("out/new", f"out/{machine['name']}.yaml")
"""
MUSTER = ["muster", "render", "-f", "job.json", "--bootstrap-kubeconfig", "kubeconfig", "--out", "out"]


def seconds(command: list[str], count: int) -> float:
    started = time.monotonic()
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    elapsed = time.monotonic() - started
    assert len(os.listdir("out")) == count
    # Deleting them would load the disk during the next run.
    os.rename("out", tempfile.mkdtemp(dir="."))
    os.sync()
    return elapsed


count = int(sys.argv[1]) if sys.argv[1:] else 10_000
kubeconfig = Path(os.environ["KUBECONFIG"]).read_text()
os.environ["OPENSHIFT_DOCKER_CFG"] = '{"auths": {}}'
with tempfile.TemporaryDirectory(dir=os.environ["CARGO_TARGET_DIR"]) as directory:
    os.chdir(directory)
    machines = [{"name": f"worker-{number}"} for number in range(count)]
    job = {"apiVersion": "muster/v1", "kind": "Render", "profile": "openshift-legacy", "machines": machines}
    Path("job.json").write_text(json.dumps({**job, "openshift": {"version": "4.1.7"}}))
    Path("kubeconfig").write_text(kubeconfig)
    ours = statistics.median(seconds(MUSTER, count) for _ in range(5))
    # A child of this process would start with this process's size as its peak.
    seconds(["time", "--format", "%M", "--output", "peak", *MUSTER], count)
    memory = int(Path("peak").read_text()) // 1024
    sample = next(Path().glob("*/worker-0.yaml")).read_text()
    Path("peer.j2").write_text(sample.replace("worker-0", "{{ name }}"))
    peers = statistics.median(seconds([sys.executable, "-c", PEER], count) for _ in range(5))
print(f"{count} machines of {len(sample)} bytes: Muster {ours:.2f} s and {memory} MiB, Jinja2 {peers:.2f} s")
