"""kubelets.py CLUSTER_DIRECTORY PLAN [LOG]: stand-ins for any number of kubelets, at 10.77.0.1 with a port each.

The cluster's CA signs their certificate, and they require a client certificate. Each request adds a line to LOG.

PLAN is a JSON file with two keys:
  texts     response bodies, by name
  kubelets  a list of objects with `port`, `name`, `replies` (a text's name for each path) and an optional `status`

A request for a path that is not in `replies` is never answered.
In a text, @NAME@ is the kubelet's name, @TIME@ and @MILLIS@ the time, and @RISING@ a number that grows.
"""

import asyncio
import json
import resource
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ADDRESS = "10.77.0.1"
PKI = Path(sys.argv[1], "pki")
PLAN = json.loads(Path(sys.argv[2]).read_text())
# The pieces at odd indexes are the names of placeholders.
TEXTS = {name: text.encode().split(b"@") for name, text in PLAN["texts"].items()}


def tls() -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=PKI / "ca.crt")
    context.verify_mode = ssl.CERT_REQUIRED
    # Session tickets are most of a handshake's cost, and thousands of handshakes come at once.
    context.num_tickets = 0
    with tempfile.NamedTemporaryFile() as both:
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 9 -subj /CN=stand-in -keyout -"
        extensions = ["-addext", f"subjectAltName=IP:{ADDRESS}", "-addext", "basicConstraints=CA:FALSE"]
        signer = ["-CA", PKI / "ca.crt", "-CAkey", PKI / "ca.key"]
        command = ["openssl", *request.split(), *extensions, *signer]
        subprocess.run(command, stdout=both, stderr=subprocess.DEVNULL, check=True)
        context.load_cert_chain(both.name)
    return context


class Kubelet(asyncio.Protocol):
    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan = plan

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, request: bytes) -> None:
        for log in sys.argv[3:]:
            with open(log, "a") as file:
                print(self.plan["name"], time.time(), file=file)
        pieces = list(TEXTS.get(self.plan["replies"].get(request.split()[1].decode()), []))
        if not pieces:
            return
        now = time.time()
        values = {
            b"NAME": self.plan["name"].encode(),
            b"TIME": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now)).encode(),
            b"MILLIS": b"%d" % (now * 1000),
            b"RISING": b"%d" % (now % 1e6 * 100 + self.plan["port"]),
        }
        pieces[1::2] = map(values.__getitem__, pieces[1::2])
        body = b"".join(pieces)
        head = b"HTTP/1.1 %d \r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n"
        self.transport.write(head % (self.plan.get("status", 200), len(body)) + body)


async def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    loop, context = asyncio.get_running_loop(), tls()
    for plan in PLAN["kubelets"]:
        await loop.create_server(lambda plan=plan: Kubelet(plan), ADDRESS, plan["port"], ssl=context)
    print("listening", file=sys.stderr, flush=True)
    await asyncio.Future()


asyncio.run(main())
