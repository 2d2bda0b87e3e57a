"""How long `muster diff` takes against a service, beside kubectl listing the same Nodes.

diff.py [HOSTS...]   The sizes must rise. Each site has ten hosts, and one host in a hundred has a changed label.
"""

import json
import statistics
import sys
from pathlib import Path

import large_fleet
from common import broker, peak_megabytes, scratch, timed

RUNS = 5
HOSTS_PER_CHANGE = 100
DIFF = "muster diff -i hosts.csv -o json >diff.json"


def change_labels() -> int:
    """Edits the sheet, and returns how many rows it has changed."""
    header, *rows = Path("hosts.csv").read_text().splitlines(keepends=True)
    changed = [row.replace(",main,", ",canary,") for row in rows[::HOSTS_PER_CHANGE]]
    rows[::HOSTS_PER_CHANGE] = changed
    Path("hosts.csv").write_text(header + "".join(rows))
    return len(changed)


print(f"| Hosts | First run, s | Median of {RUNS} more, s | µs a host | `kubectl get nodes`, s | Coordinator, MB |")
print("|---|---|---|---|---|---|")
for count in map(int, sys.argv[1:] or [2000, 20_000]):
    fleet = large_fleet.hosts(count)
    with scratch(), broker(), large_fleet.service(fleet) as coordinator:
        large_fleet.write_sheet("hosts.csv", fleet)
        changes = change_labels()

        first, *later = (timed(DIFF)[0] for _ in range(1 + RUNS))
        result = json.loads(Path("diff.json").read_text())
        assert (result["compared"], len(result["differences"])) == (count, changes), result["differences"][:3]

        median = statistics.median(later)
        peer, _ = timed("kubectl get nodes --show-labels >nodes.txt")
        figures = f"{first:.2f} | {median:.2f} | {median / count * 1e6:.0f} | {peer:.2f}"
        print(f"| {count} | {figures} | {peak_megabytes(coordinator):.0f} |", flush=True)
