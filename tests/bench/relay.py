"""`muster ssh` and `muster proxy` compared with direct OpenSSH.

relay.py [MEGABYTES]   The size of the file for scp; the default is 200.

It measures a keystroke, a login, scp, and memory with a slow reader. The service is a deployment from `muster init`,
so NATS uses TLS. The host is not behind NAT, so that OpenSSH can reach it directly.
"""

import os
import pty
import statistics
import subprocess
import sys
import time
import tty

from common import (
    OPENSSH_FLAGS,
    SSH_FLAGS,
    enrolled_agent,
    hub,
    peak_megabytes,
    running,
    scratch,
    sh,
    timed,
    wait_for_agents,
)

MEGABYTES = int(sys.argv[1]) if sys.argv[1:] else 200
KEYSTROKES = 1000
RUNS = 5
SLOW_READ_BYTES = 100_000
SLOW_READS = 200
# OpenSSH 9.5 and later delay keystrokes by default, to hide their timing.
OPENSSH = f"-F none {OPENSSH_FLAGS} -o IgnoreUnknown=ObscureKeystrokeTiming -o ObscureKeystrokeTiming=no"
PROXY = "-o 'ProxyCommand muster proxy --site shop %h %p'"


def keystroke_milliseconds(client: str) -> list[float]:
    """Types into a terminal, and times each key until a program on the host has echoed it."""
    keyboard, terminal = pty.openpty()
    tty.setraw(terminal)
    command = ["bash", "-c", f"exec {client} 'stty raw -echo; echo READY; exec cat'"]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=subprocess.DEVNULL) as process:
        os.close(terminal)
        screen = b""
        while not screen.endswith(b"READY\n"):
            screen += os.read(keyboard, 1000)

        times = []
        for _ in range(KEYSTROKES):
            time.sleep(0.01)
            started = time.perf_counter()
            os.write(keyboard, b"x")
            assert os.read(keyboard, 1) == b"x"
            times.append((time.perf_counter() - started) * 1000)
        process.terminate()
    os.close(keyboard)
    return times


def median_seconds(script: str) -> float:
    return statistics.median(timed(script)[0] for _ in range(RUNS))


def slow_reader_megabytes(client: str) -> float:
    """Reads an endless output at 1 MB/s for 20 s, and returns the peak memory of the client and of its ProxyCommand."""
    with subprocess.Popen(["bash", "-c", f"exec {client} 'cat /dev/zero'"], stdout=subprocess.PIPE) as process:
        for _ in range(SLOW_READS):
            assert len(process.stdout.read(SLOW_READ_BYTES)) == SLOW_READ_BYTES
            time.sleep(0.1)
        children = sh(f"ps -o pid= --ppid {process.pid} || true").split()
        peak = sum(peak_megabytes(int(pid)) for pid in [process.pid, *children])
        process.terminate()
    return peak


def compare(host: str, agent: int) -> None:
    clients = {
        "OpenSSH, direct": f"ssh {OPENSSH} {{terminal}} {host}",
        "muster ssh": f"muster ssh --site shop {{terminal}} {host} --",
        "OpenSSH through muster proxy": f"ssh {OPENSSH} {PROXY} {{terminal}} {host}",
    }
    direct = None
    for name, client in clients.items():
        times = keystroke_milliseconds(client.format(terminal="-t"))
        median = statistics.median(times)
        percentile_99 = statistics.quantiles(times, n=100)[-1]
        direct = direct or median
        login = median_seconds(client.format(terminal="-T") + " true </dev/null")
        print(
            f"{name}: a keystroke {median:.2f} ms ({median - direct:+.2f}), 99th percentile {percentile_99:.2f} ms;"
            f" running `true` {login * 1000:.0f} ms"
        )

    print(f"before any transfer, the agent has used at most {peak_megabytes(agent):.0f} MB")
    for name, client in clients.items():
        memory = slow_reader_megabytes(client.format(terminal="-T") + " </dev/null")
        print(f"{name}: with a slow reader at most {memory:.0f} MB, and the agent {peak_megabytes(agent):.0f} MB")

    sh(f"head -c {MEGABYTES}000000 /dev/urandom >sent")
    for name, flags in [("direct", OPENSSH), ("through muster proxy", f"{OPENSSH} {PROXY}")]:
        up = median_seconds(f"scp {flags} sent {host}:/tmp/copy")
        down = median_seconds(f"scp {flags} {host}:/tmp/copy back")
        sh("cmp sent back; rm back")
        print(
            f"scp of {MEGABYTES} MB, {name}: {MEGABYTES / up:.0f} MB/s to the host, {MEGABYTES / down:.0f} MB/s from it"
        )


with scratch(), hub():
    address = sh("lab host far --light").strip()
    with running(f"{enrolled_agent('--site shop')} --stats-via off {SSH_FLAGS}") as agent_pid:
        wait_for_agents(1)
        compare(f"root@{address}", agent_pid)
