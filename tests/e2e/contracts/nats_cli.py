#!/usr/bin/env python
"""A stand-in for the `nats` CLI, which neither Debian 12 nor conda-forge has.

Like the real `nats request`, it prints nothing on standard output and exits with 0 when nobody answers.
"""

import asyncio
import os
import sys

import nats
from nats.errors import NoRespondersError


async def request(subject: str, body: str) -> None:
    inbox = sys.argv[sys.argv.index("--inbox-prefix") + 1]
    client = await nats.connect(os.environ["NATS_URL"], inbox_prefix=inbox, allow_reconnect=False, connect_timeout=170)
    try:
        print((await client.request(subject, body.encode(), timeout=170)).data.decode())
    except (NoRespondersError, TimeoutError):
        print("No responders are available", file=sys.stderr)
    await client.close()


if sys.argv[1] == "request":
    asyncio.run(request(*sys.argv[-2:]))
