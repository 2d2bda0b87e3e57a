"""`cargo install --locked --path cli` with nothing compiled yet, for this checkout and for the first release.

The crates must already be downloaded.
"""

import os
from pathlib import Path

from common import scratch, sh, timed

REPOSITORY = Path(__file__).resolve().parents[2]

with scratch():
    sh(f"""
        here=$PWD; cd {REPOSITORY}
        source scripts/lib/released.sh
        unpack_released $here/released
    """)
    os.environ.pop("CARGO_BUILD_BUILD_DIR", None)

    print("| Source | Elapsed time, s | CPU, s | The program, MB |\n|---|---|---|---|")
    for name, source in [("checkout", REPOSITORY), ("released", Path("released"))]:
        install = f"cargo install --offline --locked --path {source}/cli --root {name}-root"
        wall, cpu = timed(f"CARGO_TARGET_DIR=$PWD/{name}-target {install}")
        size = Path(f"{name}-root/bin/muster").stat().st_size / 1e6
        print(f"| {name} | {wall:.0f} | {cpu:.0f} | {size:.1f} |", flush=True)
