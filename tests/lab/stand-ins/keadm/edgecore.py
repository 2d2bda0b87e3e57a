"""A stand-in for edgecore: trades the token for a certificate, then becomes a kubelet.

The kubelet reaches the API server through the cloudcore stand-in's hub port.
"""

import hashlib
import json
import os
import ssl
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

import cloud
import config
import host
from output import Failure, log
from release import MINOR, TAG

KUBELET = "/usr/lib/lab/edgecore"


def run() -> NoReturn:
    if sys.argv[1:] in (["--version"], ["version"]):
        print(f"KubeEdge {TAG}")
        sys.exit()
    try:
        if host.is_running("kubelet"):
            raise Failure(
                "Failed to check the running environment: kubelet should not running on edge node when running edgecore"
            )
        settings = config.load()
        _migrate(settings)
        if not all(file.exists() for file in config.tls_files(settings)):
            _enroll(settings)
        _announce_labels(settings)
        _become_kubelet(settings)
    except (Failure, OSError) as failure:
        log(str(failure), severity="F")
        sys.exit(1)


def _migrate(settings: config.Config) -> None:
    """Changes the files that a new release changes. The database holds only the version that last started."""
    if MINOR >= 21 and settings["edgecoreVersion"] != TAG:
        settings["edgecoreVersion"] = TAG
        config.save(settings)
    Path(settings["database"]["dataSource"]).write_text(f"{TAG}\n")


def _enroll(settings: config.Config) -> None:
    hub = settings["modules"]["edgeHub"]
    try:
        _fetch_certificates(settings)
    except Failure as failure:
        # The real edgecore logs only a malformed token. Logging every token is a stricter test of redaction.
        raise Failure(f"failed to apply the edge certs with token {hub['token']}, err: {failure}") from None
    if MINOR >= 13:
        hub["token"] = ""
        config.save(settings)


def _fetch_certificates(settings: config.Config) -> None:
    hub = settings["modules"]["edgeHub"]
    name = settings["modules"]["edged"]["hostnameOverride"]
    ca_file, certificate_file, key_file = config.tls_files(settings)

    _, ca = cloud.request("GET", hub["httpServer"] + "/ca.crt", cloud.tls_context())
    ca_hash, _, jwt = hub["token"].partition(".")
    if jwt.count(".") != 2:
        raise Failure("credentials are in the wrong format")
    if ca_hash != hashlib.sha256(ca).hexdigest():
        raise Failure("failed to validate CA certificate")
    _write_private(ca_file, ssl.DER_cert_to_PEM_cert(ca))

    key = _openssl("ecparam", "-name", "prime256v1", "-genkey", "-noout")
    signing_request = _openssl("req", "-new", "-key", "/dev/stdin", "-subj", "/O=system:nodes", stdin=key)
    status, body = cloud.request(
        "GET",
        hub["httpServer"] + "/edge.crt",
        cloud.tls_context(ca_file),
        signing_request.encode(),
        {"Authorization": f"Bearer {jwt}", "NodeName": name},
    )
    if status != 200:
        raise Failure(f"failed to get edge certificate: {status} {body.decode()}")
    _write_private(certificate_file, ssl.DER_cert_to_PEM_cert(body))
    _write_private(key_file, key)


def _openssl(*arguments: str, stdin: str = "") -> str:
    return subprocess.check_output(["openssl", *arguments], input=stdin, text=True)


def _write_private(file: Path, text: str) -> None:
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    file.touch(0o600)
    file.write_text(text)


def _hub_url(settings: config.Config) -> str:
    return "https://" + settings["modules"]["edgeHub"]["websocket"]["server"]


def _announce_labels(settings: config.Config) -> None:
    """The cloud side applies them: a kubelet refuses to set some, such as roles."""
    ca_file, certificate_file, key_file = config.tls_files(settings)
    context = cloud.tls_context(ca_file)
    context.load_cert_chain(certificate_file, key_file)
    labels = settings["modules"]["edged"]["nodeLabels"]
    body = json.dumps({key: str(value) for key, value in labels.items()}).encode()
    cloud.request("PUT", _hub_url(settings) + "/stand-in/labels", context, body)


def _become_kubelet(settings: config.Config) -> NoReturn:
    edged = settings["modules"]["edged"]
    kubeconfig = host.STATE_DIRECTORY / "stand-in-kubeconfig.json"
    kubelet_config = host.STATE_DIRECTORY / "stand-in-kubelet.json"
    kubeconfig.write_text(json.dumps(_kubeconfig(settings)))
    kubelet_config.write_text(json.dumps(_kubelet_config(edged)))
    kubernetes_version = host.run(KUBELET, "--version").stdout.split()[-1]
    arguments = [
        f"--cert-dir={host.STATE_DIRECTORY}/pki",
        f"--config={kubelet_config}",
        f"--hostname-override={edged['hostnameOverride']}",
        f"--kubeconfig={kubeconfig}",
        f"--node-ip={edged.get('nodeIP', '')}",
        f"--root-dir={edged['rootDirectory']}",
        f"--version={kubernetes_version}-kubeedge-{TAG}",
    ]
    os.execv(KUBELET, [str(host.EDGECORE), *arguments])


def _kubeconfig(settings: config.Config) -> config.Config:
    ca_file, certificate_file, key_file = map(str, config.tls_files(settings))
    cluster = {"server": _hub_url(settings), "certificate-authority": ca_file}
    user = {"client-certificate": certificate_file, "client-key": key_file}
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "hub", "cluster": cluster}],
        "users": [{"name": "node", "user": user}],
        "contexts": [{"name": "hub", "context": {"cluster": "hub", "user": "node"}}],
        "current-context": "hub",
    }


def _kubelet_config(edged: config.Config) -> config.Config:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "contentType": "application/json",
        # Like edgecore, serve only the read-only port, and report it as the kubelet's.
        "enableServer": False,
        "healthzPort": 0,
        "port": 10350,
        **edged["tailoredKubeletConfig"],
    }
