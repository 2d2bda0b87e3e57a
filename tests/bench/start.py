"""The time from the start of an embedded join to its first SSH connection, compared with `ssh`."""

import socket
import statistics
import subprocess
import time

from common import SSH_FLAGS, scratch


def milliseconds(command: str) -> float:
    with socket.create_server(("10.77.0.1", 0)) as server:
        server.settimeout(30)
        words = command.format(port=server.getsockname()[1]).split()
        started = time.monotonic()
        with (
            subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
            server.accept()[0],
        ):
            elapsed = time.monotonic() - started
            process.terminate()
    return elapsed * 1000


JOIN = f"muster join root@10.77.0.1:{{port}} {SSH_FLAGS}"
with scratch():
    commands = {
        "Muster, in a new state directory": f"{JOIN} --state-dir state-{{port}}",
        "Muster, in a used one": JOIN,
        "ssh": "ssh -p {port} root@10.77.0.1",
    }
    for name, command in commands.items():
        print(f"{name}: {statistics.median(milliseconds(command) for _ in range(11)):.0f} ms")
