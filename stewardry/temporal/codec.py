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
_NONCE = 12


def encrypting(converter: DataConverter, keys: str) -> DataConverter:
    """Failures' messages are encrypted too, since they may quote a model or a tool."""
    failures = DefaultFailureConverterWithEncodedAttributes
    return replace(converter, payload_codec=_Codec(keys), failure_converter_class=failures)


def key_ids(keys: str | None) -> list[str]:
    """Names that give nothing of the keys away. The one that encrypts is first."""
    return [name.decode() for name in _Codec(keys).keys] if keys else []


class _Codec(PayloadCodec):
    """The first key encrypts, and any decrypts. A payload that is not encrypted is read as it is."""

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
        return [self._sealed(payload) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._opened(each) if each.metadata.get("encoding") == _ENCODING else each for each in payloads]

    def _sealed(self, payload: Payload) -> Payload:
        (name, key), nonce = next(iter(self.keys.items())), os.urandom(_NONCE)
        data = nonce + key.encrypt(nonce, payload.SerializeToString(), None)
        return Payload(metadata={"encoding": _ENCODING, _KEY_ID: name}, data=data)

    def _opened(self, payload: Payload) -> Payload:
        if (key := self.keys.get(name := payload.metadata.get(_KEY_ID, b""))) is None:
            raise Unavailable(
                f"STEWARDRY_PAYLOAD_KEYS lacks the key {name.decode(errors='replace')}, which this history needs."
            )
        return Payload.FromString(key.decrypt(payload.data[:_NONCE], payload.data[_NONCE:], None))
