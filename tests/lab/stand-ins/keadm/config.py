"""edgecore.yaml: the keys that Muster or the edgecore stand-in reads."""

import re
import socket
from pathlib import Path
from typing import Any

import yaml
from flags import Options
from host import CONFIG_FILE, CONTAINERD_ENDPOINT, DATABASE
from output import Failure
from release import MINOR, TAG

Config = dict[str, Any]

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_NODE_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*")


def load() -> Config:
    return yaml.safe_load(CONFIG_FILE.read_text())


def save(config: Config) -> None:
    partial = CONFIG_FILE.with_suffix(".partial")
    partial.write_text(yaml.safe_dump(config, width=10_000))
    partial.replace(CONFIG_FILE)


def tls_files(config: Config) -> tuple[Path, Path, Path]:
    """The CA, the certificate and the key."""
    hub = config["modules"]["edgeHub"]
    return (
        Path(hub["tlsCaFile"]),
        Path(hub["tlsCertFile"]),
        Path(hub["tlsPrivateKeyFile"]),
    )


def node_name(options: Options) -> str:
    hostname = socket.gethostname().lower()
    default = hostname if _NODE_NAME.fullmatch(hostname) else "default-edge-node"
    return options["edgenode-name"] or default


def cloud_address(options: Options, port: str) -> str:
    address = options["cloudcore-ipport"]
    parts = re.fullmatch(r"(\[[^]]+\]|[^:\[\]]*):[^:]*", address)
    if not parts:
        raise Failure(f"get current host and port failed: address {address}")
    return f"{parts[1]}:{port}"


def https_server(options: Options) -> str:
    return "https://" + cloud_address(options, options["certport"] or "10002")


def generate(options: Options) -> Config:
    if options["cgroupdriver"] not in ("cgroupfs", "systemd"):
        raise Failure(f"unsupported CGroupDriver: {options['cgroupdriver']}")
    if options.get("hub-protocol", "websocket") not in ("websocket", "quic"):
        raise Failure(f"unsupported hub of protocol: {options['hub-protocol']}")
    config = {
        "apiVersion": f"edgecore.config.kubeedge.io/v1alpha{1 if MINOR < 12 else 2}",
        "kind": "EdgeCore",
        "database": {"dataSource": str(DATABASE)},
        "edgecoreVersion": TAG,
        "modules": {
            "edgeHub": _edge_hub(options),
            "edgeStream": {"enable": False, "server": cloud_address(options, "10004")},
            "edged": _edged(options),
        },
    }
    sets = options.get("set", [])
    for item in ",".join([sets] if isinstance(sets, str) else sets).split(","):
        _apply_set(config, item)
    name = str(config["modules"]["edged"]["hostnameOverride"])
    if not _NODE_NAME.fullmatch(name):
        raise Failure(f'HostnameOverride: Invalid value: "{name}"')
    return config


def _edge_hub(options: Options) -> Config:
    quic = options.get("hub-protocol") == "quic"
    given = options["cloudcore-ipport"]
    return {
        "enable": True,
        "httpServer": https_server(options),
        "quic": {
            "enable": quic,
            "server": given if quic else cloud_address(options, "10001"),
        },
        "tlsCaFile": "/etc/kubeedge/ca/rootCA.crt",
        "tlsCertFile": "/etc/kubeedge/certs/server.crt",
        "tlsPrivateKeyFile": "/etc/kubeedge/certs/server.key",
        "token": options["token"],
        "websocket": {
            "enable": not quic,
            "server": cloud_address(options, "10000") if quic else given,
        },
    }


def _edged(options: Options) -> Config:
    pairs = (label.partition("=") for label in options["labels"])
    endpoint = options["remote-runtime-endpoint"] or CONTAINERD_ENDPOINT
    return {
        "enable": True,
        "hostnameOverride": node_name(options),
        "nodeLabels": {key: value for key, _, value in pairs if key},
        "rootDirectory": "/var/lib/kubelet" if MINOR >= 21 else "/var/lib/edged",
        "tailoredKubeletConfig": {
            "address": "127.0.0.1",
            "cgroupDriver": options["cgroupdriver"],
            "containerRuntimeEndpoint": endpoint,
            "failSwapOn": False,
            "readOnlyPort": 10350,
        },
    }


def _apply_set(config: Config, item: str) -> None:
    # The real keadm silently ignores these.
    if item.count("=") != 1:
        return
    path, text = item.split("=")
    *parents, last = path.split(".")
    section = config
    for name in parents:
        section = section.setdefault(_existing_key(section, name), {})
        if not isinstance(section, dict):
            raise Failure(f"cannot set {path}: {name} has no fields")
    section[_existing_key(section, last)] = _typed(text)


def _existing_key(section: Config, name: str) -> str:
    return next((key for key in section if key.lower() == name.lower()), name)


def _typed(text: str) -> bool | int | str:
    if text in ("true", "false"):
        return text == "true"
    return int(text) if re.fullmatch(r"-?[0-9]+", text) else text
