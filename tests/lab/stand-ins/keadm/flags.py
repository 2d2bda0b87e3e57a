"""Go-style flag parsing, and the flags that each release has."""

from __future__ import annotations

import csv
from typing import Any, NamedTuple

from host import CONTAINERD_ENDPOINT
from output import Failure
from release import MINOR, VERSION, has_fix

Options = dict[str, Any]


class Flag(NamedTuple):
    """The default's type is the flag's: a bool takes no value, a list accumulates."""

    name: str
    default: str | bool | list[str] = ""
    short: str = ""
    only_with_equals: bool = False


class HelpRequested(Exception):
    """Carries the flags of the command that was asked about."""


def parse(arguments: list[str], flags: list[Flag]) -> Options:
    known = [*flags, Flag("help", False, "h"), Flag("v", short="v")]
    options: Options = {flag.name: flag.default for flag in known}
    remaining = list(arguments)
    while remaining:
        argument = remaining.pop(0)
        if argument == "--":
            break
        if argument == "-" or not argument.startswith("-"):
            continue
        flag, value = _recognize(argument, known)
        if isinstance(flag.default, bool):
            options[flag.name] = _boolean(flag, value)
            continue
        if value is None and flag.only_with_equals:
            continue
        if value is None and not remaining:
            raise Failure(f"flag needs an argument: {argument}")
        value = remaining.pop(0) if value is None else value
        if isinstance(flag.default, list):
            items = _csv_record(value) if flag.name == "labels" else [value]
            options[flag.name] = [*options[flag.name], *items]
        else:
            options[flag.name] = value
    if options["help"]:
        raise HelpRequested(flags)
    return options


def _recognize(argument: str, flags: list[Flag]) -> tuple[Flag, str | None]:
    if argument.startswith("--"):
        name, equals, value = argument[2:].partition("=")
        for flag in flags:
            if flag.name == name:
                return flag, value if equals else None
        raise Failure(f"unknown flag: --{name}")
    for flag in flags:
        if flag.short == argument[1]:
            return flag, argument[2:].removeprefix("=") if argument[2:] else None
    raise Failure(f"unknown shorthand flag: '{argument[1]}' in {argument}")


def _boolean(flag: Flag, value: str | None) -> bool:
    if value in (None, "1", "t", "T", "true", "True", "TRUE"):
        return True
    if value in ("0", "f", "F", "false", "False", "FALSE"):
        return False
    raise Failure(f'invalid argument "{value}" for "--{flag.name}" flag')


def _csv_record(value: str) -> list[str]:
    problem = Failure(
        f'invalid argument "{value}" for "-l, --labels" flag: parse error on line 1: bare " in non-quoted-field'
    )
    try:
        fields = next(csv.reader([value], strict=True), [])
    except csv.Error:
        raise problem from None
    # Python lets a stray quote through; Go wants the field quoted and the quote doubled.
    for field in fields:
        if '"' in field and '"' + field.replace('"', '""') + '"' not in value:
            raise problem
    return fields


def join_flags() -> list[Flag]:
    flags = [
        Flag("certPath", "/etc/kubeedge/certs"),
        Flag("certport", short="s"),
        Flag("cgroupdriver", "cgroupfs"),
        Flag("cloudcore-ipport", short="e"),
        Flag("edgenode-name", short="i"),
        Flag("kubeedge-version", only_with_equals=MINOR == 10),
        Flag("labels", [], "l"),
        Flag("remote-runtime-endpoint", CONTAINERD_ENDPOINT if MINOR > 12 else "", "p"),
        Flag("tarballpath"),
        Flag("token", short="t"),
    ]
    if MINOR <= 15:
        flags.append(Flag("runtimetype", "remote" if MINOR > 12 else "docker", "r"))
    if MINOR <= 20:
        flags.append(Flag("with-mqtt", MINOR <= 15))
    if MINOR >= 11:
        flags.append(Flag("image-repository"))
    if MINOR >= 16:
        flags.append(Flag("hub-protocol", "websocket"))
    if MINOR >= 18:
        repeatable = has_fix((1, 18, 3), (1, 19, 2))
        flags.append(Flag("set", [] if repeatable else ""))
    return flags + _script_flags()


def reset_flags() -> list[Flag]:
    misnamed = (1, 16, 0) <= VERSION <= (1, 16, 4)
    kubeconfig = "cloudcore-ipport" if misnamed else "kube-config"
    flags = [Flag("force", False), Flag(kubeconfig, "/root/.kube/config")]
    if MINOR >= 12:
        flags.append(Flag("remote-runtime-endpoint"))
    if 12 <= MINOR <= 15:
        flags.append(Flag("runtimetype"))
    return flags


def reset_edge_flags() -> list[Flag]:
    flags = [Flag("force", False)]
    if has_fix((1, 17, 3), (1, 18, 1)):
        flags.append(Flag("remote-runtime-endpoint"))
    return flags + _script_flags()


def upgrade_flags() -> list[Flag]:
    flags = [
        # As in v1.23.1, the default is not the release itself.
        Flag("toVersion", f"v1.{MINOR}.0"),
        Flag("fromVersion"),
        Flag("image", "kubeedge/installation-package" if MINOR >= 21 else ""),
        Flag("disable-backup", False),
    ]
    return [*flags, Flag("force", False)] if MINOR >= 21 else flags


def pull_flags() -> list[Flag]:
    names = ("kubeedge-version", "part", "remote-runtime-endpoint")
    return [Flag("image-repository", "kubeedge"), *map(Flag, names)]


def _script_flags() -> list[Flag]:
    return [Flag("pre-run"), Flag("post-run")] if MINOR >= 20 else []
