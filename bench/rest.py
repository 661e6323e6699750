"""Waiting for the worker to bring 'trips' to rest."""

import math
import time

from server import InvalidRun, Session

POLL_INTERVAL = 0.1
# Counting the pending records is a pass over the delta.
COUNT_INTERVAL = 2
# The end of one step can make another due a moment later, once no snapshot sees its runs.
QUIET = 1.5
LONGEST_IDLE = 5 * 60
LONGEST_WORK = 2 * 60 * 60
COMPACTION_DUE = "SELECT hudimerge.compaction_due('trips')"


def seconds_until_rest(session: Session, rows: int) -> float:
    """Waits until nothing is due and at most a tenth of that many rows are pending.

    More can be pending with nothing due, until the records are old enough.  Such idle time does
    not count: only the intervals at either end of which work was due do.
    """
    working = idle = 0.0
    counted = -math.inf
    quiet_since = time.perf_counter()
    was_due = False
    previous = time.perf_counter()
    while working < LONGEST_WORK and idle < LONGEST_IDLE:
        due = session.value(COMPACTION_DUE)
        now = time.perf_counter()
        if due or was_due:
            working += now - previous
            quiet_since = now
        else:
            idle += now - previous
        if now - quiet_since >= QUIET and now - counted >= COUNT_INTERVAL:
            if session.pending_records() <= rows / 10 and not session.value(COMPACTION_DUE):
                return working
            counted = now
        was_due, previous = due, now
        time.sleep(POLL_INTERVAL)
    raise InvalidRun(f"not at rest after {working:.0f} s of work and {idle:.0f} s of none, "
                     f"with {session.pending_records()} records pending")
