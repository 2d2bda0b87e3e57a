"""legacy_digest.py FILE: prints what legacy user-data does, as JSON, whatever its layout and comments."""

import json
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any

import yaml

PROGRAMS = ["hostnamectl", "mv", "podman", "rpm", "setenforce", "sysctl", "systemctl", "yum"]


def commands_of(script: str) -> dict[str, Any]:
    """Runs it where every program only says that it was called, and no package is installed yet."""
    with tempfile.TemporaryDirectory() as directory:
        for name in PROGRAMS:
            Path(directory, name).write_text(f'#!/bin/sh\necho {name} "$@"\n[ {name} != rpm ]\n')
            Path(directory, name).chmod(0o700)
        run = subprocess.run(
            ["/bin/bash"], input=script, env={"PATH": directory}, capture_output=True, text=True, check=True
        )
    lines = run.stdout.splitlines()
    packages = next(line for line in lines if " podman " in line)
    return {"commands": [line for line in lines if line != packages], "packages": sorted(set(packages.split()[3:]))}


def settings_of(unit: str) -> dict[str, list[str]]:
    settings: dict[str, list[str]] = {}
    for line in unit.replace("\\\n", " ").splitlines():
        if line.startswith("["):
            section = line
        elif "=" in line:
            key, value = line.split("=", 1)
            flags = sorted(word for word in value.split() if word.startswith("--"))
            settings.setdefault(section + key, []).append(
                " ".join([w for w in value.split() if w not in flags] + flags)
            )
    return settings


def meaning_of(path: str, content: str) -> Any:
    if path == "/opt/bin/setup":
        return commands_of(content)
    if path.endswith("kubeconfig"):
        config = yaml.safe_load(content)
        return [[entry[kind] for entry in config[f"{kind}s"]] for kind in ("cluster", "user")]
    if path.endswith("kubelet.conf"):
        return yaml.safe_load(content)
    if path.startswith(("/etc/containers/", "/etc/crio/")):
        return tomllib.loads(content)
    return settings_of(content) if path.startswith("/etc/systemd/") else content.strip()


config = yaml.safe_load(Path(sys.argv[1]).read_text())
files = config.pop("write_files")
config["modes"] = {file["path"]: file.get("permissions", "0644") for file in files}
config["files"] = {file["path"]: meaning_of(file["path"], file["content"]) for file in files}
print(json.dumps(config))
