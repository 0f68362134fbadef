"""What the object files say about who calls whom."""

import re
from pathlib import Path

import pytest

from harness import BUILD, ROOT
from harness.process import run

# What PostgreSQL looks up by name.
ENTRY_POINT = re.compile(r"coord_|pg_finfo_|_PG_init$|Pg_magic_func$")


def part_of(source):
    return source.parts[0]


def rows_of_the_diagram():
    diagram = (ROOT / "docs/architecture.md").read_text().split("```")[1]
    return {part: row for row, line in enumerate(diagram.splitlines())
            for part in re.findall(r"src/([\w.]+)", line)}


@pytest.fixture(scope="module")
def symbols():
    """The file that defines each global name, and each (file, name) that refers to another's."""
    sources = [file.relative_to(ROOT / "src") for file in (ROOT / "src").rglob("*.c")]
    objects = [source.with_suffix(".o") for source in sources if part_of(source) != "importer"]
    defined, used = {}, []
    for line in run(["nm", "-APg", *objects], cwd=BUILD / "objects/src").splitlines():
        file, name, kind = line.split()[:3]
        source = Path(file.rstrip(":")).with_suffix(".c")
        if kind == "U":
            used.append((source, name))
        elif not name.startswith("__"):
            defined[name] = source
    return defined, [(source, name) for source, name in used if name in defined]


def test_calls_go_down_the_rows_of_the_diagram(symbols):
    defined, used = symbols
    rows = rows_of_the_diagram()
    assert set(rows) == {part_of(source) for source in defined.values()}
    assert [f"{source} uses {name} of {defined[name]}" for source, name in used
            if part_of(source) != part_of(defined[name])
            and rows[part_of(source)] >= rows[part_of(defined[name])]] == []


def test_a_name_that_no_other_file_uses_is_static(symbols):
    defined, used = symbols
    needed = {name for _, name in used}
    assert [f"{name} of {source}" for name, source in defined.items()
            if name not in needed and not ENTRY_POINT.match(name)] == []
