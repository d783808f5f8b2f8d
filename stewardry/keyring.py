"""Encrypting with AES-256-GCM, under a list of keys that can be rotated."""

import base64
import hashlib
import hmac
import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from stewardry.errors import InvalidInput

_NONCE_BYTES = 12


def read_keys(keys: str, variable: str) -> list[bytes]:
    """Decode the value of the environment variable `variable`. Raises `InvalidInput`."""
    try:
        secrets = [base64.b64decode(key.strip(), validate=True) for key in keys.split(",")]
    except ValueError:
        secrets = []
    if {len(secret) for secret in secrets} != {32}:
        raise InvalidInput(
            f"{variable} should be keys of 32 bytes in base64, with commas between. "
            "`openssl rand -base64 32` makes one."
        )
    return secrets


class Keyring:
    """Encrypts with its first key, and decrypts with any."""

    def __init__(self, keys: str, variable: str) -> None:
        """`keys` is the value of the environment variable `variable`. Raises `InvalidInput`."""
        secrets = read_keys(keys, variable)
        self._ciphers = {hashlib.sha256(secret).hexdigest()[:8]: AESGCM(secret) for secret in secrets}
        self._digest_key = hmac.digest(secrets[0], b"digest", "sha256")
        self.ids = list(self._ciphers)
        """An id for each key, which reveals nothing of it. The key that encrypts comes first."""

    def encrypt(self, plain: bytes, bound_to: bytes | None = None) -> bytes:
        """Encrypt under the first key. Decrypting needs the same `bound_to`."""
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._ciphers[self.ids[0]].encrypt(nonce, plain, bound_to)

    def decrypt(self, key_id: str, encrypted: bytes, bound_to: bytes | None = None) -> bytes:
        """Raises `KeyError` for an unknown key, and `InvalidTag` for bytes that were changed or bound otherwise."""
        return self._ciphers[key_id].decrypt(encrypted[:_NONCE_BYTES], encrypted[_NONCE_BYTES:], bound_to)

    def digest(self, data: bytes) -> str:
        """A hash against which nobody who lacks the first key can test a guess."""
        return hmac.new(self._digest_key, data, "sha256").hexdigest()[:16]
