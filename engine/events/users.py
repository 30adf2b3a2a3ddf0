"""User ids leave ingest only as keyed hashes."""

import numpy as np
import pyarrow as pa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from engine.events.check import filled
from state.columns import Ints
from state.hashing import hash_texts

NO_USER = 0


def hash_users(users: pa.Array, secret: bytes) -> Ints:
    """AES on one block is a keyed pseudorandom function, and does a whole column in one call."""
    given = filled(users)
    if not given.any():
        return np.full(len(users), NO_USER)
    blocks = np.zeros((len(users), 2), "<u8")
    blocks[:, 0] = hash_texts(users)
    encrypted = Cipher(algorithms.AES(secret), modes.ECB()).encryptor().update(blocks.tobytes())
    return np.where(given, np.frombuffer(encrypted, "<i8")[::2], NO_USER)


def user_text(user: int) -> str | None:
    return None if user == NO_USER else f"{user % 2**64:016x}"
