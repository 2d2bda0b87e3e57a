"""The release that this copy plays, which pack_keadm.py writes into the archive."""

import zipfile
from pathlib import Path

ARCHIVE = Path(__file__).parent
TAG, ARCH = zipfile.Path(ARCHIVE, "played.txt").read_text().split()
VERSION = tuple(int(number) for number in TAG.removeprefix("v").split("."))
MINOR = VERSION[1]


def has_fix(*first_releases: tuple[int, int, int]) -> bool:
    """Whether a fix is in, given the first release with it on each branch."""
    return VERSION >= max(first_releases) or any(
        VERSION[:2] == first[:2] and VERSION >= first for first in first_releases
    )
