"""A stand-in for OpenShift's assisted service. It answers from /root/assisted.json, which a test changes."""

import base64
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

# The schemes in the order in which the real service tries them. OpenShift 4.17 has only the first.
SCHEMES = {"Authorization": "userAuth", "Watcher-Authorization": "watcherAuth"}


def authorize(headers, state):
    """Returns the status of a refusal. The first scheme with a valid token must be the one that the token claims."""
    if state["release"] == "4.17":
        return None if headers.get("Authorization") == state["token"] else 401
    for header, scheme in SCHEMES.items():
        if headers.get(header) == state["token"]:
            claims = json.loads(base64.urlsafe_b64decode(state["token"].split(".")[1] + "=="))
            return None if claims.get("auth_scheme") == scheme else 403
    return 401


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        state = json.loads(Path("/root/assisted.json").read_text())
        cluster, infra_env = state["cluster"], state["infra_env"]
        replies = {
            "infra-envs": [infra_env],
            "clusters": [{"id": cluster["id"]}],
            f"clusters/{cluster['id']}": cluster,
            f"events?infra_env_id={infra_env['id']}": state["events"],
        }
        reply = replies.get(self.path.removeprefix("/api/assisted-install/v2/"))
        status = authorize(self.headers, state) or (403 if reply is None else 200)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply if status == 200 else {"code": status}).encode())


HTTPServer(("", 8090), Handler).serve_forever()
