"""How long `muster sites` takes against a service, beside kubectl listing the same Nodes.

sites.py [SITES...]   The sizes must rise. Each site has an agent online and ten Ready nodes.
"""

import json
import statistics
import sys
from pathlib import Path

import large_fleet
from common import broker, peak_megabytes, scratch, timed

RUNS = 5
LIST = "muster sites -o json >sites.json"

print(f"| Sites | First run, s | Median of {RUNS} more, s | µs a site | `kubectl get nodes`, s | Coordinator, MB |")
print("|---|---|---|---|---|---|")
for count in map(int, sys.argv[1:] or [200, 2000]):
    nodes = large_fleet.HOSTS_PER_SITE
    with scratch(), broker(), large_fleet.service(large_fleet.hosts(count * nodes)) as coordinator:
        first, *later = (timed(LIST)[0] for _ in range(1 + RUNS))
        rows = json.loads(Path("sites.json").read_text())
        healthy = [row for row in rows if (row["state"], row["ready"], row["nodes"]) == ("online", nodes, nodes)]
        assert len(rows) == len(healthy) == count, rows[:3]

        median = statistics.median(later)
        peer, _ = timed("kubectl get nodes --show-labels >nodes.txt")
        figures = f"{first:.2f} | {median:.2f} | {median / count * 1e6:.0f} | {peer:.2f}"
        print(f"| {count} | {figures} | {peak_megabytes(coordinator):.0f} |", flush=True)
