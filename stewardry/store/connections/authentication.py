"""`channel_binding=require` and `require_auth`, neither of which asyncpg has.

Channel binding is SCRAM-SHA-256-PLUS (RFC 5802 and 5929): each side's proof that it knows the password also covers the
certificate that it saw. So nobody can sit in between, even if no authority vouches for that certificate.
"""

import asyncio
import hashlib
import hmac
import secrets
import stringprep
import struct
import unicodedata
from base64 import b64decode, b64encode
from collections.abc import Collection
from typing import Any

from asyncpg.protocol import Protocol
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

_OK, _SASL, _SASL_CONTINUE, _SASL_FINAL = 0, 10, 11, 12
_METHODS = {3: "password", 5: "md5", 7: "gss", 9: "sspi", _SASL: "scram-sha-256"}
_MECHANISM = b"SCRAM-SHA-256-PLUS"
_BINDING = b"p=tls-server-end-point,,"
_PROHIBITED = ("a1", "c21_c22", "c3", "c4", "c5", "c6", "c7", "c8", "c9")


class GuardedProtocol(Protocol):
    """Sees the server's requests for authentication before asyncpg does, and answers those of a bound exchange."""

    def guard(
        self, connected: asyncio.Future[Any], password: str, methods: Collection[str] | None, *, binding: bool
    ) -> "GuardedProtocol":
        self._connected, self._password, self._methods, self._binding = connected, password, methods, binding
        self._unread, self._method, self._through = b"", "none", False
        self._scram: _Scram | None = None
        self._proven = False
        return self

    def connection_made(self, transport: Any) -> None:
        self._wire = transport
        super().connection_made(transport)

    def data_received(self, data: Any) -> None:
        if self._through:
            return super().data_received(data)
        self._unread += data
        while not (self._through or self._connected.done()) and len(self._unread) >= 5:
            end = 1 + max(4, int.from_bytes(self._unread[1:5]))
            if len(self._unread) < end:
                break
            message, self._unread = self._unread[:end], self._unread[end:]
            try:
                if self._lets_through(message):
                    super().data_received(message + self._unread if self._through else message)
            except (ValueError, KeyError, OverflowError, UnsupportedAlgorithm) as error:
                self._connected.set_exception(ConnectionError(str(error)))
        return None

    def _lets_through(self, message: bytes) -> bool:
        """Whether a message is for asyncpg. Raises `ValueError` before anything is sent that the URL forbids."""
        if message.startswith(b"E"):
            return True
        if not message.startswith(b"R"):
            raise ValueError("The server went on before authentication was over.")
        request, body = int.from_bytes(message[5:9]), message[9:]
        self._method = _METHODS.get(request, self._method)
        if self._methods is not None and self._method not in self._methods:
            raise ValueError(f"The server's method of authentication is {self._method}, which require_auth rules out.")
        if request == _OK:
            if (self._binding or self._method == "scram-sha-256") and not self._proven:
                raise ValueError(
                    "The server let us in with no proof that it knows the password, which the URL demands."
                )
            self._through = True
            return True
        if self._binding:
            self._answer(request, body)
        self._proven = request == _SASL_FINAL  # A signature that is wrong fails the connection, here or in asyncpg.
        return not self._binding

    def _answer(self, request: int, body: bytes) -> None:
        if not (tls := self._wire.get_extra_info("ssl_object")):
            raise ValueError("channel_binding=require needs TLS, and this connection has none.")
        if request == _SASL and _MECHANISM in body.split(b"\0"):
            self._scram = _Scram(self._password, tls.getpeercert(binary_form=True))
            first = _BINDING + self._scram.first
            self._send(_MECHANISM + b"\0" + struct.pack("!i", len(first)) + first)
        elif request == _SASL_CONTINUE and self._scram:
            self._send(self._scram.final(body))
        elif request == _SASL_FINAL and self._scram:
            self._scram.verify(body)
        else:
            raise ValueError("channel_binding=require is set, and the server does not offer SCRAM-SHA-256-PLUS.")

    def _send(self, body: bytes) -> None:
        self._wire.write(b"p" + struct.pack("!i", len(body) + 4) + body)


class _Scram:
    """The client's side of one exchange."""

    def __init__(self, password: str, certificate: bytes) -> None:
        self._password, self._nonce = _normalized(password).encode(), b64encode(secrets.token_bytes(18))
        self.first = b"n=,r=" + self._nonce
        self._expected = b""
        if (algorithm := x509.load_der_x509_certificate(certificate).signature_hash_algorithm) is None:
            raise ValueError("The server's certificate is signed in a way that allows no channel binding.")
        name = "sha256" if algorithm.name in ("md5", "sha1") else algorithm.name
        self._channel = b64encode(_BINDING + hashlib.new(name, certificate).digest())

    def final(self, challenge: bytes) -> bytes:
        fields = {part[:1]: part[2:] for part in challenge.split(b",")}
        if not fields[b"r"].startswith(self._nonce):
            raise ValueError("The server's SCRAM challenge is for another exchange.")
        salted = hashlib.pbkdf2_hmac("sha256", self._password, b64decode(fields[b"s"]), int(fields[b"i"]))
        bare = b"c=" + self._channel + b",r=" + fields[b"r"]
        said = b",".join([self.first, challenge, bare])
        key = hmac.digest(salted, b"Client Key", "sha256")
        signature = hmac.digest(hashlib.sha256(key).digest(), said, "sha256")
        self._expected = b"v=" + b64encode(hmac.digest(hmac.digest(salted, b"Server Key", "sha256"), said, "sha256"))
        return bare + b",p=" + b64encode(bytes(a ^ b for a, b in zip(key, signature, strict=True)))

    def verify(self, answer: bytes) -> None:
        if not (self._expected and hmac.compare_digest(answer.split(b",")[0], self._expected)):
            raise ValueError("The server's SCRAM signature is wrong, so it does not know the password.")


def _normalized(password: str) -> str:
    """Apply SASLprep (RFC 4013). As in Postgres, a password that it would refuse is used as it is."""
    spaced = (" " if stringprep.in_table_c12(each) else each for each in password)
    text = unicodedata.normalize("NFKC", "".join(each for each in spaced if not stringprep.in_table_b1(each)))
    if not text or any(getattr(stringprep, f"in_table_{table}")(each) for table in _PROHIBITED for each in text):
        return password
    rightward = [stringprep.in_table_d1(each) for each in text]
    mixed = any(rightward) and (any(map(stringprep.in_table_d2, text)) or not (rightward[0] and rightward[-1]))
    return password if mixed else text
