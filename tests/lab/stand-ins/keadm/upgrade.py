"""`keadm upgrade edge`, in its form up to v1.20 and in the later one."""

import json
import shutil
import sys
from pathlib import Path

import config
import host
import images
from flags import Options
from join import UNIT
from output import Failure, log
from release import MINOR

LOCK_FILE = host.MANAGEMENT_DIRECTORY / "idempotency_record"
REPORT_FILE = host.MANAGEMENT_DIRECTORY / "upgrade_report.json"


def upgrade(options: Options) -> None:
    if MINOR >= 21:
        _upgrade_and_report(options)
    else:
        _upgrade_with_backup(options)


def _upgrade_and_report(options: Options) -> None:
    if not options["force"]:
        print("Are you sure you want to proceed? [y/N]: ", end="", flush=True)
        if sys.stdin.readline().strip().lower() != "y":
            log("aborted upgrade operation")
            return
    if LOCK_FILE.exists():
        raise Failure("the mutually exclusive command is being executed")

    LOCK_FILE.touch()
    report = {"event": "Upgrade", "success": False, "toVersion": options["toVersion"]}
    try:
        report["fromVersion"] = config.load()["edgecoreVersion"]
        program = _get_edgecore(f"{options['image']}:{options['toVersion']}", options)
        _replace_edgecore(program)
        shutil.rmtree(program.parent)
        report["success"] = True
    finally:
        REPORT_FILE.write_text(json.dumps(report))
        LOCK_FILE.unlink()


def _upgrade_with_backup(options: Options) -> None:
    try:
        if LOCK_FILE.exists():
            raise Failure("last upgrade not finished, not allowed upgrade again")
        LOCK_FILE.touch()
        if not options["disable-backup"]:
            backup = host.MANAGEMENT_DIRECTORY / "backup" / options["fromVersion"]
            backup.mkdir(parents=True, exist_ok=True)
            for file in (host.DATABASE, host.CONFIG_FILE, host.EDGECORE):
                shutil.copy(file, backup)
        _replace_edgecore(_get_edgecore(options["image"], options))
    finally:
        LOCK_FILE.unlink()


def _get_edgecore(image: str, options: Options) -> Path:
    program = host.MANAGEMENT_DIRECTORY / "upgrade" / options["toVersion"] / "edgecore"
    images.pull(image)
    images.copy_edgecore(image, program)
    return program


def _replace_edgecore(program: Path) -> None:
    """Overwrites the program in place, and does not wait to see whether it keeps running."""
    # Like the real one, this also matches a disabled unit whose preset is `enabled`.
    if "enabled" in host.run("systemctl", "list-unit-files", "edgecore.service").stdout:
        _must("stop", "sudo", "systemctl", "stop", "edgecore.service")
        _must("stop", "sudo", "systemctl", "disable", "edgecore.service")
        if MINOR <= 20:
            host.UNIT_FILE.unlink()
            _must("stop", "sudo", "systemctl", "daemon-reload")
    else:
        _must("stop", "pkill", "edgecore")

    shutil.copyfile(program, host.EDGECORE)
    if MINOR <= 20:
        host.UNIT_FILE.write_text(UNIT)
    for command in (["daemon-reload"], ["enable", "edgecore"], ["start", "edgecore"]):
        _must("start", "sudo", "systemctl", *command)


def _must(action: str, *argv: str) -> None:
    result = host.run(*argv)
    if result.returncode != 0:
        raise Failure(f"failed to {action} edgecore, err: {result.stderr.strip()}")
