"""HTTPS listeners with the cloud side's certificate."""

import ssl
import sys
from http.server import BaseHTTPRequestHandler
from socket import socket
from socketserver import ThreadingTCPServer

from authority import Authority
from kube import Kube


class Handler(BaseHTTPRequestHandler):
    """By itself, answers every request with 501."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Server"

    def read_body(self) -> bytes:
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def reply(self, status: int, body: bytes = b"") -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 512

    def __init__(
        self,
        address: str,
        port: int,
        handler: type[Handler],
        authority: Authority,
        kube: Kube,
        *,
        nodes_only: bool,
    ) -> None:
        super().__init__((address, port), handler)
        self.authority = authority
        self.kube = kube
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(authority.server_certificate, authority.server_key)
        if nodes_only:
            self._tls.load_verify_locations(authority.ca_file)
            self._tls.verify_mode = ssl.CERT_REQUIRED

    def finish_request(self, request: socket, client_address: tuple[str, int]) -> None:
        """Runs the TLS handshake in the request's thread, so a silent client blocks no other."""
        try:
            with self._tls.wrap_socket(request, server_side=True) as connection:
                super().finish_request(connection, client_address)
        except OSError as error:
            print(f"{client_address[0]}: {error}", file=sys.stderr)
