"""The faults. The seed decides which come, in what order, against whom and for how long."""

import os
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

from harness import wait_until

from .deployment import PATIENCE
from .workloads import SESSION_TIMEOUT

BACKENDS = "client backend"
WORKERS = ["launcher", "worker", "listener", "writer"]


@contextmanager
def signaller(pid):
    """Gives a function that signals this very process, and does nothing once it has gone."""
    def send(number):
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(handle, number)

    try:
        handle = os.pidfd_open(pid)
    except ProcessLookupError:
        yield lambda number: None
        return
    try:
        yield send
    finally:
        os.close(handle)


@contextmanager
def frozen(pid):
    with signaller(pid) as send:
        send(signal.SIGSTOP)
        try:
            yield
        finally:
            send(signal.SIGCONT)


class Nemesis:
    def __init__(self, deployment, seed):
        self.site = deployment
        self.random = random.Random(seed)
        self.counts = Counter()
        self._decks = {}

    def strike(self):
        """Injects the next fault and waits for the recovery."""
        fault = self.deal("faults", self.DECK)
        self._name = fault.__name__.replace("_", " ")
        with self.site.recorder.op("fault") as op, ExitStack() as meanwhile:
            # A client that sleeps through a fault wakes up with the most outdated beliefs.
            if self.random.random() < 0.25:
                meanwhile.enter_context(frozen(self.pick(self.site.clients).pid))
            fault(self)
            op.name = self._name
        self.counts[self._name] += 1
        self.site.await_recovery()
        self.pause(0.1)

    def deal(self, name, cards):
        """Each of the cards comes up once before any comes up again."""
        if not self._decks.get(name):
            self._decks[name] = self.random.sample(cards, len(cards))
        return self._decks[name].pop()

    def worker(self):
        """The type of the background process whose turn it is to suffer the present fault."""
        worker = self.deal(self._name, WORKERS)
        self._name = self._name.replace("worker", worker)
        return f"pg_coord {worker}"

    def pick(self, choices):
        """Draws one number however many choices there are, so that later draws stay the same."""
        return list(choices)[int(self.random.random() * len(choices))]

    def pause(self, longest):
        time.sleep(self.random.uniform(longest / 4, longest))

    def victim(self, backend_type):
        return self.pick(wait_until(lambda: self.site.processes(self.site.primary, backend_type),
                                    backend_type, PATIENCE))

    def send(self, backend_type, number):
        with signaller(self.victim(backend_type)) as send:
            send(number)

    def freeze(self, pid):
        with frozen(pid):
            self.pause(1.5 * SESSION_TIMEOUT)

    def kill(self, backend_type):
        """PostgreSQL answers a SIGKILL by ending all its processes and recovering."""
        primary = self.site.primary
        primary.excuse("terminated by signal 9|terminating any other active")
        [checkpointer] = self.site.processes(primary, "checkpointer")
        pid = self.victim(backend_type)
        start = primary.log_file.stat().st_size
        with signaller(pid) as send:
            send(signal.SIGKILL)
        wait_until(lambda: not os.path.exists(f"/proc/{pid}"), "its end", PATIENCE)

        # It may have left by itself just before. The postmaster logs before it accepts again.
        primary.wait_until_ready()
        if "terminated by signal 9" in primary.log(start):
            wait_until(lambda: not os.path.exists(f"/proc/{checkpointer}"), "the reset", PATIENCE)

    def cancel_queries(self):
        for _ in range(5):
            self.send(BACKENDS, signal.SIGINT)

    def terminate_backends(self):
        for _ in range(3):
            self.send(BACKENDS, signal.SIGTERM)

    def kill_backend(self):
        self.kill(BACKENDS)

    def freeze_backend(self):
        self.freeze(self.victim(BACKENDS))

    def terminate_worker(self):
        self.send(self.worker(), signal.SIGTERM)

    def kill_worker(self):
        self.kill(self.worker())

    def freeze_worker(self):
        self.freeze(self.victim(self.worker()))

    def crash_server(self):
        self.site.primary.crash()
        self.site.primary.start()

    def restart_server(self):
        self.site.primary.restart()

    def freeze_server(self):
        with self.site.primary.frozen():
            self.pause(1.5 * SESSION_TIMEOUT)

    def crash_standby(self):
        self.site.standby.crash()
        self.pause(0.5)
        self.site.standby.start()

    def cut_connections(self):
        for _ in range(4):
            self.pick(self.site.clients).send_line("cut")

    def freeze_client(self):
        self.freeze(self.pick(self.site.clients).pid)

    def kill_client(self):
        client = self.pick(self.site.clients)
        client.kill()
        self.site.start_client(self.site.clients.pop(client))

    def fail_over(self):
        """Holds replication up before the crash, so that the primary has WAL to lose."""
        site = self.site
        old, new = site.primary, site.standby
        with site.recorder.op("failover" if site.synchronous else "loss") as op:
            new.catch_up_with(old)
            with frozen(self.victim("walsender")):
                self.pause(0.4)
                old.crash()
            op.crashed = time.monotonic()
            new.promote()
        site.replace_primary()

    DECK = [cancel_queries, terminate_backends, kill_backend, freeze_backend,
            *[terminate_worker] * len(WORKERS), kill_worker, freeze_worker,
            crash_server, restart_server, freeze_server, crash_standby,
            cut_connections, cut_connections, freeze_client, kill_client, fail_over, fail_over]
