"""Lists the functions that a node agent runs, for cli/build.rs.

order.py FILE   `muster` must have its symbols.
"""

import os
import re
import signal
import sys
from pathlib import Path

from common import broker, scratch, wait_until
from node_agent import each_node_agent, real_node

HEADER = "# How the symbols start of the functions that a node agent runs. scripts/order-code writes this file.\n"
# Longer starts make the list brittle, and gain little.
WIDTH = 48
# The standard library's symbols hold a hash of its version, and it is small, so all of it goes in.
ALWAYS = {"main", "_R"}
PROFILE = Path("profile")
CALLGRIND = f"valgrind --tool=callgrind --demangle=no --compress-strings=no --callgrind-out-file={PROFILE}"


def starts(profile: str) -> set[str]:
    """Leaves out each symbol's hash, which changes from build to build."""
    return {name[:WIDTH] for name in re.findall(r"^fn=(_ZN\S+17h)[0-9a-f]{16}E", profile, re.MULTILINE)}


listing, found = Path(sys.argv[1]).resolve(), set()
with scratch(), broker(), real_node():
    for _, pid in each_node_agent(seconds=40, under=CALLGRIND):
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: PROFILE.exists() and "\ntotals:" in PROFILE.read_text())
        found |= starts(PROFILE.read_text())
        PROFILE.unlink()
assert found, "no symbol starts with _ZN: is the program stripped, or has rustc changed how it names them?"
listing.write_text(HEADER + "".join(f"{start}\n" for start in sorted(found | ALWAYS)))
