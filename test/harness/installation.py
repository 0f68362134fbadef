"""Where test/scripts/set-up has put things."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / "build").resolve()

# A developer's PGHOST, PGSERVICE or PGOPTIONS must not lead any client to another server.
for variable in [name for name in os.environ if name.startswith("PG")]:
    del os.environ[variable]


def program(name: str) -> str:
    """The path of a program: the private PostgreSQL's, an unpacked package's or the system's."""
    folders = [BUILD / "bin", BUILD / "debian/usr/sbin", BUILD / "debian/usr/bin",
               os.environ["PATH"], "/usr/sbin"]
    path = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if path is None:
        raise FileNotFoundError(f"{name} is missing: is it in test/scripts/packages.txt?")
    return path


def pg_config(option: str) -> str:
    """An answer of the pg_config that the extension was built with."""
    return subprocess.check_output([BUILD / "pg_config", option], text=True).strip()
