"""Thresholds so low that a few records cross every level."""


def tiny_thresholds(rng):
    return {"hudimerge.min_run_records": rng.choice([1, 2, 3, 10]),
            "hudimerge.pack_after_records": rng.choice([1, 2, 6]),
            "hudimerge.merge_after_runs": rng.choice([2, 2, 3]),
            "hudimerge.min_part_records": rng.choice([1, 1, 4]),
            "hudimerge.scan_window_keys": rng.choice([1, 3, 16]),
            "hudimerge.max_slice_keys": rng.choice([1, 4, 30]),
            "hudimerge.shortcut_after_rows": rng.choice([0, 0, 8])}


def set_for_good(sessions, settings):
    for db in sessions:
        db.run("; ".join(f"SET {name} = '{value}'" for name, value in settings.items()))
