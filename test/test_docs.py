"""The manual's SQL runs as it is printed, its links lead somewhere, and its reference is whole."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SQL_BLOCK = re.compile(r"^```sql\n(.*?)^```$", re.MULTILINE | re.DOTALL)
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in MANUAL if SQL_BLOCK.search(page.read_text())]
REFERENCE = (ROOT / "docs/reference.md").read_text()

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


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)}


def test_links_lead_somewhere():
    for page in MANUAL:
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page, name)


def test_the_reference_leads_to_every_function_and_its_arguments(conn):
    pages = {name: (ROOT / "docs" / page).read_text()
             for page, names in re.findall(r"^\| \[[\w ]+\]\(([\w.]+).*?\) \| (`.*)", REFERENCE,
                                           re.MULTILINE)
             for name in re.findall(r"`(\w+)`", names)}
    functions = conn.rows("""SELECT proname, coalesce(proargnames[:pronargs], '{}') FROM pg_proc
                             WHERE pronamespace = 'coord'::regnamespace""")
    assert set(pages) == {name for name, _ in functions}
    for name, arguments in functions:
        assert re.search(rf"`(CALL )?{name}\(", pages[name]), name
        assert [argument for argument in arguments if argument not in pages[name]] == [], name


def test_the_reference_has_every_view_and_its_columns(conn):
    assert dict(re.findall(r"^\| \[`(\w+)`\]\S+ \| (.*) \|", REFERENCE, re.MULTILINE)) == dict(
        conn.rows("""SELECT table_name::text,
                            string_agg(column_name, ', ' ORDER BY ordinal_position)
                     FROM information_schema.columns WHERE table_schema = 'coord' GROUP BY 1"""))


def test_every_setting_has_a_row(conn):
    manual = "".join(page.read_text() for page in MANUAL)
    settings = conn.column("SELECT name FROM pg_settings WHERE name ^@ 'coord.'")
    assert settings and [name for name in settings if f"| `{name}`" not in manual] == []
