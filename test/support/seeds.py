"""Seeds and lengths of the random tests.

HUDIMERGE_SEED=n        run that seed alone
HUDIMERGE_SEEDS=n       run n seeds of each test
HUDIMERGE_FIRST_SEED=n  start at n, not at 1
HUDIMERGE_STEPS=n       make each history n steps long
"""
import os


def setting(name, default):
    return int(os.environ.get(f"HUDIMERGE_{name}") or default)


def seeds(default_count):
    if os.environ.get("HUDIMERGE_SEED"):
        return [setting("SEED", 0)]
    first = setting("FIRST_SEED", 1)
    return list(range(first, first + setting("SEEDS", default_count)))


def steps(default):
    return setting("STEPS", default)


def weighted(rng, weights):
    """One key of a {choice: weight} mapping."""
    return rng.choices(list(weights), list(weights.values()))[0]
