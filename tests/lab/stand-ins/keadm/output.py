"""Messages in keadm's formats."""

import itertools
import os
import sys
from datetime import datetime

_step_numbers = itertools.count(1)


class Failure(Exception):
    """Ends the command with exit status 1."""


def log(message: str, severity: str = "I") -> None:
    time = datetime.now().astimezone().strftime("%m%d %H:%M:%S.%f")
    print(f"{severity}{time} {os.getpid():7} stand-in:1] {message}", file=sys.stderr)


def step(title: str) -> None:
    log(f"{next(_step_numbers)}. {title}")
