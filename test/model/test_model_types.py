"""The model orders each type's values as the server does."""
import random

import pytest

import sql_types
from support.session import values


@pytest.mark.parametrize("sql_type", list(dict.fromkeys(sql_types.SORTABLE)),
                         ids=lambda sql_type: sql_type.declaration)
def test_order_of_values(db, sql_type):
    if sql_type not in sql_types.SORTABLE:
        pytest.skip("needs ICU: the other tests draw another type in its place")
    rng = random.Random(1)
    given = [sql_type.draw(rng, 30) for _ in range(60)]
    ranks = sorted({sql_type.rank(value) for value in given})
    rows = db.rows(f"""SELECT v, dense_rank() OVER (ORDER BY v::{sql_type.declaration})
                       FROM (VALUES {values([value] for value in given)}) given (v)""")
    assert dict(rows) == {value: ranks.index(sql_type.rank(value)) + 1 for value in given}
