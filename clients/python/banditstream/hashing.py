"""The hash that picks a ticket."""

from collections.abc import Callable
from zlib import crc32


def salted_hash(campaign: str, salt: str) -> Callable[[str], int]:
    """A function from text to 32 well-mixed bits."""
    seed = crc32(f"{campaign}\0{salt}\0".encode())

    def hashed(text: str) -> int:
        # A CRC is linear: unmixed, two salts would differ by a constant for ids of one length.
        # The multipliers are those of Chris Wellons's lowbias32.
        x = (crc32(text.encode(), seed) + seed) & 0xFFFFFFFF
        x = (x ^ x >> 16) * 0x7FEB352D & 0xFFFFFFFF
        x = (x ^ x >> 15) * 0x846CA68B & 0xFFFFFFFF
        return x ^ x >> 16

    return hashed
