"""`keadm reset` in its several forms."""

import shutil
import sys
from pathlib import Path

import host
from flags import Options
from output import Failure, log
from release import MINOR


def bare_reset(options: Options) -> None:
    """Refuses wherever the real one might delete the cluster's kubeedge namespace."""
    if MINOR >= 17:
        raise Failure("stand-in: a bare reset can wipe the cloud side; use reset edge")
    kubeconfig = options.get("kube-config", options.get("cloudcore-ipport"))
    if MINOR >= 11 and Path(kubeconfig).is_file():
        raise Failure(f"stand-in: with {kubeconfig}, reset can wipe the cloud side")
    reset_edge(options)


def reset_edge(options: Options) -> None:
    if options.get("pre-run"):
        host.run_script(options["pre-run"])
    if MINOR < 20 and not host.is_running("edgecore"):
        print("None of KubeEdge components are running in this host, exit")
        return
    if not options["force"]:
        print("[reset] Are you sure you want to proceed? [y/N]: ", end="", flush=True)
        if sys.stdin.readline().rstrip("\n") not in ("y", "Y"):
            raise Failure("aborted reset operation")

    host.run("systemctl", "disable", "--now", "edgecore")
    host.UNIT_FILE.unlink(missing_ok=True)
    host.run("systemctl", "daemon-reload")
    _remove_containers()
    for directory in _wiped_directories():
        shutil.rmtree(directory, ignore_errors=True)

    if options.get("post-run"):
        try:
            host.run_script(options["post-run"])
        except Failure as failure:
            log(f"execute post-run {failure}", severity="W")


def _remove_containers() -> None:
    ctr = ("ctr", "--namespace", "k8s.io")
    for container in host.run(*ctr, "containers", "list", "--quiet").stdout.split():
        host.run(*ctr, "tasks", "delete", "--force", container)
        host.run(*ctr, "containers", "delete", container)


def _wiped_directories() -> list[Path]:
    names = ["/var/lib/edged"]
    if MINOR <= 19:
        names += ["/var/lib/cni", "/var/lib/dockershim", "/var/run/kubernetes"]
    if MINOR >= 21:
        names.append("/var/lib/kubelet")
    own = [host.MANAGEMENT_DIRECTORY, host.LOG_DIRECTORY, host.STATE_DIRECTORY]
    return own + [Path(name) for name in names]
