"""Upgrading from any released version gives what a fresh installation has."""

import difflib
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, pg_config

VERSION = re.search(r"default_version = '(.*)'", (ROOT / "pg_coord.control").read_text())[1]
RELEASED = sorted(ROOT.glob("sql/extension/released/*.sql"))
SCRIPTS = Path(f"{BUILD}/postgresql{pg_config('--sharedir')}/extension")

# Of a dump for pg_upgrade, which alone lists an extension's members: what differs by database.
INCIDENTAL = re.compile(r"^--|^\\|^$|binary_upgrade_|relfrozenxid|^WHERE oid =|^UPDATE pg_catalog")


def install_script():
    return (SCRIPTS / f"pg_coord--{VERSION}.sql").read_text()


def definitions(db):
    dump = db.tool("pg_dump", "--schema-only", "--binary-upgrade").splitlines()
    return [line for line in dump if not INCIDENTAL.search(line)] + db.connect().column("""
        SELECT format('dumped: %s %s', name::regclass, condition)
        FROM pg_extension, unnest(extconfig, extcondition) AS dumped (name, condition)
        ORDER BY 1""")


@pytest.fixture
def add_script():
    added = []

    def add(versions, text):
        added.append(SCRIPTS / f"pg_coord--{versions}.sql")
        added[-1].write_text(text)
        added[-1].chmod(0o644)

    yield add
    for script in added:
        script.unlink()


@pytest.fixture
def differences_after_upgrade(db):
    def upgrade(version):
        old = db.cluster.create_database("upgraded", extension=False)
        try:
            conn = old.connect()
            conn.run(f"CREATE EXTENSION pg_coord VERSION '{version}'")
            conn.run("SELECT coord.create('/kept/job-', 'a', sequential => true, parents => true)")
            conn.run("ALTER EXTENSION pg_coord UPDATE")
            assert conn.value("SELECT coord.get_text('/kept/job-0000000000')") == "a"
            assert conn.value("SELECT coord.create('/kept/', sequential => true)").endswith("01")
            return "\n".join(difflib.unified_diff(definitions(db), definitions(old), lineterm=""))
        finally:
            db.cluster.drop_database(old.name)

    return upgrade


@pytest.mark.skipif(not RELEASED, reason="no version has been released")
def test_released_versions_upgrade(add_script, differences_after_upgrade):
    for released in RELEASED:
        if released.stem == VERSION:
            assert released.read_text() == install_script(), "released: start a new version"
        else:
            add_script(released.stem, released.read_text())
            assert differences_after_upgrade(released.stem) == ""


@pytest.mark.parametrize("commented", [True, False])
def test_an_upgrade_is_built_and_judged(commented, add_script, differences_after_upgrade, tmp_path):
    """Rehearses the convention on a version that lacks one function."""
    creation, comment = re.search(r"(CREATE FUNCTION coord\.exists.*?;\n)(COMMENT.*?;\n)",
                                  install_script(), re.DOTALL).groups()
    shutil.copytree(ROOT / "sql/extension", tmp_path / "sql/extension")
    (tmp_path / "sql/extension/upgrades").mkdir(exist_ok=True)
    (tmp_path / f"sql/extension/upgrades/0.0--{VERSION}.sql").write_text(
        creation + (comment if commented else ""))
    built = f"sql/extension/pg_coord--0.0--{VERSION}.sql"
    subprocess.run(["make", "-C", tmp_path, "-f", ROOT / "Makefile", "-I", ROOT,
                    f"PG_CONFIG={BUILD / 'pg_config'}", built], check=True)

    add_script("0.0", install_script().replace(creation + comment, ""))
    add_script(f"0.0--{VERSION}", (tmp_path / built).read_text())
    differences = differences_after_upgrade("0.0")
    if commented:
        assert differences == ""
    else:
        assert '-COMMENT ON FUNCTION coord."exists"' in differences


def test_versions_agree():
    meta = json.loads((ROOT / "packaging/META.json").read_text())
    assert meta["version"].rpartition(".")[0] == VERSION
    assert meta["provides"]["pg_coord"]["version"] == meta["version"]
    assert f"\nEXTVERSION = {VERSION}\n" in (ROOT / "Makefile").read_text()
    assert re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == meta["version"]
