"""How long `muster sites` and `muster diff` take against a service, compared with kubectl listing the same Nodes.

fleet.py [HOSTS...]   Give the sizes in ascending order.

Each site has ten hosts, and one host in a hundred has a changed label.
"""

import json
import statistics
import sys
from pathlib import Path

import large_fleet
from common import broker, peak_megabytes, scratch, timed

RUNS = 5
HOSTS_PER_CHANGE = 100


def change_labels() -> int:
    """Edits the inventory, and returns how many rows it has changed."""
    header, *rows = Path("hosts.csv").read_text().splitlines(keepends=True)
    changed = [row.replace(",main,", ",canary,") for row in rows[::HOSTS_PER_CHANGE]]
    rows[::HOSTS_PER_CHANGE] = changed
    Path("hosts.csv").write_text(header + "".join(rows))
    return len(changed)


def measure(command: str) -> str:
    """Returns the median of several runs, with the slowest one, in seconds."""
    seconds = [timed(command)[0] for _ in range(RUNS)]
    return f"{statistics.median(seconds):.2f} ({max(seconds):.2f})"


def measure_sites(count: int) -> str:
    figures = measure("muster sites -o json >sites.json")
    rows = json.loads(Path("sites.json").read_text())
    nodes = large_fleet.HOSTS_PER_SITE
    healthy = [row for row in rows if (row["state"], row["ready"], row["nodes"]) == ("online", nodes, nodes)]
    assert len(rows) == len(healthy) == count // nodes, rows[:3]
    return figures


def measure_diff(fleet: list[large_fleet.Host]) -> str:
    large_fleet.write_inventory("hosts.csv", fleet)
    changes = change_labels()
    figures = measure("muster diff -i hosts.csv -o json >diff.json")
    result = json.loads(Path("diff.json").read_text())
    assert (result["compared"], len(result["differences"])) == (len(fleet), changes), result["differences"][:3]
    return figures


print("| Hosts | Sites | `muster sites`, s | `muster diff`, s | `kubectl get nodes`, s | Coordinator, MB |")
print("|---|---|---|---|---|---|")
for count in map(int, sys.argv[1:] or [2000, 20_000]):
    fleet = large_fleet.hosts(count)
    with scratch(), broker(), large_fleet.service(fleet) as coordinator:
        cells = [count, count // large_fleet.HOSTS_PER_SITE, measure_sites(count), measure_diff(fleet)]
        cells += [measure("kubectl get nodes --show-labels >nodes.txt"), round(peak_megabytes(coordinator))]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
