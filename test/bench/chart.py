"""Draws the rows that have ZooKeeper as their baseline."""

from pathlib import Path
from typing import Any, NamedTuple, Optional

from .table import Row

INK, RULE, PAPER = "#1f2328", "#e4e7eb", "#ffffff"
MET, SHORT, UNJUDGED = "#0072b2", "#e69f00", "#8c959f"  # told apart by colour-blind eyes too
LEAST, MOST = 1 / 8, 16
INCHES_A_LINE = 0.17


class Bar(NamedTuple):
    """Factors are how many times better than ZooKeeper, whichever way the unit runs."""

    name: str
    factor: float
    target: Optional[float]
    colour: str


def bar_of(row: Row) -> Bar:
    power = 1 if row.unit.endswith("/s") else -1
    ours, theirs = (float(cell.replace(",", "")) for cell in (row.ours, row.baseline))
    return Bar(row.name, (ours / theirs) ** power,
               float(row.target.partition("x")[0]) ** power if row.target else None,
               UNJUDGED if not row.target else MET if row.met == "yes" else SHORT)


def groups_of(tables: dict[str, list[Row]]) -> dict[str, list[Bar]]:
    groups: dict[str, list[Bar]] = {}
    for title, rows in tables.items():
        for row in rows:
            if "ZooKeeper" in row.baseline_name:
                group = f"{title}: 99th percentile" if row.name.endswith("p99") else title
                groups.setdefault(group, []).append(bar_of(row))
    return groups


def draw_bar(axes: Any, line: float, bar: Bar) -> None:
    end = min(max(bar.factor, LEAST), MOST)
    axes.barh(line, end - 1, left=1, height=0.7, color=bar.colour, zorder=2)
    if end != bar.factor:
        axes.plot(end, line, marker=">" if end > 1 else "<", color=bar.colour, markersize=10,
                  clip_on=False)
    if bar.target:
        axes.vlines(bar.target, line - 0.5, line + 0.5, INK, linewidth=1.6, zorder=4)
    margins = axes.get_yaxis_transform()
    axes.text(-0.03, line, bar.name, transform=margins, ha="right", va="center")
    axes.text(1.14, line, f"{bar.factor:.2f}x", transform=margins, ha="right", va="center")


def draw(tables: dict[str, list[Row]], file: Path) -> bool:
    """The tables are by title. Returns whether there was anything to draw."""
    groups = groups_of(tables)
    if not groups:
        return False

    # Only `make bench` installs these, and the tests load this module too.
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    lines = sum(len(bars) + 2 for bars in groups.values())
    with rc_context({"font.size": 8, "text.color": INK, "svg.hashsalt": "pg_coord"}):
        figure = Figure(figsize=(4.5, lines * INCHES_A_LINE))
        axes = figure.add_axes((0, 0, 1, 1), xscale="log", xlim=(LEAST, MOST), ylim=(lines, 0),
                               yticks=[], frame_on=False)
        ticks = [1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8, 16]
        axes.set_xticks(ticks, [f"{tick:g}x" for tick in ticks])
        axes.minorticks_off()
        axes.tick_params(labeltop=True, length=0)
        axes.grid(axis="x", color=RULE)
        axes.axvline(1, color=INK, linewidth=0.7, zorder=3)

        line = 1
        for title, bars in groups.items():
            axes.text(-0.03, line, title, transform=axes.get_yaxis_transform(), ha="right",
                      va="center", weight="bold")
            for place, bar in enumerate(bars, line + 1):
                draw_bar(axes, place, bar)
            line += len(bars) + 2

        legend = [Patch(color=MET, label="target met"), Patch(color=SHORT, label="target missed"),
                  Patch(color=UNJUDGED, label="no target"),
                  Line2D([], [], color=INK, marker="|", markersize=10, markeredgewidth=1.6,
                         linestyle="", label="target")]
        axes.legend(handles=legend, loc="lower center", bbox_to_anchor=(0.5, 1), borderaxespad=2,
                    ncol=len(legend), frameon=False, title="Times better than ZooKeeper",
                    title_fontproperties={"size": 11, "weight": "bold"})
        # Its own background keeps it legible on a dark page.
        figure.savefig(file, facecolor=PAPER, bbox_inches="tight", pad_inches=0.2,
                       metadata={"Date": None, "Creator": None})
    return True
