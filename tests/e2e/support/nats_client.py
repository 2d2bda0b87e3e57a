"""A NATS client that shares no code with Muster.

nats_client.py URL[#CREDS] request SUBJECT BODY [HEADER VALUE]   prints the reply and its headers
nats_client.py URL[#CREDS] replay SUBJECT                        prints the stored events
nats_client.py URL[#CREDS] next SUBJECT                          prints the body of the next message
nats_client.py URL[#CREDS] run JOB                               submits, and prints the events and the status
"""

import asyncio
import contextlib
import json
import sys
from typing import Any

import nats


async def request(client: nats.NATS, subject: str, body: str, *header: str) -> dict[str, Any]:
    headers = {header[0]: header[1]} if header else None
    reply = await client.request(subject, body.encode(), timeout=170, headers=headers)
    return {"body": json.loads(reply.data), "headers": reply.headers}


async def run(client: nats.NATS, job: str) -> dict[str, Any]:
    subscription = await client.subscribe("muster.v1.events.>")
    job_id = (await request(client, "muster.v1.api.submit", job))["body"]["job"]
    status = await request(client, "muster.v1.api.status", f"{{job: {job_id}, wait: 160s}}")
    events = []
    while not events or events[-1]["event"]["type"] != "muster.v1.job.ended":
        message = await subscription.next_msg(timeout=10)
        events.append({"subject": message.subject, "event": json.loads(message.data)})
    return {"events": events, "status": status["body"]}


async def next_body(client: nats.NATS, subject: str) -> str:
    return (await (await client.subscribe(subject)).next_msg(timeout=170)).data.decode()


async def replay(client: nats.NATS, subject: str) -> list[Any]:
    subscription = await client.jetstream().subscribe(subject, ordered_consumer=True)
    events = []
    with contextlib.suppress(TimeoutError):
        while True:
            events.append(json.loads((await subscription.next_msg(timeout=1)).data))
    return events


async def main(server: str, command: str, *arguments: str) -> None:
    url, _, creds = server.partition("#")
    client = await nats.connect(url, user_credentials=creds or None, allow_reconnect=False)
    commands = {"request": request, "run": run, "replay": replay, "next": next_body}
    print(json.dumps(await commands[command](client, *arguments)))
    await client.close()


asyncio.run(main(*sys.argv[1:]))
