"""Servers with an open ZooKeeper port."""

import itertools

import pytest

from harness import Cluster
from harness.door import Door, door_settings

SHORT_SESSIONS = {"coord.zookeeper_min_session_timeout": "500ms"}
home_numbers = itertools.count(1)


@pytest.fixture(scope="package")
def shared_door():
    with Cluster({**door_settings(), **SHORT_SESSIONS}) as cluster:
        yield Door(cluster).install()


@pytest.fixture
def door(shared_door):
    """The port of a server that tests share. Its listener must outlive each of them."""
    listener = shared_door.pid("listener")
    start = shared_door.cluster.log_file.stat().st_size
    yield shared_door
    shared_door.db.disconnect()
    print("The server's log:", shared_door.cluster.log(start)[-4000:], sep="\n")
    shared_door.cluster.check_log()
    assert shared_door.pid("listener") == listener


@pytest.fixture
def new_door(new_cluster):
    """new_door(settings) starts a server that only this test uses, still without the extension."""
    return lambda settings={}, standby_of=None: Door(
        new_cluster({**door_settings(), **SHORT_SESSIONS, **settings}, standby_of))


@pytest.fixture
def zk(door):
    """A session on the wire."""
    with door.connect() as wire:
        yield wire


@pytest.fixture
def sql(door):
    """A superuser's connection to the same tree."""
    return door.db.connect()


@pytest.fixture
def home(zk):
    """A node that only this test uses."""
    return zk.create(f"/test-{next(home_numbers)}")
