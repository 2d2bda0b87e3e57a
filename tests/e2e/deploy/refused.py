"""refused.py URL CREDS CA [pub|sub SUBJECT]...: prints, a line each, what NATS refuses those credentials."""

import asyncio
import ssl
import sys

import nats


async def main(url: str, creds: str, ca: str, *tries: str) -> None:
    errors = []

    async def note(error: Exception) -> None:
        errors.append(str(error))

    tls = ssl.create_default_context(cafile=ca)
    client = await nats.connect(
        url, user_credentials=creds, tls=tls, error_cb=note, allow_reconnect=False, connect_timeout=170
    )
    for verb, subject in zip(tries[::2], tries[1::2], strict=True):
        errors.clear()
        subject, _, reply = subject.partition(" ")
        await (client.publish(subject, reply=reply) if verb == "pub" else client.subscribe(subject))
        # The client may write a ping ahead of what it has buffered.
        for _ in range(3):
            await client.flush(timeout=170)
            await asyncio.sleep(0.01)
        if any("violation" in error for error in errors):
            print(verb, subject)
    await client.close()


asyncio.run(main(*sys.argv[1:]))
