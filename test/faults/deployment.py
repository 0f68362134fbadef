"""What the nemesis acts on: a primary, its standby, and the client processes."""

import itertools
import json
from contextlib import ExitStack

from psycopg.conninfo import make_conninfo

from harness import Client, Cluster, wait_until
from harness.door import door_settings

from . import wire_workloads, workloads
from .history import Recorder
from .linearizability import INITIAL_VALUE

# Only a run that is about to fail waits this long.
PATIENCE = 90

CAST = [workloads.SqlWriter, workloads.SqlWriter, workloads.SqlLocker, workloads.SqlLocker,
        workloads.Follower, workloads.Listener,
        workloads.Producer, workloads.Consumer, workloads.Consumer,
        wire_workloads.WireWriter, wire_workloads.WireWriter, wire_workloads.WireLocker,
        wire_workloads.WireWatcher, wire_workloads.WireSubscriber]


class Deployment(ExitStack):
    """With `synchronous`, commits wait for the standby and failover is declared lossless."""

    def __init__(self, folder, seed, synchronous):
        super().__init__()
        self.folder = folder
        self.seed = seed
        self.synchronous = synchronous
        self.recorder = Recorder(folder / "nemesis.jsonl")
        self.clients = {}  # Client: its workload
        self._numbers = itertools.count()

    def start_servers(self):
        self.primary = self.enter_context(Cluster({
            "coord.expiry_grace": "300ms", "coord.lossless_failover": self.synchronous,
            "coord.max_sessions": 1000, "shared_buffers": "16MB", "wal_keep_size": "64MB",
            "wal_retrieve_retry_interval": "50ms",
            "coord.zookeeper_min_session_timeout": "100ms", **door_settings()}))
        with self.primary.connect() as connection:
            connection.run("CREATE EXTENSION pg_coord;" + workloads.TABLES)
            for path in [*workloads.REGISTERS, workloads.LOCK, "/queue", "/members"]:
                connection.run("SELECT coord.put(%s, %s::text)", path, INITIAL_VALUE)
            connection.run("SELECT coord.create_topic('rows', %s)", workloads.PARTITIONS)
        if self.synchronous:
            self.primary.configure({"synchronous_standby_names": "*"})
        self.standby = self.enter_context(self.primary.standby(door_settings()))
        self.servers = [self.primary, self.standby]

    def replace_primary(self):
        """After a crash and a promotion: the old primary comes back as the standby."""
        self.primary, self.standby = self.standby, self.primary
        self.standby.follow(self.primary)

    def start_client(self, workload):
        name = f"{workload.__name__}-{next(self._numbers)}"
        addresses = {
            "sql": make_conninfo(host=",".join(str(each.socket_folder) for each in self.servers),
                                 port=Cluster.port, user="postgres",
                                 target_session_attrs="primary"),
            "wire": [each.settings["coord.zookeeper_port"] for each in self.servers]}
        client = Client(f"import faults.client, {workload.__module__} as module\n"
                        f"faults.client.main(module.{workload.__name__})",
                        self.folder / f"{name}.jsonl", json.dumps(addresses), f"{self.seed} {name}",
                        environment={})
        client.name = name
        self.clients[self.enter_context(client)] = workload

    def ask(self, clients, command, patience=PATIENCE):
        """Gives the clients a command, and returns the names of those that do not answer."""
        silent = []
        for client in clients:
            client.send_line(command)
        for client in clients:
            try:
                client.read_line(1 if silent else patience)
            except TimeoutError:
                silent.append(client.name)
        return silent

    def await_recovery(self):
        """Returns once the standby streams and every client is being served."""
        for server in self.servers:
            server.wait_until_ready()
        wait_until(lambda: self.processes(self.primary, "walsender"), "the standby", PATIENCE)
        silent = self.ask(self.clients, "ping")
        assert not silent, f"no service for {silent}"

    def processes(self, server, backend_type):
        """The pids of a server's processes of that type."""
        with server.connect() as connection:
            return connection.column(
                "SELECT pid FROM pg_stat_activity WHERE backend_type = %s "
                "AND pid <> pg_backend_pid() ORDER BY pid", backend_type)
