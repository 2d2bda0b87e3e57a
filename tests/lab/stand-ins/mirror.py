"""mirror.py DIRECTORY ADDRESS PORT: a stand-in for a package mirror, a container registry and a proxy.

It serves DIRECTORY, and each DIRECTORY/images/NAME.tar as every tag of every repository that ends in NAME.
As a proxy it gives the same answers for any host, and forwards nothing.
"""

import functools
import hashlib
import json
import sys
import tarfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

DIRECTORY = Path(sys.argv[1])
OCI = "application/vnd.oci.image"


def digest(blob: bytes) -> str:
    return f"sha256:{hashlib.sha256(blob).hexdigest()}"


@functools.cache
def image(name: str) -> dict[str, bytes]:
    """Returns the image's blobs by digest, and its manifest under the key `manifest`."""
    with tarfile.open(DIRECTORY / "images" / f"{name}.tar") as archive:
        config, layer = (archive.extractfile(member).read() for member in ("image.json", "layer.tar"))
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{OCI}.manifest.v1+json",
        "config": {"mediaType": f"{OCI}.config.v1+json", "digest": digest(config), "size": len(config)},
        "layers": [{"mediaType": f"{OCI}.layer.v1.tar", "digest": digest(layer), "size": len(layer)}],
    }
    return {digest(config): config, digest(layer): layer, "manifest": json.dumps(manifest).encode()}


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        self.path = urlsplit(self.path).path
        if self.path.startswith("/v2/"):
            self.answer_as_registry()
        elif self.command == "GET":
            super().do_GET()
        else:
            super().do_HEAD()

    def do_HEAD(self) -> None:
        self.do_GET()

    def answer_as_registry(self) -> None:
        name, kind, reference = self.path.split("/")[-3:]
        try:
            body = b"{}" if self.path == "/v2/" else image(name)["manifest" if kind == "manifests" else reference]
        except (OSError, KeyError):
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", f"{OCI}.manifest.v1+json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Docker-Content-Digest", digest(body))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)


ThreadingHTTPServer((sys.argv[2], int(sys.argv[3])), functools.partial(Handler, directory=DIRECTORY)).serve_forever()
