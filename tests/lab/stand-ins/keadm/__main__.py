"""A stand-in for keadm and, when installed under that name, for edgecore."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import commands
import edgecore
from host import ARGV_LOG
from output import Failure
from release import VERSION


def main() -> None:
    if Path(sys.argv[0]).name == "edgecore":
        edgecore.run()
    with suppress(PermissionError), ARGV_LOG.open("a") as log:
        log.write(json.dumps(sys.argv) + "\n")
    try:
        commands.run(sys.argv[1:])
    except (Failure, OSError) as failure:
        print(f"Error: {failure}", file=sys.stderr)
        if VERSION < (1, 21):
            print(f"execute keadm command failed:  {failure}")
        sys.exit(1)


main()
