"""The release that this copy simulates, which pack_keadm.py writes into the archive."""

import zipfile
from pathlib import Path

ARCHIVE = Path(__file__).parent
TAG, ARCH = zipfile.Path(ARCHIVE, "release.txt").read_text().split()
VERSION = tuple(int(number) for number in TAG.removeprefix("v").split("."))
MINOR = VERSION[1]


def has_fix(*first_releases: tuple[int, int, int]) -> bool:
    """Returns whether this release has a fix, given the first release with that fix on each branch."""
    return VERSION >= max(first_releases) or any(
        VERSION[:2] == first[:2] and VERSION >= first for first in first_releases
    )
