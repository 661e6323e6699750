"""What the server uses while a stream is sent: CPU time, WAL, disk and memory."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from server import Session, peak, private_megabytes, sampling

DISK_INTERVAL = 0.25
DISK_BYTES = """
    SELECT sum(pg_total_relation_size(oid)) FROM pg_class
    WHERE oid = 'trips'::regclass
       OR relnamespace = to_regnamespace('hudimerge') AND relkind NOT IN ('i', 'I')"""
WORKERS = """SELECT pid FROM pg_stat_activity
             WHERE backend_type LIKE 'hudimerge%' AND datname = current_database()"""

# Places in what status_of() returns.
PARENT = 1
OWN_TICKS = slice(11, 13)
ENDED_CHILDRENS_TICKS = slice(13, 15)


def status_of(pid: int) -> list[str]:
    """The fields of /proc/PID/stat that follow the name, or none if the process has ended."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return []


def cpu_seconds(observers: Sequence[Session]) -> float:
    """Of all the server's processes, ended ones too, but for the observers' backends."""
    postmaster = status_of(observers[0].pid)[PARENT]
    left_out = {session.pid for session in observers}
    while True:
        ended = status_of(int(postmaster))[ENDED_CHILDRENS_TICKS]
        ticks = [tick for pid in map(int, filter(str.isdigit, os.listdir("/proc")))
                 if pid not in left_out and (status := status_of(pid))
                 and status[PARENT] == postmaster for tick in status[OWN_TICKS]]
        # A process that ended meanwhile may have been missed.
        if ended == status_of(int(postmaster))[ENDED_CHILDRENS_TICKS]:
            return sum(map(int, ended + ticks)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def watching(observer: Session, writers: Sequence[Session]) -> Iterator[dict[str, float]]:
    """Yields a dictionary that has the measures once the block has ended."""
    measures: dict[str, float] = {}
    workers: list[int] = []

    def largest(pids: list[int]) -> float:
        return max(map(private_megabytes, pids), default=0)

    with Session(observer.database) as sampler:
        def find_workers_and_measure_disk() -> float:
            nonlocal workers
            workers = [pid for pid, in sampler.rows(WORKERS)]
            return float(sampler.value(DISK_BYTES))

        cpu, wal = cpu_seconds([observer, sampler]), observer.wal_position()
        with (sampling(find_workers_and_measure_disk, DISK_INTERVAL) as disk,
              sampling(lambda: largest([writer.pid for writer in writers])) as writing,
              sampling(lambda: largest(workers)) as compacting):
            yield measures
        measures.update(cpu=cpu_seconds([observer, sampler]) - cpu,
                        wal=observer.wal_position() - wal, disk=disk[-1][1], peak_disk=peak(disk),
                        megabytes=peak(writing), compaction_megabytes=peak(compacting))
