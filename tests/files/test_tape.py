import random

import pytest

from peekproof.files import tape


@pytest.mark.parametrize("count", [0, 999, 1000, 3500])
@pytest.mark.parametrize("spread", [1, 50, 2**62])
def test_rows_are_sorted_across_runs_on_disk(monkeypatch, count, spread):
    for name, size in (("_RUN", 1000), ("_BLOCK", 30), ("_BYTES_IN_MEMORY", 100)):
        monkeypatch.setattr(tape, name, size)
    rng, sorter = random.Random(count), tape.Sorter(tuple[list[bytes]])
    lines = rng.sample(range(count), count)
    rows = [(rng.randrange(-spread, spread), line, rng.randbytes(3)) for line in lines]
    for start in range(0, count, 70):
        *keys, cells = zip(*rows[start : start + 70], strict=True)
        sorter.add(keys, list(cells))
    found = [row for p in sorter for row in zip(*p.keys.tolist(), *p.columns, strict=True)]
    sorter.close()
    assert found == sorted(rows)
