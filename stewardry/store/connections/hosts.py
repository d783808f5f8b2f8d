"""Opening one connection, to whichever of a URL's hosts takes writes.

`asyncpg.connect` has one timeout for all hosts, so a silent one hides those after it, and it offers no way into
authentication. So this joins the steps that it is made of, which is why asyncpg is pinned to a minor version.
"""

import asyncio
import random
import socket
import ssl
import time
from typing import Any

import asyncpg
from asyncpg import connect_utils
from asyncpg.connect_utils import SessionAttribute, SSLMode, SSLNegotiation
from pydantic_core import from_json, to_json

from stewardry.errors import InvalidInput, cause
from stewardry.store.connections.url import MALFORMED, DatabaseUrl

STATEMENT_SECONDS = 60.0
_HEAD_START_SECONDS = 1.0
"""How long a host may keep silent before the next is tried beside it."""
_LEFT_TO_THE_URL = (
    *("host", "port", "user", "password", "passfile", "database", "ssl", "direct_tls", "server_settings"),
    *("target_session_attrs", "krbsrvname", "gsslib", "service", "servicefile"),
)
_steps: Any = connect_utils
Address = str | tuple[str, int]


class Connection(asyncpg.Connection):
    opened_at: float
    """On the monotonic clock."""


class NoConnection(ConnectionError):
    def __init__(self, failures: dict[Address, Exception]) -> None:
        super().__init__("; ".join(f"{_name(address)}: {cause(error)}" for address, error in failures.items()))
        self.turned_away = any(isinstance(error, asyncpg.PostgresError) for error in failures.values())
        """Whether a server has answered, as one does that has too many connections."""


class Hosts:
    def __init__(self, url: DatabaseUrl) -> None:
        self._url = url
        self._last_good: Address | None = None

    async def connect(self) -> Connection:
        """Raises `NoConnection`, with what each host said, or `InvalidInput`."""
        addresses, parameters, config = self._read_settings()
        if self._url.shuffle_hosts:
            random.shuffle(addresses)
        else:
            addresses.sort(key=lambda address: address != self._last_good)
        attempts: dict[asyncio.Task[Connection], Address] = {}
        failures: dict[Address, Exception] = {}
        try:
            while addresses or attempts:
                if addresses:
                    attempts[asyncio.create_task(self._attempt(addresses[0], parameters, config))] = addresses[0]
                    del addresses[0]
                patience = _HEAD_START_SECONDS if addresses else None
                done, _ = await asyncio.wait(attempts, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
                for attempt in done:
                    address = attempts.pop(attempt)
                    try:
                        connection, self._last_good = attempt.result(), address
                        return connection
                    except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError) as why:
                        failures[address] = why
            raise NoConnection(failures)
        finally:
            for attempt in attempts:
                attempt.cancel()
                attempt.add_done_callback(_discard)

    def _read_settings(self) -> tuple[list[Address], Any, Any]:
        """Read the files that the URL names afresh, since passwords and certificates are rotated."""
        url = self._url
        try:
            addresses, parameters, config = _steps._parse_connect_arguments(
                **dict.fromkeys(_LEFT_TO_THE_URL) | ({"ssl": "require"} if url.system_roots else {}),
                dsn=url.dsn,
                command_timeout=STATEMENT_SECONDS,
                statement_cache_size=0 if url.pgbouncer else 100,
                max_cached_statement_lifetime=300,
                max_cacheable_statement_size=15 * 1024,
            )
            if url.system_roots:
                parameters.ssl.load_default_certs()
                parameters.ssl.check_hostname = True
            if url.crl_folder and parameters.ssl:
                parameters.ssl.load_verify_locations(capath=url.crl_folder)
                parameters.ssl.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
        except asyncpg.ClientConfigurationError as error:
            raise InvalidInput(f"STEWARDRY_DATABASE_URL: {error}") from None
        except OSError as error:
            raise InvalidInput(
                f"STEWARDRY_DATABASE_URL names a certificate or key that is unreadable: {error}"
            ) from None
        except (ValueError, IndexError):
            raise InvalidInput(MALFORMED) from None
        if not all(isinstance(address, str) or 0 < address[1] < 2**16 for address in addresses):
            raise InvalidInput(MALFORMED)
        if len(addresses) > 1 and parameters.target_session_attrs == SessionAttribute.any:
            parameters = parameters._replace(target_session_attrs=SessionAttribute.read_write)
        return addresses, parameters, config

    async def _attempt(self, address: Address, parameters: Any, config: Any) -> Connection:
        connection, wanted = None, parameters.target_session_attrs
        try:
            async with asyncio.timeout(self._url.connect_timeout):
                connection = await self._open(address, parameters, config)
                if wanted != SessionAttribute.prefer_standby and not await _steps._can_use_connection(
                    connection, wanted
                ):
                    raise ConnectionError(f"the server is not {wanted.value}")
                await connection.set_type_codec(
                    "json", schema="pg_catalog", encoder=to_json, decoder=from_json, format="binary"
                )
                if not isinstance(address, str):
                    self._set_socket_options(connection)
        except BaseException as error:
            if connection:
                connection.terminate()
            if isinstance(error, TimeoutError):
                raise TimeoutError(str(error) or f"no answer within {self._url.connect_timeout} s") from None
            if isinstance(error, UnicodeError):
                raise ConnectionError("that is no host name") from None
            raise (error.__cause__ or error) if isinstance(error, _steps._NextHostSignal) else error from None
        connection.opened_at = time.monotonic()
        return connection

    async def _open(self, address: Address, parameters: Any, config: Any) -> Connection:
        url, loop = self._url, asyncio.get_running_loop()
        if not url.channel_binding and url.auth_methods is None:
            classes = {"connection_class": Connection, "record_class": asyncpg.Record}
            plain: Connection = await _steps._connect_addr(
                addr=address, loop=loop, params=parameters, config=config, **classes
            )
            return plain
        from stewardry.store.connections.authentication import GuardedProtocol  # Its X.509 library is slow to load.

        connected = loop.create_future()
        protocol: Any = GuardedProtocol(address, connected, parameters, asyncpg.Record, loop).guard(
            connected, parameters.password or "", url.auth_methods, binding=url.channel_binding
        )
        transport: Any = None
        try:
            if isinstance(address, str):
                transport, _ = await loop.create_unix_connection(lambda: protocol, address)
            elif not parameters.ssl or parameters.ssl_negotiation is SSLNegotiation.direct:
                transport, _ = await loop.create_connection(lambda: protocol, *address, ssl=parameters.ssl or None)
            else:
                tls = {"ssl_context": parameters.ssl, "ssl_is_advisory": parameters.sslmode < SSLMode.require}
                transport, _ = await _steps._create_ssl_connection(lambda: protocol, *address, loop=loop, **tls)
            await connected
        except BaseException:
            if transport:
                transport.abort()
            raise
        connection = Connection(protocol, transport, loop, address, config, parameters)
        protocol.set_connection(connection)
        return connection

    def _set_socket_options(self, connection: Any) -> None:
        wire = connection._transport.get_extra_info("socket")
        wire.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, self._url.keepalives)
        for name, value in self._url.tcp_options.items():
            if hasattr(socket, name):
                wire.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _discard(attempt: asyncio.Task[Connection]) -> None:
    if not attempt.cancelled() and not attempt.exception():
        attempt.result().terminate()


def _name(address: Address) -> str:
    return address if isinstance(address, str) else f"{address[0]}:{address[1]}"
