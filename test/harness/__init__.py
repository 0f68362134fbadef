"""Real servers and client processes for the tests, the benchmarks and the demo.

Everything runs from the private installation in build/, and every process started here dies with
the Python process that started it, however that ends.
"""

from .client import Client
from .cluster import Cluster
from .database import Connection, Database, Notifications, raises_sqlstate
from .installation import BUILD, ROOT, pg_config, program
from .process import Process, free_port, stopped
from .waiting import in_background, in_parallel, stays_true, wait_until
from .zookeeper import ZooKeeper

__all__ = [
    "BUILD", "ROOT", "Client", "Cluster", "Connection", "Database", "Notifications", "Process",
    "ZooKeeper", "free_port", "in_background", "in_parallel", "pg_config", "program",
    "raises_sqlstate", "stays_true", "stopped", "wait_until",
]
