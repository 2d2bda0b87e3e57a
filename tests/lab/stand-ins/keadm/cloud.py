"""Requests to the cloud side."""

from __future__ import annotations

import ssl
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

from output import Failure


def tls_context(ca: Path | None = None) -> ssl.SSLContext:
    """Without a CA the server goes unverified, as in KubeEdge's first requests."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca:
        context.load_verify_locations(ca)
    else:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def request(
    method: str,
    url: str,
    context: ssl.SSLContext,
    body: bytes | None = None,
    headers: dict[str, str] | None = None,
) -> tuple[int, bytes]:
    parts = urlsplit(url)
    try:
        connection = HTTPSConnection(parts.netloc, context=context, timeout=30)
        connection.request(method, parts.path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.read()
    except (OSError, HTTPException, ValueError) as error:
        raise Failure(f'{method.title()} "{url}": {error}') from None
