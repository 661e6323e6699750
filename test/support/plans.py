"""Settings that steer the planner to each kind of plan."""

_SCANS = ["seqscan", "indexscan", "indexonlyscan", "bitmapscan"]


def _only(*kept):
    return {f"enable_{scan}": "off" for scan in _SCANS if scan not in kept}


_PARALLEL = {
    "parallel_setup_cost": 0,
    "parallel_tuple_cost": 0,
    "min_parallel_table_scan_size": 0,
    "min_parallel_index_scan_size": 0,
    "max_parallel_workers_per_gather": 2,
}

SEQUENTIAL = _only("seqscan")
INDEX = {**_only("indexscan"), "enable_sort": "off"}
INDEX_ONLY = {**_only("indexscan", "indexonlyscan"), "enable_sort": "off"}
BITMAP = _only("bitmapscan")

SCANS = {
    "free": {},
    "sequential": SEQUENTIAL,
    "index": INDEX,
    "index_only": INDEX_ONLY,
    "bitmap": BITMAP,
    "small_work_mem": {"work_mem": "64kB"},
    "lossy_bitmap": {**BITMAP, "work_mem": "64kB"},
}

PARALLEL_SCANS = {
    "parallel_sequential": {**SEQUENTIAL, **_PARALLEL},
    "parallel_index": {**INDEX_ONLY, **_PARALLEL},
    "parallel_bitmap": {**BITMAP, **_PARALLEL},
}

JOINS = {
    "merge_join": {"enable_hashjoin": "off", "enable_nestloop": "off", "enable_sort": "off"},
    "hash_join": {"enable_mergejoin": "off", "enable_nestloop": "off"},
    "nested_loop": {"enable_mergejoin": "off", "enable_hashjoin": "off"},
}


def random_scan(rng):
    """Settings for one kind of scan.  Parallel ones start processes, so they are drawn less."""
    return rng.choice(list((PARALLEL_SCANS if rng.random() < 0.1 else SCANS).values()))
