"""The same seeded requests go to a real ZooKeeper and to us. Replies and events must match.

Revisions are compared by their order, and times not at all. A pzxid is compared only with its own
node's revisions, since ZooKeeper deletes a session's nodes with one zxid, and we with one each.
"""

import base64
import hashlib
import random

import pytest

from harness.wire import OPEN, Event, Reply, Stat, Wire

SESSIONS = 4
STEPS = 1500
USERS = [b"ann:secret", b"bob:other"]


def digest(credentials):
    hashed = base64.b64encode(hashlib.sha1(credentials).digest())
    return (credentials.split(b":")[0] + b":" + hashed).decode()


ODD_ACLS = [
    [(31, "auth", "")], [(31, "digest", digest(USERS[0])), (1, "world", "anyone")],
    [(29, "world", "anyone"), (31, "digest", digest(USERS[1]))], [(31, "ip", "127.0.0.0/8")],
    [(31, "ip", "10.1.2.3"), (17, "ip", "127.0.0.1")], [(23, "world", "anyone")] * 2,
    [(27, "world", "anyone")], [], [(31, "nonsense", "x")], [(31, "world", "someone")],
    [(31, "digest", "no-colon")], [(31, "ip", "300.1.1.1")],
]
UNREADABLE_ACLS = [[(30, "world", "anyone")], [(31, "digest", digest(USERS[0]))],
                   [(14, "world", "anyone"), (31, "digest", digest(USERS[1]))]]


class Script:
    """Makes requests. ZooKeeper 3.8 differs from 3.9 in ways that the script stays clear of.

    It tells watchers of nodes that they may not read, so a run has either watches or such nodes.
    It keeps one mode for each path that a connection watches, so session 0 has only lasting
    watches, one for each path, and the others have none. Its checkWatches finds the watches of
    other connections too, so that is not sent.
    """

    def __init__(self, seed, top):
        self.random = random.Random(seed)
        self.top = top
        self.watching = seed % 2 == 0

    def path(self):
        names = self.random.choices(["a", "b", "é"], k=self.random.choice([1, 1, 2, 2, 3]))
        return "/".join([self.top, *names])

    def any_path(self):
        if self.random.random() < 0.95:
            return self.path()
        return self.random.choice([self.path() + end for end in ("/", "//x", "/.", "/../a", "\x01")]
                                  + ["relative", self.path() + "\0"])

    def acl(self):
        if self.random.random() < 0.85:
            return OPEN
        return self.random.choice(ODD_ACLS[1:] if self.watching else ODD_ACLS + UNREADABLE_ACLS)

    def data(self):
        return self.random.choice([None, b"", b"\0\xff", self.random.randbytes(20), bytes(5000)])

    def version(self):
        return self.random.choice([-1, -1, -1, 0, 1, 2])

    def create(self):
        mode = self.random.choice([0, 0, 0, 0, 0, 1, 1, 2, 3])
        name = self.random.choice(["create", "create2"])
        if self.random.random() < 0.05:
            ttl = self.random.choice([10**9, 10**9, 0, 2**41])
            return "create_ttl", self.path(), self.data(), OPEN, self.random.choice([5, 6]), ttl
        return name, self.any_path(), self.data(), self.acl(), mode

    def change(self):
        return self.random.choice([
            self.create, self.create,
            lambda: ("delete", self.any_path(), self.version()),
            lambda: ("set", self.any_path(), self.data(), self.version()),
        ])()

    def write(self):
        roll = self.random.random()
        if roll < 0.75:
            return self.change()
        if roll < 0.82:
            return "set_acl", self.any_path(), self.acl(), self.version()
        return "multi", [self.change() if self.random.random() < 0.8
                         else ("check", self.path(), self.version())
                         for _ in range(self.random.randrange(4))]

    def read(self, session):
        watch = self.watching and session != 0 and self.random.random() < 0.6
        path = self.path() if watch else self.any_path()
        choices = [(name, path, watch) for name in ("get", "exists", "children", "children2")] * 2
        choices += [
            ("get_acl", path), ("sync", path), ("descendants", path), ("who_am_i",), ("ping",),
            ("ephemerals", self.random.choice([self.top, self.path()])),
            ("multi_read", [(self.random.choice(["get", "children"]), self.path(), False)
                            for _ in range(self.random.randrange(1, 4))]),
        ]
        if self.watching and session == 0:
            choices += [("add_watch", path := self.path(), int(path.endswith("a"))),
                        ("remove_watches", self.path(), 3)]
        elif self.watching:
            choices += [("remove_watches", self.path(), self.random.randint(1, 3))]
        return self.random.choice(choices)

    def step(self):
        """A session, and the requests that it sends at once."""
        session = self.random.randrange(SESSIONS)
        roll = self.random.random()
        if roll < 0.01:
            return session, [("close",)]
        if roll < 0.02:
            return session, [("auth", 0, "digest", self.random.choice(USERS))]
        if roll < 0.035:  # One batch then changes the same rows again and again.
            return session, [self.change() for _ in range(40)]
        if roll < 0.1:
            return session, [self.write() for _ in range(4)]
        return session, [self.write() if roll < 0.5 else self.read(session)]


