"""A stand-in for cloudcore. Arguments: the cluster's directory and its address."""

import sys
import threading
from pathlib import Path

from authority import Authority
from enrollment import EnrollmentHandler
from hub import HubHandler
from kube import Kube
from server import Handler, Server


def main(cluster_directory: Path, address: str) -> None:
    kube = Kube(cluster_directory, address)
    authority = Authority(cluster_directory / "cloudcore-stand-in", address)
    servers = [
        Server(address, 10000, HubHandler, authority, kube, nodes_only=True),
        Server(address, 10002, EnrollmentHandler, authority, kube, nodes_only=False),
        Server(address, 10004, Handler, authority, kube, nodes_only=True),
    ]
    kube.create_secret("casecret", {"cadata": authority.ca_der, "cakeydata": authority.key_der})
    kube.create_secret("tokensecret", {"tokendata": authority.mint_token().encode()})
    for server in servers:
        threading.Thread(target=server.serve_forever).start()
    # Once the main thread has ended, Python may refuse to start threads for requests.
    threading.Event().wait()


main(Path(sys.argv[1]), sys.argv[2])
