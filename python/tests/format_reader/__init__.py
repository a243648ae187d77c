"""A second reader of formats 1 and 2, which follows the reference in the manual and uses none of the library.

It reads stores in a folder, drafts and streams, and asserts every checksum and summary that it passes.
"""

from .drafts import read_draft, read_prepared
from .hashes import content_hash, fingerprint
from .nodes import read_dense, read_nonzeros, read_run, read_strings
from .primitives import Input, crc64, sealed
from .store import Store, member_key
from .streams import read_stream, read_tbon

__all__ = [
    "Input",
    "Store",
    "content_hash",
    "crc64",
    "fingerprint",
    "member_key",
    "read_dense",
    "read_draft",
    "read_nonzeros",
    "read_prepared",
    "read_run",
    "read_stream",
    "read_strings",
    "read_tbon",
    "sealed",
]
