"""The installation image, in containerd. The real keadm asks over CRI, and this one uses ctr."""

import shutil
import tempfile
from pathlib import Path

import host
from flags import Options
from output import Failure

CTR = ("ctr", "--namespace", "k8s.io")


def pull_command(options: Options) -> None:
    if options["part"] != "edge":
        raise Failure("stand-in: only the edge part has an image")
    pull(f"{options['image-repository']}/installation-package:{options['kubeedge-version']}")


def pull(image: str) -> None:
    """Does nothing if the runtime has the image."""
    image = _full_name(image)
    if image not in host.run(*CTR, "images", "list", "--quiet").stdout.split():
        _ctr(f"failed to pull image {image}", "images", "pull", "--hosts-dir=/etc/containerd/certs.d", image)


def copy_edgecore(image: str, target: Path) -> None:
    problem = f"failed to copy edgecore from the image {image}"
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as root:
        _ctr(problem, "images", "mount", _full_name(image), root)
        try:
            shutil.copy(f"{root}{host.EDGECORE}", target)
        finally:
            _ctr(problem, "images", "unmount", "--rm", root)


def _full_name(image: str) -> str:
    registry = image.partition("/")[0]
    return image if "." in registry or ":" in registry else f"docker.io/{image}"


def _ctr(problem: str, *arguments: str) -> None:
    result = host.run(*CTR, *arguments)
    if result.returncode != 0:
        raise Failure(f"{problem}, err: {result.stderr.strip().splitlines()[-1]}")
