import numpy as np
import pytest

import blocktensor as bt


@pytest.fixture
def arrays():
    """A regression problem. Each row's `id` is its number."""
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(203, 3)).astype(np.float32), rng.integers(0, 2, (203, 2)).astype(np.float32)
    return {"x": x, "z": z, "y": x @ np.float32([1, -2, 0.5]) + z[:, 0], "id": np.arange(203)}


@pytest.fixture
def sources(arrays, tmp_path):
    """The arrays as tensors, of which `z` is sparse."""
    return {name: bt.from_array(tmp_path / name, array, sparse=name == "z") for name, array in arrays.items()}
