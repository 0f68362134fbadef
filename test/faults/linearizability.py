"""Whether the history of one register is linearizable.

Every write has a value of its own and every version is one write, so the order of the writes is
known and no search is needed. Each operation bounds the moments at which some versions came to
be. The history is linearizable exactly if rising moments can be found within those bounds.

A `read` has a version and a value. A `write` has a value, an expected version that is -1 or one
that its client has read, and if it succeeded a version. Version 0 is there from the start.
"""

import math
from collections import defaultdict

from .history import OK, REFUSED, UNKNOWN, grouped

ANY_VERSION = -1
INITIAL_VALUE = "initial"


def check_register(ops):
    """Yields what is wrong."""
    writes = {op.value: op for op in ops if op.kind == "write"}
    values = {0: INITIAL_VALUE}
    earliest = defaultdict(lambda: -math.inf)
    latest = defaultdict(lambda: math.inf)

    for op in ops:
        if op.outcome == OK:
            if values.setdefault(op.version, op.value) != op.value:
                yield f"version {op.version} is both {values[op.version]} and {op}"
            latest[op.version] = min(latest[op.version], op.end)
            earliest[op.version + 1] = max(earliest[op.version + 1], op.start)
        elif op.outcome == REFUSED and op.error == "ZK003":
            latest[op.expected + 1] = min(latest[op.expected + 1], op.end)

    for version, value in values.items():
        if version == 0:
            continue
        write = writes.pop(value, None)
        if write is None or write.outcome == REFUSED:
            yield f"version {version} is {value}, which was refused, never sent or applied twice"
        elif write.expected not in (ANY_VERSION, version - 1):
            yield f"version {version} came from {write}"
        else:
            earliest[version] = max(earliest[version], write.start)

    last = max(latest, default=0)
    for version in range(last, 0, -1):
        latest[version] = min(latest[version], latest[version + 1])

    # A version that nobody saw must be a write that got no answer. One that expected the version
    # before fits nowhere else, so it is tried first.
    unanswered = grouped(sorted((op for op in writes.values() if op.outcome == UNKNOWN),
                                key=lambda op: op.start), lambda op: op.expected)
    for version in range(1, last + 1):
        if earliest[version] > latest[version]:
            yield (f"version {version} existed at {latest[version]:.6f}, but an older one was "
                   f"current, or its write was unsent, at {earliest[version]:.6f}")
        if version not in values:
            for candidates in (unanswered.get(version - 1), unanswered.get(ANY_VERSION)):
                if candidates and candidates[0].start <= latest[version]:
                    candidates.pop(0)
                    break
            else:
                yield f"no write explains version {version}"
