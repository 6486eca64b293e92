import numpy as np
import pytest

from simindex.storage import spill


@pytest.mark.parametrize("spill_bytes", [16, 1 << 20])
@pytest.mark.parametrize(("dtype", "row_shape"), [("f2", (3,)), ("i8", ()), ("u1", ())])
def test_spill_array_returns_copies_of_its_rows(
    tmp_path, monkeypatch, spill_bytes, dtype, row_shape
):
    monkeypatch.setattr(spill, "SPILL_BYTES", spill_bytes)
    monkeypatch.setattr(spill, "BLOCK_BYTES", 20)
    rows = np.random.default_rng(0).integers(99, size=(40, *row_shape))
    with spill.SpillStore(tmp_path) as spill_store:
        array = spill_store.create_array(dtype, *row_shape)
        assert array[:].shape == (0, *row_shape)
        for chunk in np.split(rows, [0, 1, 30, 30]):
            array.append(chunk)
        array[:5][:] = 0
        for span in (slice(None), slice(7, 33), slice(40, 99)):
            np.testing.assert_array_equal(array[span], rows[span].astype(dtype), strict=True)
        assert max(block.nbytes for block in spill.iter_blocks(array)) <= 20
        np.testing.assert_array_equal(np.concatenate([*spill.iter_blocks(array)]), rows)
