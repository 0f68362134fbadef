"""A pytest plug-in that runs kazoo's own tests against a server of ours.

With KAZOO_SHARE set to "2/4" it runs the third of four shares of them.
"""

import os
import socket

import kazoo.testing.harness
import pytest

from harness import Cluster
from harness.door import Door, door_settings

# These need SASL, an ensemble, kazoo's own CI, or another library's event loop.
LEFT_OUT = ["test_sasl.py", "::TestReconfig::", "::TestReadOnlyMode::", "::test_update_host_list",
            "test_build.py", "test_eventlet_handler.py", "test_gevent_handler.py"]


class Server:
    """What kazoo's tests expect of a member of their cluster."""

    def __init__(self, door):
        self.door = door
        self.address = door.address

    @property
    def running(self):
        return self.door.cluster.is_running()

    def stop(self):
        self.door.cluster.stop()

    def run(self):
        self.door.cluster.start()
        self.door.wait_until_open()


@pytest.fixture(scope="session", autouse=True)
def our_server():
    with Cluster(door_settings()) as cluster, pytest.MonkeyPatch.context() as patch:
        door = Door(cluster).install()
        resolve = socket.getaddrinfo

        # Some tests dial a made-up host or port, in the hope that nobody answers.
        def resolve_only_ours(host, port, *arguments, **options):
            if f"{host}:{port}" != door.address:
                raise socket.gaierror(socket.EAI_NONAME, "not the server under test")
            return resolve(host, port, *arguments, **options)

        patch.setattr(socket, "getaddrinfo", resolve_only_ours)
        patch.setattr(kazoo.testing.harness, "get_global_cluster", lambda: [Server(door)])
        yield
        cluster.check_log()


def pytest_collection_modifyitems(items):
    share, shares = map(int, os.environ.get("KAZOO_SHARE", "0/1").split("/"))
    wanted = [item for item in items if not any(name in item.nodeid for name in LEFT_OUT)]
    items[:] = wanted[share::shares]