class Side:
    """One server's sessions, and the names given to its revisions and session ids."""

    def __init__(self, port):
        self.wires = [Wire(port) for _ in range(SESSIONS)]
        self.session_numbers = {0: None}
        self.revision_numbers = {}

    def normal(self, value):
        if isinstance(value, Stat):
            for revision in (value.czxid, value.mzxid):
                self.revision_numbers.setdefault(revision, len(self.revision_numbers))
            return value._replace(
                ctime=0, mtime=0,
                owner=self.session_numbers.setdefault(value.owner, len(self.session_numbers)),
                czxid=self.revision_numbers[value.czxid], mzxid=self.revision_numbers[value.mzxid],
                pzxid=(value.pzxid > value.czxid, value.pzxid > value.mzxid))
        if isinstance(value, (list, tuple)):
            items = [self.normal(item) for item in value]
            is_set = isinstance(value, list) and all(
                isinstance(item, str) or isinstance(item, tuple) and isinstance(item[-1], str)
                for item in value)
            return sorted(items) if is_set else items
        return value

    def take_events(self):
        for wire in self.wires:
            wire.send(("exists", "/", False))
        for wire in self.wires:
            wire.events = []
            wire.reply()
        return [wire.events for wire in self.wires]

    def play(self, session, requests, watching):
        """What the sender receives, in order, and the events that the others do."""
        wire, received = self.wires[session], []
        wire.send(*requests)
        while sum(isinstance(item, Reply) for item in received) < len(requests):
            received.append(wire.receive())
        closed = requests == [("close",)]
        if closed:
            wire.socket.close()
            self.wires[session] = Wire(wire.port)
        events = self.take_events() if watching else []
        if closed:  # A session's nodes go in no particular order.
            return [sorted(set(each)) for each in events]
        return [item if isinstance(item, Event) else self.normal(item) for item in received], events

    def revision_order(self):
        return [number for _, number in sorted(self.revision_numbers.items())]


@pytest.mark.time_limit(600)
@pytest.mark.parametrize("seed", range(4))
def test_replies_and_events_match(zookeeper, door, seed):
    top = f"/differential-{seed}"
    script, theirs, ours = Script(seed, top), Side(zookeeper.port), Side(door.port)
    for side in (theirs, ours):
        side.wires[0].create(top)
    for number in range(STEPS):
        step = (*script.step(), script.watching)
        assert ours.play(*step) == theirs.play(*step), f"step {number}: {step!r:.1500}"
    assert ours.revision_order() == theirs.revision_order()
    assert len(ours.revision_numbers) > 50


@pytest.mark.parametrize("ending", [b"", b"\0", b"\1"])
def test_handshakes_match(zookeeper, door, ending):
    def outcomes(port):
        with Wire(port, timeout_ms=10**6, ending=ending) as new, \
                Wire(port, session=new.session, password=b"wrong", ending=ending) as refused:
            return (len(new.welcome), new.timeout_ms, len(new.password), refused.welcome,
                    refused.is_closed_by_server())

    assert outcomes(door.port) == outcomes(zookeeper.port)


@pytest.mark.parametrize("request_", [
    ("get", "/zookeeper/config", False), ("children", "/zookeeper", False),
    ("descendants", "/zookeeper"), ("delete", "/zookeeper/quota", -1), ("delete", "/", -1),
    ("create", "/zookeeper", b"", OPEN, 0), ("create", "/", b"", OPEN, 0),
    ("create", "/mode", b"", OPEN, 7), ("create", "/mode", b"", OPEN, 5),
    ("create_ttl", "/mode", b"", OPEN, 0, 1000), ("auth", 0, "nonsense", b"x"),
    ("auth", 0, "ip", b""), ("reconfig", "a", "b", "c", -1), ("multi", []),
], ids=lambda request: f"{request[0]} {request[1]}")
def test_special_cases_match(zookeeper, door, request_):
    def outcome(port):
        with Wire(port) as wire:
            status, body = wire.call(*request_)
            return status, body[:1]

    assert outcome(door.port) == outcome(zookeeper.port)
