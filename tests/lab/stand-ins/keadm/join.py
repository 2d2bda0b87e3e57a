"""`keadm join`: its checks, its steps, and what each failure leaves behind."""

import shutil
import time
from pathlib import Path
from urllib.parse import quote

import cloud
import config
import host
from flags import Options
from output import Failure, log, step
from release import ARCHIVE, MINOR, has_fix

# The real keadm sets RestartSec=10, and waits 300 s for the certificates.
UNIT = f"""\
[Unit]
Description=edgecore.service
[Service]
Type=simple
ExecStart={host.EDGECORE}
Restart=always
RestartSec=3
[Install]
WantedBy=multi-user.target
"""
CERTIFICATE_WAIT_SECONDS = 60


def join(options: Options) -> None:
    if options.get("pre-run"):
        step(f"Executing pre-run script: {options['pre-run']}")
        host.run_script(options["pre-run"])
    _check_host()
    if not options["cloudcore-ipport"]:
        raise Failure('required flag(s) "cloudcore-ipport" not set')
    if MINOR >= 20:
        _check_node_is_new(options)
    try:
        _install(options)
    except Failure as failure:
        raise Failure(f"edge node join failed: {failure}") from None
    finally:
        host.BOOTSTRAP_FILE.unlink(missing_ok=True)
    if options.get("post-run"):
        try:
            host.run_script(options["post-run"])
        except Failure as failure:
            print(f"Execute post-run {failure}")


def _check_host() -> None:
    step("Check KubeEdge edgecore process status")
    if host.is_running("edgecore"):
        raise Failure("EdgeCore is already running on this node, please run reset to clean up first")
    step("Check if the management directory is clean")
    directory = host.MANAGEMENT_DIRECTORY
    if directory.exists() and any(directory.iterdir()):
        raise Failure(f"the management directory {directory} is not clean, please remove it first")


def _check_node_is_new(options: Options) -> None:
    step("Check if the node name is valid")
    url = f"{config.https_server(options)}/node/{quote(config.node_name(options))}"
    try:
        status, _ = cloud.request("GET", url, cloud.tls_context())
    except Failure as failure:
        raise Failure(f"error making request: {failure}") from None
    if status != 404:
        raise Failure("node already exists or internal error occurred, cannot register again")


def _install(options: Options) -> None:
    step("Create the necessary directories")
    for directory in (host.CONFIG_FILE.parent, host.LOG_DIRECTORY, host.STATE_DIRECTORY):
        directory.mkdir(parents=True, exist_ok=True)

    step("Pull Images")
    runtime = options.get("runtimetype", "remote")
    _reach_runtime(runtime, options["remote-runtime-endpoint"])
    step("Copy resources from the image to the management directory")
    if runtime == "remote":
        _check_sandbox_would_start(options["cgroupdriver"])
    shutil.copyfile(ARCHIVE, host.EDGECORE)
    host.EDGECORE.chmod(0o755)

    step("Generate systemd service file")
    host.UNIT_FILE.write_text(UNIT)
    if MINOR >= 13:
        host.BOOTSTRAP_FILE.touch(0o640)
        host.BOOTSTRAP_FILE.write_text(options["token"])

    step("Generate EdgeCore default configuration")
    try:
        settings = config.generate(options)
    except Failure as failure:
        raise Failure(f"create edge config file failed: {failure}") from None
    config.save(settings)

    step("Run EdgeCore daemon")
    _start_edgecore()
    if MINOR >= 13:
        _wait_for_certificates(settings)
        step("Install Complete!")


def _reach_runtime(runtime: str, endpoint: str) -> None:
    if runtime == "docker":
        if not Path("/var/run/docker.sock").exists():
            raise Failure(
                "pull Images failed: Cannot connect to the Docker daemon at "
                "unix:///var/run/docker.sock. Is the docker daemon running?"
            )
    elif runtime != "remote":
        raise Failure(f"unsupport CRI runtime: {runtime}")
    elif MINOR == 10:
        raise Failure("remote runtime will be supported soon")
    elif not endpoint or not host.is_listening(endpoint):
        raise Failure(f'pull Images failed: cannot connect to endpoint "{endpoint}"')


def _check_sandbox_would_start(driver: str) -> None:
    systemd_works = has_fix((1, 12, 5), (1, 13, 3), (1, 14, 3))
    if (driver == "systemd" and systemd_works) or not host.runtime_uses_systemd_cgroups():
        return
    raise Failure(
        "copy resources failed: runc create failed: expected cgroupsPath to be of "
        'format "slice:prefix:name" for systemd cgroups'
    )


def _start_edgecore() -> None:
    # `enable` reloads systemd as well.
    result = host.run("sudo", "systemctl", "enable", "--now", "edgecore")
    if result.returncode != 0:
        raise Failure(f"start edgecore failed: {result.stderr.strip()}")
    log("KubeEdge edgecore is running, For logs visit: journalctl -u edgecore.service -xe")


def _wait_for_certificates(settings: config.Config) -> None:
    """Gives up once edgecore has been restarted, because its next attempt would fail too."""
    deadline = time.monotonic() + CERTIFICATE_WAIT_SECONDS
    while not all(file.exists() for file in config.tls_files(settings)):
        shown = host.run("systemctl", "show", "--value", "-pNRestarts", "edgecore")
        if int(shown.stdout or 0) > 0 or time.monotonic() > deadline:
            raise Failure("timed out waiting for the condition")
        time.sleep(0.25)
