"""The cluster's API server, as its administrator."""

import base64
import json
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPResponse, HTTPSConnection
from pathlib import Path


class Kube:
    def __init__(self, cluster_directory: Path, address: str) -> None:
        self._address = address
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._tls.load_verify_locations(cluster_directory / "pki/ca.crt")
        self._tls.load_cert_chain(cluster_directory / "super-admin.pem")

    @contextmanager
    def request(
        self,
        method: str,
        path: str,
        body: bytes = b"",
        content_type: str = "application/json",
    ) -> Iterator[HTTPResponse]:
        headers = {"Accept": "application/json", "Content-Type": content_type}
        with closing(HTTPSConnection(self._address, 6443, context=self._tls)) as api:
            api.request(method, path, body, headers)
            yield api.getresponse()

    def create_secret(self, name: str, data: dict[str, bytes]) -> None:
        encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
        body = json.dumps({"metadata": {"name": name}, "data": encoded}).encode()
        path = "/api/v1/namespaces/kubeedge/secrets"
        with self.request("POST", path, body) as response:
            if response.status != 201:
                raise RuntimeError(f"cannot create {name}: {response.read()!r}")
