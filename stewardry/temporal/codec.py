"""Encrypting what goes into Temporal's history, with AES-256-GCM."""

from collections.abc import Sequence
from dataclasses import replace

from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, DefaultFailureConverterWithEncodedAttributes, PayloadCodec

from stewardry.errors import Unavailable
from stewardry.keyring import Keyring

_ENCODING = b"binary/encrypted"
_KEY_ID = "encryption-key-id"


def encrypting(converter: DataConverter, keys: str) -> DataConverter:
    """Return the converter with encryption added.

    It also encrypts the messages of failures, since they may quote a model or a tool.
    """
    failures = DefaultFailureConverterWithEncodedAttributes
    return replace(converter, payload_codec=_Codec(keys), failure_converter_class=failures)


def key_ids(keys: str | None) -> list[str]:
    """Return an id for each key, which reveals nothing of the key. The key that encrypts comes first."""
    return _Codec(keys).keyring.ids if keys else []


class _Codec(PayloadCodec):
    """Encrypts with the first key, and decrypts with any. A payload that is not encrypted is read as it is."""

    def __init__(self, keys: str) -> None:
        self.keyring = Keyring(keys, "STEWARDRY_PAYLOAD_KEYS")

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._encrypt(payload) for payload in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [
            self._decrypt(payload) if payload.metadata.get("encoding") == _ENCODING else payload for payload in payloads
        ]

    def _encrypt(self, payload: Payload) -> Payload:
        metadata = {"encoding": _ENCODING, _KEY_ID: self.keyring.ids[0].encode()}
        return Payload(metadata=metadata, data=self.keyring.encrypt(payload.SerializeToString()))

    def _decrypt(self, payload: Payload) -> Payload:
        if (key_id := payload.metadata.get(_KEY_ID, b"").decode(errors="replace")) not in self.keyring.ids:
            raise Unavailable(f"STEWARDRY_PAYLOAD_KEYS lacks the key {key_id}, which this history needs.")
        return Payload.FromString(self.keyring.decrypt(key_id, payload.data))
