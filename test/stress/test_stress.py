"""A short run of stress.py.  HUDIMERGE_CRASHES makes it longer."""
import pytest

import stress
from support.seeds import seeds, setting


@pytest.mark.parametrize("seed", seeds(1))
def test_crashes_lose_nothing(seed):
    stress.run(setting("CRASHES", 12), seed)
