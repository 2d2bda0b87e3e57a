"""A NATS client that shares no code with Muster.

nats_client.py URL[#CREDS] request SUBJECT BODY [HEADER VALUE]   prints the reply and its headers
nats_client.py URL[#CREDS] replay SUBJECT                        prints the stored events
nats_client.py URL[#CREDS] next SUBJECT                          prints the body of the next message
nats_client.py URL[#CREDS] run JOB                               submits, and prints the events and the status
"""

import asyncio
import json
import sys
from typing import Any

import nats

# In seconds. It only keeps a broken test from hanging; the defaults are too short for a busy machine.
TIMEOUT = 170


async def request(client: nats.NATS, subject: str, body: str, *header: str) -> dict[str, Any]:
    headers = {header[0]: header[1]} if header else None
    reply = await client.request(subject, body.encode(), timeout=TIMEOUT, headers=headers)
    return {"body": json.loads(reply.data), "headers": reply.headers}


async def run(client: nats.NATS, job: str) -> dict[str, Any]:
    subscription = await client.subscribe("muster.v1.events.>")
    job_id = (await request(client, "muster.v1.api.submit", job))["body"]["job"]
    status = await request(client, "muster.v1.api.status", f"{{job: {job_id}, wait: 160s}}")
    events = []
    while not events or events[-1]["event"]["type"] != "muster.v1.job.ended":
        message = await subscription.next_msg(timeout=TIMEOUT)
        events.append({"subject": message.subject, "event": json.loads(message.data)})
    return {"events": events, "status": status["body"]}


async def next_body(client: nats.NATS, subject: str) -> str:
    return (await (await client.subscribe(subject)).next_msg(timeout=TIMEOUT)).data.decode()


async def replay(client: nats.NATS, subject: str) -> list[Any]:
    subscription = await client.jetstream(timeout=TIMEOUT).subscribe(subject, ordered_consumer=True)
    consumer = await subscription.consumer_info()
    stored = consumer.delivered.consumer_seq + consumer.num_pending
    return [json.loads((await subscription.next_msg(timeout=TIMEOUT)).data) for _ in range(stored)]


async def main(server: str, command: str, *arguments: str) -> None:
    url, _, creds = server.partition("#")
    client = await nats.connect(url, user_credentials=creds or None, allow_reconnect=False, connect_timeout=TIMEOUT)
    commands = {"request": request, "run": run, "replay": replay, "next": next_body}
    print(json.dumps(await commands[command](client, *arguments)))
    await client.close()


asyncio.run(main(*sys.argv[1:]))
