"""Runs each pg_regress file, isolation spec and C unit test as a test of its own."""

import os
import shutil
from pathlib import Path

import pytest

from harness import BUILD, ROOT, pg_config
from harness.process import run


def each(pattern):
    return pytest.mark.parametrize("name", sorted(file.stem for file in ROOT.glob(pattern)))


def compare_with_expected(cluster, driver, inputs, name):
    """Runs one of PostgreSQL's test drivers, which leaves its output in build/results."""
    output = BUILD / "regress" / name
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir(parents=True)
    (BUILD / "results").mkdir(exist_ok=True)
    (output / "results").symlink_to(BUILD / "results")
    (output / "expected").symlink_to(ROOT / "expected")
    try:
        run([Path(pg_config("--pgxs")).parents[1] / "test" / driver, f"--bindir={BUILD / 'bin'}",
             f"--inputdir={inputs}", f"--outputdir={output}", "--dbname=contrib_regression",
             "--encoding=UTF8", "--no-locale", name],
            env={**os.environ, **cluster.environment}, cwd=ROOT)
    except RuntimeError as error:
        differences = output / "regression.diffs"
        shown = differences.read_text() if differences.exists() else ""
        raise pytest.fail.Exception(shown or str(error), pytrace=False) from None
    finally:
        cluster.wait_until_ready()
        cluster.drop_database("contrib_regression")


@each("sql/*.sql")
def test_regress(cluster, name):
    compare_with_expected(cluster, "regress/pg_regress", ROOT, name)


@each("test/specs/*.spec")
def test_isolation(cluster, name):
    compare_with_expected(cluster, "isolation/pg_isolation_regress", ROOT / "test", name)


@each("test/unit/*.c")
def test_unit(tmp_path, name):
    """A unit test includes the C files that it tests, and passes by exiting with status 0."""
    run(["gcc", "-g", "-O1", "-Wall", "-Werror", "-D_GNU_SOURCE", "-fsanitize=address,undefined",
         "-fno-sanitize-recover=all", "-Isrc", "-isystem", pg_config("--includedir-server"),
         f"test/unit/{name}.c", "-o", tmp_path / name,
         "-L", pg_config("--pkglibdir"), "-L", pg_config("--libdir"),
         "-lpgcommon", "-lpgport", "-lm"], cwd=ROOT)
    print(run([tmp_path / name]))
