"""Signing checkpoints with Ed25519, and checking their signatures."""

import base64
from collections.abc import Iterable

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from stewardry.errors import InvalidInput
from stewardry.keyring import read_keys
from stewardry.records.audit import AuditCheckpoint


class SigningKeys:
    """Those of `STEWARDRY_AUDIT_KEYS`. The first signs. With none, checkpoints are left unsigned."""

    def __init__(self, keys: str | None) -> None:
        seeds = read_keys(keys, "STEWARDRY_AUDIT_KEYS") if keys else []
        self._private = [Ed25519PrivateKey.from_private_bytes(seed) for seed in seeds]
        self.public = [_encode(key.public_key().public_bytes_raw()) for key in self._private]
        self.current = next(iter(self.public), None)
        """The public half of the key that signs."""

    def sign(self, checkpoint: AuditCheckpoint) -> AuditCheckpoint:
        if not self._private:
            return checkpoint
        signature = _encode(self._private[0].sign(checkpoint.message))
        return checkpoint.model_copy(update={"key": self.current, "signature": signature})


def read_public(keys: Iterable[str]) -> set[str]:
    """Return public keys as checkpoints spell them. Raises `InvalidInput`."""
    try:
        return {_encode(key) for given in keys for key in read_keys(given, "A public key")}
    except InvalidInput:
        raise InvalidInput("A public key should be 32 bytes in base64, as `stewardry audit keys` prints it.") from None


def is_forged(checkpoint: AuditCheckpoint) -> bool:
    """Whether a checkpoint names a key that did not sign it."""
    if checkpoint.key is None and checkpoint.signature is None:
        return False
    try:
        key = Ed25519PublicKey.from_public_bytes(base64.b64decode(checkpoint.key or "", validate=True))
        key.verify(base64.b64decode(checkpoint.signature or "", validate=True), checkpoint.message)
    except (InvalidSignature, ValueError):
        return True
    return False


def _encode(data: bytes) -> str:
    return base64.b64encode(data).decode()
