"""Modelled blocks, which are codec 3."""

import math
import struct

import numpy as np
import zstandard
from pcodec.wrapped import FileDecompressor

from .primitives import Input
from .schemas import TIME

METHODS = ["plain", "planes", "pco", "palette", "steps"]


def unsigned(width: int) -> np.dtype:
    return np.dtype(f"<u{width}")


def unzigzag(numbers: np.ndarray) -> np.ndarray:
    return numbers >> 1 ^ -(numbers & 1)


def decode_pco(data: bytes, width: int, count: int) -> np.ndarray:
    file, header_length = FileDecompressor.new(data)
    chunk, chunk_length = file.chunk_decompressor(data[header_length:], f"u{8 * width}")
    page = data[header_length + chunk_length :]
    numbers = np.empty(count, unsigned(width))
    progress, page_length = chunk.read_page_into(page, count, numbers)
    assert progress.finished
    assert page_length == len(page)
    return numbers


class Modelled(Input):
    """One block. It adds the name of each method that it meets to `methods`."""

    def __init__(self, data: bytes, methods: set[str]) -> None:
        super().__init__(data)
        self.methods = methods

    def dense(self) -> bytes:
        assert self.uint(8) == 0
        return self.values()

    def sparse(self, dtype: str) -> tuple[list[int], bytes]:
        """The gaps and the values."""
        assert self.uint(8) == 1
        assert self.text() == ("i64" if TIME.fullmatch(dtype) else dtype)
        return self.line(self.num()), self.values()

    def strings(self) -> tuple[list[int], bytes]:
        """The lengths and the text."""
        assert self.uint(8) == 2
        lengths = self.line(self.num())
        return lengths, self.packed(sum(lengths))

    def values(self) -> bytes:
        width = self.uint(8)
        sides = self.many(self.num)
        return self.stream(width, sides).tobytes()

    def line(self, count: int) -> list[int]:
        return self.stream(self.uint(8), [count]).tolist()

    def packed(self, length: int) -> bytes:
        stored = self.blob()
        if len(stored) == length:
            return stored
        data = stored * length if len(stored) == 1 else zstandard.decompress(stored, length)
        assert len(data) == length
        return data

    def stream(self, width: int, sides: list[int]) -> np.ndarray:
        method = METHODS[self.uint(8)]
        self.methods.add(method)
        if method == "plain":
            return np.frombuffer(self.packed(width * math.prod(sides)), unsigned(width))
        if method == "palette":
            return self.palette(width, sides)
        if method == "steps":
            return self.steps(width, sides)
        return self.residuals(method, width, sides)

    def residuals(self, method: str, width: int, sides: list[int]) -> np.ndarray:
        count = math.prod(sides)
        axes = self.uint(8)
        shift = self.uint(8)
        if method == "pco":
            numbers = decode_pco(self.blob(), width, count)
        else:
            planes = [np.frombuffer(self.packed(count), np.uint8) for _ in range(width)]
            numbers = np.stack(planes, axis=1).view(unsigned(width))
        if axes:
            numbers = unzigzag(numbers)
        numbers = numbers.reshape(sides[::-1])
        for side in range(len(sides)):
            if axes >> side & 1:
                numbers = numbers.cumsum(axis=-1 - side, dtype=numbers.dtype)
        return numbers.ravel() << shift

    def palette(self, width: int, sides: list[int]) -> np.ndarray:
        entries = self.stream(width, [self.num()])
        if len(entries) > 256:
            self.methods.add("large palette")
        return entries[self.stream(1 if len(entries) <= 256 else 2, sides)]

    def steps(self, width: int, sides: list[int]) -> np.ndarray:
        offset, scale = struct.unpack("<2d", self.take(16))
        counts = self.stream(4, sides).view("<i4")
        corrections = self.stream(width, [len(counts)])
        estimates = ((counts + offset) / scale).astype(f"<f{width}")
        return estimates.view(unsigned(width)) + unzigzag(corrections)
