"""Tables of results in Markdown, and their places in a page."""

import re
from typing import NamedTuple, Optional

HEAD = ("| Row | Unit | pg_coord | Baseline | Baseline is | Ratio | Target | Met |\n"
        "|---|---|--:|--:|---|--:|---|---|\n")


class Row(NamedTuple):
    """The cells as they are shown."""

    name: str
    unit: str
    ours: str
    baseline: str
    baseline_name: str
    ratio: str
    target: str
    met: str

    def __str__(self) -> str:
        return "| " + " | ".join(self) + " |"


def find_table(page: str, area: str) -> Optional[re.Match[str]]:
    """An area's table is the one in the section that has a line starting with `ARGS=area`.

    The match's group holds the rows.
    """
    return re.search(rf'^`ARGS="?{area}\b.*\n(?:(?!#).*\n)*?{re.escape(HEAD)}((?:\|.*\n)*)',
                     page, re.MULTILINE)


def read_rows(page: str, area: str) -> list[Row]:
    table = find_table(page, area)
    return [Row(*(cell.strip() for cell in line.split("|")[1:-1]))
            for line in (table[1].splitlines() if table else [])]


def merged(old: list[Row], new: list[Row]) -> list[Row]:
    """A row takes the place of its namesake, or else follows the one that was run before it."""
    rows = list(old)
    place = len(rows)
    for row in new:
        names = [other.name for other in rows]
        if row.name in names:
            place = names.index(row.name)
            del rows[place]
        rows.insert(place, row)
        place += 1
    return rows


def with_rows(page: str, area: str, title: str, rows: list[Row]) -> str:
    """The page with those rows in the area's table. If it has none, it gains a last section."""
    if not rows:
        return page
    table = find_table(page, area)
    if not table:
        return with_rows(f"{page}\n## {title}\n\n`ARGS={area}`.\n\n{HEAD}", area, title, rows)
    lines = "".join(f"{row}\n" for row in merged(read_rows(page, area), rows))
    return page[:table.start(1)] + lines + page[table.end(1):]
