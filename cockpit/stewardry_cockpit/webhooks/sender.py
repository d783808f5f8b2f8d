"""What a sender's module provides, and the checks that several of them share."""

import hashlib
import hmac
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from stewardry.config.triggers import WebhookSource
from stewardry.errors import InvalidInput
from stewardry.records.values import JsonObject, Record, clean
from stewardry_cockpit.dependencies import parsed

_TOLERANCE = 300
_LONGEST_ID = 200


class BadSignature(Exception):
    """The request is not signed with this secret, or not recently."""


@dataclass(frozen=True)
class Webhook:
    """A request as it came."""

    content: bytes
    headers: Mapping[str, str]
    """By their names in lower case."""

    def header(self, *names: str) -> str:
        """The first of these headers that is there, or an empty string."""
        return next(filter(None, map(self.headers.get, names)), "")


@dataclass(frozen=True)
class Received:
    """The event in a verified request."""

    id: str
    event: JsonObject | None
    """None if the request is only to be acknowledged."""
    fingerprint: str | None = None
    """Where `id` is not signed: a digest of what is. A replay can change the id, but not this."""


class Challenge(Record):
    """The answer to a sender that tests an address before it uses it."""

    challenge: str


@dataclass(frozen=True)
class Sender:
    name: str
    signature_headers: tuple[str, ...]
    """A request that has one of these claims to be from this sender."""
    secret: Callable[[str, Mapping[str, str]], str]
    """Reads the secret in an environment variable. Raises `InvalidInput` if it is missing or has the wrong form."""
    verify: Callable[[Webhook, str], None]
    """Raises `BadSignature` unless the request is signed with a secret."""
    read: Callable[[Webhook, WebhookSource], Received | Challenge]
    """Raises `InvalidInput` for a request that holds no event."""


def secret_in(variable: str, environ: Mapping[str, str]) -> str:
    if not (secret := environ.get(variable, "").strip()):
        raise InvalidInput(f"{variable} is not set; give it the sender's signing secret.")
    return secret


def mac(secret: str, *parts: str | bytes) -> bytes:
    """The HMAC-SHA256 of these parts, joined, with the secret's own characters as the key."""
    signed = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return hmac.digest(secret.encode(), signed, "sha256")


def ensure_among(expected: str, signatures: Iterable[str]) -> None:
    if not any(hmac.compare_digest(expected.encode(), signature.encode()) for signature in signatures):
        raise BadSignature("No matching signature found")


def ensure_recent(timestamp: str, to_seconds: Callable[[str], float] = int) -> None:
    try:
        age = time.time() - to_seconds(timestamp)
    except (ValueError, OverflowError):
        raise BadSignature("Its timestamp cannot be read") from None
    if abs(age) > _TOLERANCE:
        raise BadSignature(f"Its timestamp is too {'old' if age > 0 else 'new'} by this server's clock")


def json_object(content: bytes) -> JsonObject:
    try:
        body: JsonObject = clean(parsed(content))
    except ValueError as error:
        raise InvalidInput(f"The event {error}.") from None
    return body


def signed_id(body: JsonObject, field: str) -> str:
    if not isinstance(event_id := body.get(field), str) or not event_id:
        raise InvalidInput(f"The event has no {field}, by which a duplicate would be known.")
    return event_id


def with_unsigned_id(event_id: str, event: JsonObject, *, signed: bytes) -> Received:
    """An event whose id comes from a header that the signature leaves out, so that `signed` must be new as well."""
    fingerprint = hashlib.sha256(signed).hexdigest()
    return Received(event_id[:_LONGEST_ID] or fingerprint, event, fingerprint)
