"""The subcommands that each release has."""

import json
import sys

import yaml
from flags import (
    Flag,
    HelpRequested,
    Options,
    join_flags,
    parse,
    pull_flags,
    reset_edge_flags,
    reset_flags,
    upgrade_flags,
)
from images import pull_command
from join import join
from output import Failure, log
from release import ARCH, MINOR, TAG
from reset import bare_reset, reset_edge
from upgrade import upgrade


def run(arguments: list[str]) -> None:
    try:
        _dispatch(arguments)
    except HelpRequested as request:
        print(f"A stand-in for keadm {TAG}.\n\nFlags:")
        for flag in request.args[0]:
            print(f"      --{flag.name}")


def _dispatch(arguments: list[str]) -> None:
    match arguments:
        case ["version", *rest]:
            _print_version(parse(rest, [Flag("output", short="o")])["output"])
        case ["beta", "join", *rest] if MINOR == 10:
            _beta_join(parse(rest, join_flags()))
        case ["beta", "reset", *_] if MINOR == 10:
            raise Failure("stat /root/.kube/config: no such file or directory")
        case ["beta", *rest]:
            parse(rest, [])
            print("keadm beta has no such sub-command")
        case ["join", *rest] if MINOR == 10:
            _tarball_join(parse(rest, join_flags()))
        case ["deprecated", "join", *rest] if MINOR > 10:
            _tarball_join(parse(rest, join_flags()))
        case ["join", *rest]:
            join(parse(rest, join_flags()))
        case ["reset", "edge", *rest] if MINOR >= 17:
            reset_edge(parse(rest, reset_edge_flags()))
        case ["reset", *rest]:
            bare_reset(parse(rest, reset_flags()))
        case ["upgrade", "edge", *rest] if MINOR >= 16:
            upgrade(parse(rest, upgrade_flags()))
        case ["config", "images", "pull", *rest] if MINOR >= 16:
            pull_command(parse(rest, pull_flags()))
        case [command, *_] if not command.startswith("-"):
            raise Failure(f'unknown command "{command}" for "keadm"')
        case _:
            parse(arguments, [])
            raise HelpRequested([])


def _beta_join(options: Options) -> None:
    try:
        join(options)
    except Failure as failure:
        log(str(failure), severity="E")
        sys.exit(1)


def _tarball_join(_options: Options) -> None:
    raise Failure(f"failed to download kubeedge-{TAG}-linux-{ARCH}.tar.gz: unable to resolve host address 'github.com'")


def _print_version(form: str) -> None:
    fields = {
        "Major": "1",
        "Minor": str(MINOR),
        "GitVersion": TAG,
        "GitCommit": "stand-in",
        "GitTreeState": "clean",
        "BuildDate": "1970-01-01T00:00:00Z",
        "GoVersion": "stand-in",
        "Compiler": "gc",
        "Platform": f"linux/{ARCH}",
    }
    camel_case = {key[0].lower() + key[1:]: value for key, value in fields.items()}
    match form:
        case "":
            listed = ", ".join(f'{key}:"{value}"' for key, value in fields.items())
            print(f"version: version.Info{{{listed}}}")
        case "short":
            print(TAG)
        case "json":
            print(json.dumps(camel_case, indent=2))
        case "yaml":
            print(yaml.safe_dump(camel_case))
        case _:
            raise Failure(f"invalid output format: {form}")
