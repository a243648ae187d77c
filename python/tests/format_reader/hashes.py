"""Node hashes, fingerprints and content hashes."""

import hashlib

import numpy as np
from xxhash import xxh3_128_intdigest as xxh3

from .primitives import Record, encode_text, little


def index_fingerprint(node: Record) -> bytes:
    return little(node.index[0].fingerprint if node.index else 0, 128)


def node_hash(path: str, node: Record) -> int:
    attributes = little(node.attributes_at.checksum, 64) if node.attributes_at else b""
    return xxh3(encode_text(path) + node.schema.encoded + index_fingerprint(node) + attributes)


def lengths(numbers: list[int]) -> bytes:
    return b"".join(little(number, 64) for number in numbers)


def preamble(schema: Record) -> bytes:
    return schema.dtype.encode() + bytes([0, len(schema.shape)]) + lengths(schema.shape)


def tensor_fingerprint(tensor: Record) -> int:
    schema = tensor.schema
    layout = b"\1" + lengths(schema.tile) if schema.kind == "dense" else b"\0"
    fill = schema.fill if any(schema.fill) else b""
    return xxh3(preamble(schema) + layout + fill + index_fingerprint(tensor))


def fingerprint(commit: Record, node: Record) -> str:
    """As it is printed, for a node of that commit."""
    if node.schema.kind == "group":
        number = node_hash(node.path, commit)
    elif node.schema.kind == "text":
        number = node_hash("", node)
    else:
        number = tensor_fingerprint(node)
    return f"{number:032x}"


def content_hash(schema: Record, nonzeros: dict[int, np.generic]) -> str:
    elements = b"".join(little(offset, 128) + value.tobytes() for offset, value in nonzeros.items())
    return hashlib.sha256(preamble(schema) + elements).hexdigest()
