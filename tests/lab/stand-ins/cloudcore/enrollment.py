"""Port 10002: the requests that a node makes before it has a certificate."""

from server import Handler


class EnrollmentHandler(Handler):
    def do_GET(self) -> None:
        body = self.read_body()
        match self.path.split("/")[1:]:
            case ["ca.crt"]:
                self.reply(200, self.server.authority.ca_der)
            case ["edge.crt"]:
                self._issue_certificate(body)
            case ["node", name] if name:
                with self.server.kube.request("GET", f"/api/v1/nodes/{name}") as node:
                    self.reply(node.status if node.status in (200, 404) else 500)
            case _:
                self.reply(404)

    def _issue_certificate(self, signing_request: bytes) -> None:
        authority = self.server.authority
        jwt = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if not authority.accepts(jwt):
            self.reply(401, b"token validation failure")
        elif not signing_request or "NodeName" not in self.headers:
            self.reply(400, b"a signing request and a NodeName header are needed")
        else:
            self.reply(200, authority.sign_node(signing_request, self.headers["NodeName"]))
