"""Encrypting what goes into Temporal's history, with AES-256-GCM."""

import base64
import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, DefaultFailureConverterWithEncodedAttributes, PayloadCodec

from stewardry.errors import InvalidInput, Unavailable

_ENCODING = b"binary/encrypted"
_KEY_ID = "encryption-key-id"
_NONCE_BYTES = 12


def encrypting(converter: DataConverter, keys: str) -> DataConverter:
    """Return the converter with encryption added.

    It also encrypts the messages of failures, since they may quote a model or a tool.
    """
    failures = DefaultFailureConverterWithEncodedAttributes
    return replace(converter, payload_codec=_Codec(keys), failure_converter_class=failures)


def key_ids(keys: str | None) -> list[str]:
    """Return an id for each key, which reveals nothing of the key. The key that encrypts comes first."""
    return [key_id.decode() for key_id in _Codec(keys).keys] if keys else []


class _Codec(PayloadCodec):
    """Encrypts with the first key, and decrypts with any. A payload that is not encrypted is read as it is."""

    def __init__(self, keys: str) -> None:
        try:
            secrets = [base64.b64decode(key.strip(), validate=True) for key in keys.split(",")]
        except ValueError:
            secrets = []
        if {len(secret) for secret in secrets} != {32}:
            raise InvalidInput(
                "STEWARDRY_PAYLOAD_KEYS should be keys of 32 bytes in base64, with commas between. "
                "`openssl rand -base64 32` makes one."
            )
        self.keys = {hashlib.sha256(secret).hexdigest()[:8].encode(): AESGCM(secret) for secret in secrets}

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._encrypt(payload) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            self._decrypt(payload) if payload.metadata.get("encoding") == _ENCODING else payload for payload in payloads
        ]

    def _encrypt(self, payload: Payload) -> Payload:
        (key_id, key), nonce = next(iter(self.keys.items())), os.urandom(_NONCE_BYTES)
        data = nonce + key.encrypt(nonce, payload.SerializeToString(), None)
        return Payload(metadata={"encoding": _ENCODING, _KEY_ID: key_id}, data=data)

    def _decrypt(self, payload: Payload) -> Payload:
        if (key := self.keys.get(key_id := payload.metadata.get(_KEY_ID, b""))) is None:
            raise Unavailable(
                f"STEWARDRY_PAYLOAD_KEYS lacks the key {key_id.decode(errors='replace')}, which this history needs."
            )
        return Payload.FromString(key.decrypt(payload.data[:_NONCE_BYTES], payload.data[_NONCE_BYTES:], None))
