"""Runs the benchmarks and prints a Markdown table for each area."""

import argparse
import importlib
import os
import pkgutil
import re
from pathlib import Path
from typing import Callable

from harness import pg_config
from harness.process import exit_on_signals

from .frame import Bench


def find_areas() -> dict[str, Callable[[Bench], None]]:
    modules = {found.name: importlib.import_module(f"bench.{found.name}")
               for found in pkgutil.iter_modules([str(Path(__file__).parent)])
               if not found.name.startswith("_")}
    return {name: module.measure for name, module in modules.items() if hasattr(module, "measure")}


def whole_numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def main() -> None:
    areas = find_areas()
    parser = argparse.ArgumentParser(prog='make bench ARGS="..."', description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA",
                        help=f"some of {', '.join(areas)} (default: all)")
    parser.add_argument("--rows", default="", metavar="REGEX",
                        help="only the rows whose names match")
    parser.add_argument("--seconds", type=int, default=1, help="length of one run (default: 1)")
    parser.add_argument("--rounds", type=int, default=3,
                        help="runs of each side, of which the median is shown (default: 3)")
    parser.add_argument("--scale", type=float, default=1,
                        help="multiplies numbers of nodes, sessions and the like (default: 1)")
    parser.add_argument("--clients", type=whole_numbers, default="1,16,64", metavar="N,N",
                        help="numbers of clients, where a row varies them (default: 1,16,64)")
    options = parser.parse_args()
    if unknown := set(options.areas) - set(areas):
        parser.error(f"no area is called {unknown.pop()}; there are {', '.join(areas)}")
    if min(options.seconds, options.rounds, options.scale, *options.clients) <= 0:
        parser.error("lengths, counts and the scale must be positive")

    exit_on_signals()
    print(f"{pg_config('--version')}, {len(os.sched_getaffinity(0))} cores shared with the "
          f"clients, fsync on. Medians of {options.rounds} runs of {options.seconds} s.")
    for name in options.areas or areas:
        bench = Bench(options.seconds, options.rounds, options.scale, options.clients,
                      re.compile(options.rows))
        print(f"\n## {name}\n\n{Bench.TABLE_HEAD}", flush=True)
        areas[name](bench)


main()
