"""Say when a category may be named, and make the digest that stands for it until then.

A value that few loans show might be somebody's name or number, in the wrong field.
"""

from hashlib import blake2s

MIN_LOANS_TO_NAME = 10
DIGEST_BYTES = 4


def digest(name: str) -> int:
    """Hash a category's name. The result is stored, so this must never change.

    It is short on purpose: many long values share each digest, while two categories of one feature
    seldom do. It has no key, so whoever holds it can still test a guess.
    """
    hashed = blake2s(name.encode("utf-8", "surrogatepass"), digest_size=DIGEST_BYTES)
    return int.from_bytes(hashed.digest(), "big")
