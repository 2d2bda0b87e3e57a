"""How the cost of large inputs grows: each kind of work at one size, and at ten times that size.

linear.py [NAME...]   The names are idle, known_hosts, limit and identity.
"""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from common import broker, cpu_seconds, running, scratch, sh, timed, wait_for_agents, wait_until

AGENTS = 10
IDLE_SECONDS = 30


def address(number: int) -> str:
    return f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"


def write_inventory(hosts: int, sites: int = 1) -> None:
    rows = (f"n{number},{address(number)},s{number % sites}\n" for number in range(hosts))
    Path("hosts.csv").write_text("name,ip,site\n" + "".join(rows))


@contextlib.contextmanager
def service(sites: int) -> Iterator[int]:
    """Starts real agents for that many sites, and yields the coordinator's process ID.

    There is no cluster agent, so every join waits.
    """
    with broker(), running("muster coordinator") as coordinator, contextlib.ExitStack() as stack:
        wait_until(lambda: Path("state/coordinator.pub").exists())
        for first in range(min(AGENTS, sites)):
            names = " ".join(f"--site s{number}" for number in range(first, sites, AGENTS))
            stack.enter_context(running(f"muster agent --role site --allow 127.0.0.1 {names}"))
        wait_for_agents(sites)
        yield coordinator


def idle(sites: int) -> str:
    with service(sites) as coordinator:
        write_inventory(10, 10)
        for _ in range(sites // 10):
            sh("muster join -i hosts.csv --detach --user root")
        time.sleep(IDLE_SECONDS)

        before = cpu_seconds(coordinator)
        time.sleep(IDLE_SECONDS)
        return f"{(cpu_seconds(coordinator) - before) / IDLE_SECONDS:.1%} of a core"


def known_hosts(hosts: int) -> str:
    write_inventory(hosts)
    key = sh("ssh-keygen -qt ed25519 -N '' -f key; cut -d' ' -f1,2 key.pub")
    Path("known").write_text("".join(f"{address(number)} {key}" for number in range(hosts)))
    sh("ssh-keygen -Hf known")

    with service(1):
        seconds = timed("muster join -i hosts.csv --known-hosts known --detach --user root")[0]
    peer = timed("cut -d, -f2 hosts.csv | tail -n +2 | xargs -n 1 ssh-keygen -f known -F")[0]
    return f"{seconds:.2f} s; `ssh-keygen -F` for each host, {peer:.2f} s"


def limit(hosts: int) -> str:
    write_inventory(hosts)
    names = ",".join(f"n{number}" for number in range(0, hosts, 50))
    limited = timed(f"muster inventory -i hosts.csv --limit {names}")[0]
    return f"{limited:.2f} s; with no limit, {timed('muster inventory -i hosts.csv')[0]:.2f} s"


def identity(sites: int) -> str:
    write_inventory(sites, sites)
    sh("ssh-keygen -qt rsa -b 3072 -N '' -f key")
    with service(sites):
        return f"{timed('muster join -i hosts.csv --identity key --detach --user root')[0]:.1f} s"


CASES: dict[str, tuple[Callable[[int], str], int]] = {
    "idle": (idle, 200),
    "known_hosts": (known_hosts, 200),
    "limit": (limit, 10_000),
    "identity": (identity, 1000),
}

print("| Work | Size | Result |")
print("|---|---|---|")
for name in sys.argv[1:] or CASES:
    measure, smaller = CASES[name]
    for size in (smaller, smaller * 10):
        with scratch():
            print(f"| {name} | {size} | {measure(size)} |", flush=True)
