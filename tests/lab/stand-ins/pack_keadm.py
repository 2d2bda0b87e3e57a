#!/usr/bin/env python3
"""pack_keadm.py VERSION ARCH FILE: writes the keadm stand-in as one executable file."""

import sys
import zipfile
from pathlib import Path


def main(version: str, arch: str, file: str) -> None:
    sources = sorted((Path(__file__).parent / "keadm").glob("*.py"))
    members = {source.name: source.read_text() for source in sources}
    members["release.txt"] = f"{version} {arch}\n"
    with open(file, "wb") as output:
        output.write(b"#!/usr/bin/python3\n# A stand-in for keadm, for tests only.\n")
        with zipfile.ZipFile(output, "w") as archive:
            for name, text in members.items():
                # A bare ZipInfo has a fixed date, so a version's bytes never vary.
                archive.writestr(zipfile.ZipInfo(name), text)
    Path(file).chmod(0o755)


if __name__ == "__main__":
    main(*sys.argv[1:])
