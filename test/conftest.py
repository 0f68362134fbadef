"""Fixtures for all tests, a time limit on each, and the closing count."""

import itertools
import signal
from contextlib import ExitStack, contextmanager

import pytest

from harness import Cluster, ZooKeeper, pg_config

DEFAULT_TIME_LIMIT = 180
database_numbers = itertools.count(1)
outcomes = {}


@contextmanager
def watched(cluster):
    """Fails on trouble in the log, and leaves the log's end where a failure report shows it."""
    start = cluster.log_file.stat().st_size
    try:
        yield cluster
    finally:
        print("The server's log ends:", *cluster.log(start).splitlines()[-40:], sep="\n")
    cluster.check_log()


@pytest.fixture(scope="session")
def shared_cluster():
    with Cluster({"max_connections": 200, "max_prepared_transactions": 2,
                  "max_worker_processes": 16}) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """The server that tests share. Settings changed with configure() are put back."""
    shared_cluster.wait_until_ready()
    settings = dict(shared_cluster.settings)
    with watched(shared_cluster):
        yield shared_cluster
        if shared_cluster.settings != settings:
            shared_cluster.configure({name: settings.get(name) for name in shared_cluster.settings})


@pytest.fixture
def db(cluster):
    """A fresh database with the extension, on the shared server."""
    database = cluster.create_database(f"test_{next(database_numbers)}")
    yield database
    cluster.wait_until_ready()
    cluster.drop_database(database.name)


@pytest.fixture
def conn(db):
    """A superuser's connection to db, in autocommit mode."""
    return db.connect()


@pytest.fixture
def app(db):
    """The name of an ordinary role that has the one grant."""
    name = f"app_{db.name}"
    db.connect().run(f"CREATE ROLE {name} LOGIN; GRANT USAGE ON SCHEMA coord TO {name}")
    return name


@pytest.fixture
def new_cluster():
    """new_cluster(settings, standby_of=None) starts a server that only this test uses."""
    with ExitStack() as stack:
        def start(settings=None, standby_of=None):
            made = standby_of.standby(settings) if standby_of else Cluster(settings)
            return stack.enter_context(watched(stack.enter_context(made)))

        yield start


@pytest.fixture
def private_db(new_cluster):
    """A database with the extension, on a server that the test may crash: private_db.cluster."""
    return new_cluster().create_database("test")


@pytest.fixture
def replica(private_db, new_cluster):
    """private_db, as an asynchronous standby has it."""
    return new_cluster(standby_of=private_db.cluster).database(private_db.name)


@pytest.fixture(scope="session")
def zookeeper():
    """A real ZooKeeper, which tests share."""
    with ZooKeeper() as server:
        yield server


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item):
    marker = item.get_closest_marker("time_limit")
    seconds = marker.args[0] if marker else DEFAULT_TIME_LIMIT
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"still running after {seconds} s"))
    signal.alarm(seconds)
    yield
    signal.alarm(0)


def pytest_configure():
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def pytest_report_header():
    return pg_config("--version")


def pytest_collectreport(report):
    if report.failed:
        outcomes[report.nodeid] = "failed"


def pytest_runtest_logreport(report):
    if report.failed or report.when == "call":
        outcomes[report.nodeid] = report.outcome


def pytest_unconfigure():
    results = list(outcomes.values())
    print(f"{results.count('passed')} passed, {results.count('failed')} failed")
