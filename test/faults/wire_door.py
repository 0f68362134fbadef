"""A client's ZooKeeper session, on whichever server will have it."""

from contextlib import contextmanager, suppress

from harness import wire

from .history import Disconnected, Refused
from .sql_door import cut_socket
from .workloads import SESSION_TIMEOUT


class WireDoor:
    """on_connect(connection, resumed) runs before any other request of a new connection."""

    def __init__(self, ports, on_connect=lambda connection, resumed: None):
        self._ports = ports
        self._on_connect = on_connect
        self._connection = None
        self._last = None  # The latest connection of the present session.

    def _dial(self):
        last = self._last
        identity = {"session": last.session, "password": last.password,
                    "zxid": last.zxid} if last else {}
        for port in self._ports:
            with suppress(OSError):
                return wire.Wire(port, timeout_ms=int(SESSION_TIMEOUT * 1000), **identity)
        raise Disconnected

    @contextmanager
    def connected(self):
        try:
            if self._connection is None:
                connection, resumed = self._dial(), self._last is not None
                if connection.session == 0:
                    self._last = None
                    raise Refused("ZK006")
                self._connection = self._last = connection
                self._on_connect(connection, resumed)
            yield self._connection
        except OSError as error:
            connection, self._connection = self._connection, None
            connection.socket.close()
            raise Disconnected from error

    def open_session(self):
        """Abandons the present session, if there is one."""
        self._connection = self._last = None
        with self.connected() as connection:
            return connection.session

    def cut(self):
        if connection := self._connection:
            cut_socket(connection.socket.fileno())

    def call(self, *request):
        """The fields of the reply."""
        with self.connected() as connection:
            status, body = connection.call(*request)
        if status != wire.OK:
            raise Refused({wire.NO_NODE: "ZK001", wire.NODE_EXISTS: "ZK002",
                           wire.BAD_VERSION: "ZK003", -112: "ZK006"}[status])
        return body

    def read(self, path, watch=False):
        data, stat = self.call("get", path, watch)
        return data.decode(), stat.version, stat.mzxid

    def write(self, path, value, expected):
        return self.call("set", path, value, expected)[0].version

    def append(self, prefix, value):
        return self.call("create", prefix, value, wire.OPEN, wire.SEQUENTIAL)[0]
