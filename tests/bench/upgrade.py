"""How long one node is cordoned while it is upgraded from 1.33.4 to 1.34.3, by Muster and by Ansible.

upgrade.py [RUNS [FORM...]]   FORM is `packages` or `binaries`

The playbook has the steps of the Kubernetes manual in their order, and also waits until the Node is Ready with the
new version. Each run has a new host with five pods, and gets its software from the lab's mirror.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from common import LAB, SSH_FLAGS, scratch, sh, timed, wait_until

RUNS = int(sys.argv[1]) if sys.argv[1:] else 3
FORMS = sys.argv[2:] or ["packages", "binaries"]
OLD = "1.33.4"
NEW = "1.34.3"
MIRROR = sh("lab mirror").strip() + "/kubernetes"
SOURCES = f"--kubernetes-from {MIRROR}/release --package-mirror {MIRROR}/packages"
MUSTER = f"muster upgrade {{node}} --yes --to v{NEW} {SSH_FLAGS} {SOURCES}"
TOOLS = {
    "Muster, `--soak 0`": f"{MUSTER} --soak 0",
    "Muster, with the default soak": MUSTER,
    "Ansible": "ansible-playbook -i hosts play.yaml </dev/null",
}


def install_task(form: str, program: str) -> dict:
    if form == "packages":
        install = f"apt-get update && apt-get install -y '{program}={NEW}-*'"
        return {"shell": f"apt-mark unhold {program} && {install} && apt-mark hold {program}"}
    url = f"{MIRROR}/release/v{NEW}/bin/linux/{sh('dpkg --print-architecture').strip()}/{program}"
    return {"get_url": {"url": url, "checksum": f"sha256:{url}.sha256", "dest": f"/usr/bin/{program}", "mode": "755"}}


def kubectl_task(arguments: str) -> dict:
    return {"command": f"kubectl {arguments}", "delegate_to": "localhost"}


def write_playbook(form: str, node: str, address: str) -> None:
    source = {"path": "/etc/apt/sources.list.d/kubernetes.list", "regexp": OLD[:4], "replace": NEW[:4]}
    tasks = [
        *([{"replace": source}] if form == "packages" else []),
        install_task(form, "kubeadm"),
        {"command": "kubeadm upgrade node"},
        kubectl_task(f"drain {node} --ignore-daemonsets"),
        install_task(form, "kubelet"),
        {"systemd": {"name": "kubelet", "daemon_reload": True, "state": "restarted"}},
        kubectl_task(f"wait node/{node} --timeout 3m --for jsonpath={{.status.nodeInfo.kubeletVersion}}=v{NEW}"),
        kubectl_task(f"wait node/{node} --timeout 3m --for condition=Ready"),
        kubectl_task(f"uncordon {node}"),
    ]
    Path("hosts").write_text(f"{node} ansible_host={address} ansible_user=root")
    Path("play.yaml").write_text(json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}]))
    Path("ansible.cfg").write_text(
        f"[defaults]\nprivate_key_file = {LAB}/id\ninterpreter_python = /usr/bin/python3\n"
        "[connection]\npipelining = true\n[ssh_connection]\n"
        f"ssh_args = -o ControlMaster=auto -o ControlPersist=60s -o UserKnownHostsFile={LAB}/known_hosts"
    )


@contextlib.contextmanager
def old_node(name: str, form: str) -> Iterator[str]:
    """Joins a new host, runs pods on it, and yields its address."""
    address = sh(f"lab host {name} --kubernetes {OLD} {'--packages' if form == 'packages' else ''}").strip()
    # The stand-in for the pause image ignores SIGTERM.
    patch = json.dumps({"spec": {"replicas": 5, "template": {"spec": {"terminationGracePeriodSeconds": 1}}}})
    sh(f"""
        muster join {name}=root@{address} {SSH_FLAGS} 2>log
        kubectl create deployment {name} --image lab.invalid/pause:stand-in --replicas 0
        kubectl patch deployment {name} --patch '{patch}'
        kubectl wait deployment/{name} --timeout 3m --for jsonpath={{.status.availableReplicas}}=5
    """)
    yield address
    sh(f"kubectl delete deployment {name}; lab drop {name}; kubectl delete node {name}")


@contextlib.contextmanager
def cordon_changes(node: str) -> Iterator[list[float]]:
    """Yields a list that gets the time at which the API server reports the Node, and each change of its cordon."""
    times = []
    command = ["kubectl", "get", "node", node, "--watch", "-o", 'jsonpath={.spec.unschedulable}{"\\n"}']

    def follow(lines: Iterator[str]) -> None:
        last = None
        for line in lines:
            if line != last:
                times.append(time.monotonic())
            last = line

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        threading.Thread(target=follow, args=[watch.stdout], daemon=True).start()
        try:
            wait_until(lambda: len(times) == 1)
            yield times
        finally:
            watch.kill()


def measure(node: str, form: str, command: str) -> tuple[float, float]:
    """Returns how long the node was cordoned, and how long the whole command took."""
    with old_node(node, form) as address, cordon_changes(node) as times:
        write_playbook(form, node, address)
        whole, _ = timed(command.format(node=node))
        wait_until(lambda: len(times) >= 3)
        _, cordoned, uncordoned = times

        state = sh(f"kubectl get node {node} --no-headers").split()
        assert (state[1], state[-1]) == ("Ready", f"v{NEW}"), state
        assert sh(f"lab on {node} kubeadm version -o short").strip() == f"v{NEW}"
    return uncordoned - cordoned, whole


with scratch():
    results = {}
    for number, (form, tool) in enumerate([(form, tool) for form in FORMS for tool in TOOLS] * RUNS):
        results.setdefault((form, tool), []).append(measure(f"node-{number}", form, TOOLS[tool]))
print("| Installed as | Tool | Cordoned, s | Whole command, s | Cordoned in each run, s |\n|---|---|---|---|---|")
for (form, tool), runs in results.items():
    cordoned, whole = map(statistics.median, zip(*runs, strict=True))
    print(f"| {form} | {tool} | {cordoned:.1f} | {whole:.1f} | {', '.join(f'{run[0]:.1f}' for run in runs)} |")
