"""Port 10000: relays each node's kubelet to the API server, and labels its Node."""

import json
from http.client import HTTPException, HTTPResponse

from server import Handler

ROLE_LABELS = {"node-role.kubernetes.io/agent": "", "node-role.kubernetes.io/edge": ""}

_labels_by_node: dict[str, dict[str, str]] = {}


class HubHandler(Handler):
    def _handle(self) -> None:
        body = self.read_body()
        path = self.path.partition("?")[0]
        if (self.command, path) == ("PUT", "/stand-in/labels"):
            _labels_by_node[self._node()] = json.loads(body)
            self.reply(200)
            return
        if (self.command, path) == ("POST", "/api/v1/nodes"):
            body = self._with_labels(body)
        content_type = self.headers.get("Content-Type", "application/json")
        kube = self.server.kube
        try:
            with kube.request(self.command, self.path, body, content_type) as response:
                self._relay(response)
        except HTTPException:
            self.close_connection = True

    do_DELETE = do_GET = do_PATCH = do_POST = do_PUT = _handle

    def _node(self) -> str:
        subject = self.connection.getpeercert()["subject"]
        return dict(field for (field,) in subject)["commonName"]

    def _with_labels(self, body: bytes) -> bytes:
        node = json.loads(body)
        requested = _labels_by_node.get(self._node(), {})
        node["metadata"]["labels"] |= ROLE_LABELS | requested
        return json.dumps(node).encode()

    def _relay(self, response: HTTPResponse) -> None:
        """Sends each chunk as it arrives, because a watch never ends."""
        self.send_response(response.status)
        self.send_header("Content-Type", response.getheader("Content-Type", ""))
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while chunk := response.read1(65536):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")
