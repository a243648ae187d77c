"""The checksum, the primitives and the small structures."""

from collections.abc import Callable
from types import SimpleNamespace as Record
from typing import Any, Self

RAW, ZSTD, TRIMMED, MODELLED = range(4)

Tree = tuple[Record, int] | None


def crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0xC96C5795D7870F42 if crc & 1 else 0)
    return crc


CRC_TABLE = [crc_of_byte(byte) for byte in range(256)]


def crc64(data: bytes) -> int:
    crc = 2**64 - 1
    for byte in data:
        crc = crc >> 8 ^ CRC_TABLE[crc & 255 ^ byte]
    return crc ^ 2**64 - 1


def little(number: int, bits: int) -> bytes:
    return number.to_bytes(bits // 8, "little")


def encode_text(text: str) -> bytes:
    encoded = text.encode()
    length = len(encoded)
    prefix = bytearray()
    while length >= 128:
        prefix.append(length % 128 + 128)
        length >>= 7
    return bytes([*prefix, length]) + encoded


class Input:
    """Bytes to take values from. Used in `with`, it must be read to its end."""

    def __init__(self, data: bytes) -> None:
        self.rest = data

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        assert failure or not self.rest

    def take(self, count: int) -> bytes:
        taken = self.rest[:count]
        self.rest = self.rest[count:]
        assert len(taken) == count
        return taken

    def uint(self, bits: int) -> int:
        return int.from_bytes(self.take(bits // 8), "little")

    def num(self) -> int:
        byte = self.uint(8)
        return byte if byte < 128 else byte - 128 + (self.num() << 7)

    def signed(self) -> int:
        number = self.num()
        return -(number + 1) // 2 if number % 2 else number // 2

    def flag(self) -> bool:
        return [False, True][self.uint(8)]

    def option(self, read: Callable[[], Any]) -> Any:
        return read() if self.flag() else None

    def many(self, read: Callable[[], Any]) -> list[Any]:
        return [read() for _ in range(self.num())]

    def map(self, key: Callable[[], Any], value: Callable[[], Any]) -> dict[Any, Any]:
        return dict(self.many(lambda: (key(), value())))

    def blob(self) -> bytes:
        return self.take(self.num())

    def text(self) -> str:
        return self.blob().decode()

    def dims(self) -> list[str | None]:
        return self.many(lambda: self.option(self.text))

    def segment(self) -> str:
        return f"{self.uint(64):016x}-{self.uint(64):016x}.seg"

    def target(self, segment: str, offset: int) -> Record:
        pointer = Record(segment=segment, offset=offset, length=self.num(), codec=self.uint(8))
        assert pointer.codec in (RAW, ZSTD, TRIMMED, MODELLED)
        if pointer.codec in (ZSTD, TRIMMED):
            pointer.width = self.uint(8)
        pointer.decoded_length = pointer.length if pointer.codec == RAW else self.num()
        pointer.checksum = self.uint(64)
        return pointer

    def pointer(self) -> Record:
        return self.target(self.segment(), self.num())

    def entry(self) -> Record:
        entry = Record(first=self.num(), last=self.num(), pointer=self.pointer())
        entry.blocks, entry.bytes, entry.nonzeros, entry.fingerprint = (self.num() for _ in range(4))
        return entry

    def tree(self) -> Tree:
        return self.option(lambda: (self.entry(), self.uint(8)))


def sealed(data: bytes, magic: bytes) -> Input:
    """What lies between a magic and a final checksum."""
    assert data.startswith(magic)
    assert crc64(data[:-8]) == int.from_bytes(data[-8:], "little")
    return Input(data[len(magic) : -8])
