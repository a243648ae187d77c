"""Runs a transaction again until it commits."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from typing import TypeVar

from blocktensor._errors import ConflictError
from blocktensor._native import Tensor, Transaction

ATTEMPTS = 1000
FIRST_PAUSE, LONGEST_PAUSE = 0.001, 0.25

Outcome = TypeVar("Outcome")

# The shared generator may have the same seed in every worker, and its sequence belongs to the user.
_random = random.SystemRandom()


def retry(tensor: Tensor, attempt: Callable[[Transaction], Outcome]) -> Outcome:
    def once() -> Outcome:
        with tensor.transaction() as txn:
            return attempt(txn)

    for failures in range(ATTEMPTS - 1):
        try:
            return once()
        except ConflictError:
            time.sleep(_random.uniform(0, min(FIRST_PAUSE * 2**failures, LONGEST_PAUSE)))
    return once()
