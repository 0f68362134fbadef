"""What an area measures with: the run's options, a durable server, and rows of the table."""

import re
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import median
from typing import Callable, Iterator, Optional, TypeVar

from harness import Cluster, Database, free_port
from harness.cluster import Settings

from .table import Row

T = TypeVar("T")

WAL_SIZE, WAL_SEGMENTS = "2GB", 128

# An ordinary role, because the owner skips the checks of permissions.
USER = "app"


@dataclass
class Target:
    text: str
    is_met: Callable[[float, float], bool]  # given our figure and the baseline's


def ratio_at_least(ratio: float) -> Target:
    return Target(f"{ratio:g}x or more", lambda ours, baseline: ours >= ratio * baseline)


def ratio_at_most(ratio: float) -> Target:
    return Target(f"{ratio:g}x or less", lambda ours, baseline: ours <= ratio * baseline)


def excess_at_most(amount: float) -> Target:
    return Target(f"baseline + {amount:g} or less", lambda ours, base: ours <= base + amount)


def at_most(limit: float) -> Target:
    return Target(f"{limit:g} or less", lambda ours, baseline: ours <= limit)


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


class WarmCluster(Cluster):
    """Has WAL segments to reuse, like any server in use. A new one stops to zero each first."""

    segments = 0

    def __enter__(self) -> Cluster:
        with self.start().connect() as conn:
            conn.run("SET synchronous_commit = local")  # Its standby may not exist yet.
            for _ in range(self.segments):
                conn.run("SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal()")
            conn.run("CHECKPOINT")
        return self


@dataclass
class Bench:
    seconds: int
    rounds: int
    scale: float
    clients: list[int]
    rows: re.Pattern[str]
    reported: list[Row] = field(default_factory=list)

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    def wants(self, *names: str) -> bool:
        """Whether any of these rows was asked for; worth asking before a costly set-up."""
        return any(self.rows.search(name) for name in names)

    def cluster(self, settings: Optional[Settings] = None) -> Cluster:
        """A server that syncs its commits, to be used in a with statement."""
        cluster = WarmCluster({"fsync": "on", "shared_buffers": "1GB", "min_wal_size": WAL_SIZE,
                               "max_wal_size": WAL_SIZE, "checkpoint_warning": 0,
                               "max_connections": max(self.clients) + 100, **(settings or {})})
        cluster.segments = min(self.scaled(WAL_SEGMENTS), WAL_SEGMENTS)
        return cluster

    @contextmanager
    def database_on_tcp(self, settings: Optional[Settings] = None) -> Iterator[Database]:
        """ZooKeeper has only TCP, so rows beside it use that on both sides. Only USER may."""
        cluster = self.cluster({"listen_addresses": "127.0.0.1", "port": (port := free_port()),
                                **(settings or {})})
        cluster.port = port
        cluster.environment["PGPORT"] = str(port)
        (cluster.data_folder / "pg_hba.conf").write_text(
            f"local all all trust\nhost bench {USER} 127.0.0.1/32 trust\n")
        with cluster:
            db = cluster.create_database("bench")
            db.connect().run(f"CREATE ROLE {USER} LOGIN; GRANT USAGE ON SCHEMA coord TO {USER}; "
                             f"GRANT ALL ON SCHEMA public TO {USER}")
            yield db

    def in_turns(self, ours: Callable[[], T], baseline: Callable[[], T]) -> tuple[list[T], list[T]]:
        """Measures both sides in turn, swapping who goes first, so that drift hits them alike."""
        our_results: list[T] = []
        baseline_results: list[T] = []
        turns = [(baseline, baseline_results), (ours, our_results)]
        for _ in range(self.rounds):
            for side, results in turns:
                results.append(side())
            turns.reverse()
        return our_results, baseline_results

    def compare(self, name: str, unit: str, ours: Callable[[], float], baseline_name: str,
                baseline: Callable[[], float], target: Optional[Target] = None) -> None:
        if self.wants(name):
            our_figures, baseline_figures = self.in_turns(ours, baseline)
            self.report_medians(name, unit, our_figures, baseline_name, baseline_figures, target)

    def report_medians(self, name: str, unit: str, ours: list[float], baseline_name: str,
                       baseline: list[float], target: Optional[Target] = None) -> None:
        self.report(name, unit, median(ours), target, baseline_name, median(baseline))

    def report(self, name: str, unit: str, ours: float, target: Optional[Target] = None,
               baseline_name: str = "", baseline: float = 0) -> None:
        """Prints a row whose figures the area has taken itself."""
        if not self.wants(name):
            return
        row = Row(name, unit, figure(ours), figure(baseline) if baseline_name else "",
                  baseline_name, f"{ours / baseline:.2f}" if baseline else "",
                  target.text if target else "",
                  "" if not target else "yes" if target.is_met(ours, baseline) else "**no**")
        self.reported.append(row)
        print(row, flush=True)
