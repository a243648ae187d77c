"""Measures what a dense and a sparse tensor cost on an S3 server with added delay, and prints a Markdown table.

    scripts/with-s3.sh python benches/s3/costs.py

These are the sizes from which `docs/reference/scale.md` works out a terabyte and a petabyte. The sparse tensor is a
matrix of random `float32` at random places, with a quarter as many nonzeros as the cube has elements.
"""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from dataclasses import asdict

import harness
import numpy as np
import scipy.sparse
import tensorstore
from harness import MIB, Bucket, check, show

import blocktensor as bt

Data = np.ndarray | scipy.sparse.coo_array
Points = list[tuple[tuple[int, ...], np.float32]]
Rows = Iterator[tuple[str, float]]

COLUMNS = 1_000_000
MEAN_GAP = 1000
SAMPLES = 64


def matrix(nonzeros: int) -> scipy.sparse.coo_array:
    rng = np.random.default_rng(0)
    rows, columns = np.divmod(rng.geometric(1 / MEAN_GAP, nonzeros).cumsum(), COLUMNS)
    return scipy.sparse.coo_array((1 + rng.random(nonzeros, np.float32), (rows, columns)), (rows[-1] + 1, COLUMNS))


def spread(data: Data) -> Points:
    """Stored elements in different blocks, close enough together to touch every index page."""
    places = np.linspace(0, data.size - 1, SAMPLES).astype(int)
    if isinstance(data, np.ndarray):
        coords, values = np.unravel_index(places, data.shape), data.flat[places]
    else:
        coords, values = [axis[places] for axis in data.coords], data.data[places]
    return list(zip(map(tuple, np.transpose(coords).tolist()), values, strict=True))


def reopen(bucket: Bucket, prefix: str) -> bt.Tensor:
    return bt.open(bucket.url(prefix), storage_options=bucket.options)


def write(bucket: Bucket, prefix: str, data: Data) -> Rows:
    with bucket.measure() as cost:
        tensor = bt.from_array(bucket.url(prefix), data, storage_options=bucket.options)
    yield "million stored elements", data.size / 1e6
    yield "MiB stored", tensor.bytes_on_disk() / MIB
    yield "blocks", tensor.blocks
    yield "objects", len(tensorstore.KvStore.open(bucket.kvstore(prefix)).result().list().result(timeout=60))
    yield "requests to create and write", cost.requests


def read_points(bucket: Bucket, prefix: str, points: Points) -> Rows:
    with bucket.measure() as cost:
        tensor = reopen(bucket, prefix)
    yield "requests to open", cost.requests
    reads = []
    for point, value in points:
        before = asdict(tensor.stats())
        with bucket.measure() as cost:
            check(tensor[point], value, f"the point {point}")
        reads.append({name: count - before[name] for name, count in asdict(tensor.stats()).items()} | vars(cost))
    cold = [read for read in reads if read["pages_read"]]
    warm = [read for read in reads if read["blocks_read"] and not read["pages_read"]]
    yield "requests for a first point", cold[0]["requests"]
    yield "requests for a point, index cached", max(read["requests"] for read in warm)
    # The counters do not tell pages from blocks, so take a typical block from each read that fetched both.
    block = statistics.median(read["bytes_read"] for read in warm)
    yield "bytes in a block", block
    yield "index pages", sum(read["pages_read"] for read in cold)
    yield "index bytes for each block", sum(read["bytes_read"] - block for read in cold) / tensor.blocks


def read_all(bucket: Bucket, prefix: str, data: Data) -> Rows:
    tensor = reopen(bucket, prefix)
    with bucket.measure() as cost:
        found = tensor.to_coo() if tensor.sparse else [tensor.result()]
    for part, expected in zip(found, [data.coords, data.data] if tensor.sparse else [data], strict=True):
        check(part, expected, "the full read")
    yield "requests for a full read", cost.requests


def commit(bucket: Bucket, prefix: str, points: Points) -> Rows:
    tensor = reopen(bucket, prefix)
    costs = []
    for point, value in points:
        with bucket.measure() as cost:
            tensor[point] = value + 1
        costs.append(cost)
    with bucket.measure():
        found = reopen(bucket, prefix).vindex[tuple(np.transpose([point for point, _ in points]))]
    check(found, [value + 1 for _, value in points], "the committed points")
    yield "requests for a handle's first commit", costs[0].requests
    yield "requests for a one-element commit, median", statistics.median(cost.requests for cost in costs)
    yield "KiB stored by it, mean", tensor.stats().bytes_written / len(points) / 1024
    yield "such commits a second", len(costs) / sum(cost.seconds for cost in costs)


def measure(bucket: Bucket, data: Data) -> Rows:
    prefix = harness.new_prefix()
    points = spread(data)
    yield from write(bucket, prefix, data)
    yield from read_points(bucket, prefix, points)
    yield from read_all(bucket, prefix, data)
    yield from commit(bucket, prefix, points)


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    bucket = Bucket(options.delay)
    dense = dict(measure(bucket, harness.cube(options.side)))
    sparse = dict(measure(bucket, matrix(options.side**3 // 4)))
    rows = [[title, show(dense[title]), show(sparse[title])] for title in dense]
    print(harness.table([f"{options.delay:g} ms", "dense", "sparse"], rows))


if __name__ == "__main__":
    main()
