"""Sends requests as verified users, with nats-py and by the manual alone.

client.py URL CA FILE

FILE has a JSON list of {creds, inbox, subject, body, headers}. This prints a list with the text of each
reply, "violation" if NATS refused the subject, or "silence" if nothing answered. A request may have
"reply", which is then used as its reply subject, and "timeout" in seconds.
"""

import asyncio
import itertools
import json
import ssl
import sys
from pathlib import Path

import nats


async def send(client, violation, request):
    reply = request.get("reply") or client.new_inbox()
    replies = await client.subscribe(client.new_inbox() if "reply" in request else reply)
    violation.clear()
    await client.publish(request["subject"], request["body"].encode(), reply, request.get("headers") or None)

    answer = asyncio.create_task(replies.next_msg(timeout=None))
    refusal = asyncio.create_task(violation.wait())
    await asyncio.wait([answer, refusal], timeout=request.get("timeout", 170), return_when=asyncio.FIRST_COMPLETED)
    refusal.cancel()
    if answer.done():
        return answer.result().data.decode(errors="replace")
    answer.cancel()
    return "violation" if violation.is_set() else "silence"


async def send_as_one_user(url, tls, creds, inbox, requests):
    violation = asyncio.Event()

    async def note(error):
        if "violation" in str(error):
            violation.set()

    client = await nats.connect(
        url,
        user_credentials=creds,
        inbox_prefix=inbox,
        tls=tls,
        error_cb=note,
        allow_reconnect=False,
        connect_timeout=170,
    )
    replies = [await send(client, violation, request) for request in requests]
    await client.close()
    return replies


async def main(url, ca, file):
    tls = ssl.create_default_context(cafile=ca)
    users = itertools.groupby(json.loads(Path(file).read_text()), lambda it: (it["creds"], it["inbox"]))
    replies = []
    for (creds, inbox), requests in users:
        replies += await send_as_one_user(url, tls, creds, inbox, list(requests))
    print(json.dumps(replies))


asyncio.run(main(*sys.argv[1:]))
