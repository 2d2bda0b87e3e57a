"""A stand-in for OpenShift's assisted service. It answers from /root/assisted.json, which a test changes."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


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
        is_allowed = self.headers.get(state["header"]) == state["token"]
        self.send_response(401 if not is_allowed else 403 if reply is None else 200)
        self.end_headers()
        self.wfile.write(json.dumps(reply if is_allowed else {"code": 401}).encode())


HTTPServer(("", 8090), Handler).serve_forever()
