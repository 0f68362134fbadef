"""The SQL in the manual runs as it is printed: each page in psql, in a database of its own."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SQL_BLOCK = re.compile(r"^```sql\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
         if SQL_BLOCK.search(page.read_text())]

# A page's ```text blocks show what psql prints.
OUTPUT_BLOCK = re.compile(r"^```sql\n(?:(?!```).*\n)*```\n\n```text\n((?:(?!```).*\n)*)```$",
                          re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_sql_of_a_page_runs(page, private_db, tmp_path):
    script = tmp_path / "page.sql"
    script.write_text("".join(SQL_BLOCK.findall(page.read_text())))
    printed = private_db.tool("psql", "--no-psqlrc", "--no-align", "--set=ON_ERROR_STOP=1",
                              "--command", r"\encoding UTF8", "--file", script)
    assert printed
    for shown in OUTPUT_BLOCK.findall(page.read_text()):
        assert shown in printed
