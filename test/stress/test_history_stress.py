"""Consumers see each change once, through crashes and a failover.  See pipeline.py."""
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline import Pipeline
from stress import SETTINGS, crash, until_the_crash
from support.seeds import seeds, setting
from support.server import Server
from support.session import wait_until


def run_until_a_crash(rng, steps):
    """Run each server's steps, each in a session of its own, and then crash the servers."""
    sessions = {server: [server.session() for _ in steps[server]] for server in steps}
    work = [pair for server in steps for pair in zip(sessions[server], steps[server])]
    with ThreadPoolExecutor(len(work)) as pool:
        clients = [pool.submit(until_the_crash, *pair) for pair in work]
        try:
            time.sleep(rng.uniform(0.5, 1.5))
            for server in steps:
                crash(server, rng, sessions[server])
        except BaseException:
            for server in steps:
                server.stop("immediate")
            raise
    for client in clients:
        client.result()


@pytest.mark.parametrize("seed", seeds(1))
def test_consumers_miss_nothing(seed):
    rng = random.Random(seed)
    with Server() as primary, Server() as standby:
        primary.initdb().configure(**SETTINGS, wal_keep_size="512MB", hot_standby_feedback="on",
                                   max_standby_streaming_delay="100ms").start()
        pipeline = Pipeline(rng, primary.session())
        standby.standby_of(primary).start()
        for _ in range(setting("CRASHES", 3)):
            with primary.session() as db:
                pipeline.settle(db, pipeline.on_primary)
            run_until_a_crash(rng, {primary: pipeline.steps(),
                                    standby: [pipeline.reader(pipeline.on_standby)]})

        # The standby may lack the last commits, which only the primary's consumers can have seen.
        primary.stop("immediate")
        with standby.session() as db:
            db.run("SELECT pg_promote(wait => false)")
            wait_until(lambda: not db.value("SELECT pg_is_in_recovery()"), "it is promoted")
            pipeline.on_primary = pipeline.on_standby
            pipeline.settle(db, pipeline.on_primary)
        run_until_a_crash(rng, {standby: pipeline.steps()})
        pipeline.settle(standby.session(), pipeline.on_primary)
        assert pipeline.did_everything(), pipeline.done
