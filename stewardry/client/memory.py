"""Adding to agents' memory, searching it and forgetting, through `Client.memory`. Tasks recall by the same search."""

import asyncio
import builtins
import logging
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Protocol, get_args

from stewardry.config.validation import suggest
from stewardry.documents.files import read_document
from stewardry.documents.limits import MAX_CHARACTERS, MAX_PASSAGES
from stewardry.documents.passages import PASSAGE_BYTES, split_passages
from stewardry.errors import InvalidInput
from stewardry.records.memory import NO_USER, Kind, Recollection
from stewardry.records.tenants import agent_in
from stewardry.records.values import clean, cut, digest, read_duration
from stewardry.records.versions import AgentVersion
from stewardry.store import agents, memories
from stewardry.store.database import Database
from stewardry.store.session import Session

_log = logging.getLogger(__name__)
_BATCH = 32


class Embedder(Protocol):
    name: str
    """The model's name. A vector is compared only with those that were stored under the same name."""
    similarity: float

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Return one vector for each text. Raises `Unavailable`."""


class Memories:
    """Agents' memories. A `user` here is the id of a task's user.

    They are those of the client's tenant, or else the platform's. A search also finds the platform's documents that
    have no user.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(
        self,
        agent: str,
        text: str,
        *,
        source: str,
        file: Path | None = None,
        user: str | None = None,
        expires: str | timedelta | None = None,
        untrusted: bool = False,
    ) -> builtins.list[Recollection]:
        """Split a document into passages, store them in an agent's memory, and return them.

        Args:
            text: The document, as text or Markdown.
            source: Its name. It replaces an earlier document with the same name and user.
            file: Where it was read from. It then replaces what came from that file, and never another file's document:
                if one has its name, folders are put before that, as in "b/README.md".
            user: Whose tasks may recall it. The default is everyone's.
            expires: How long it is kept, such as "30d". The default is for ever.
            untrusted: Whether it taints a task that recalls it.
        """
        if not text.strip() or not source.strip() or user == "":
            raise InvalidInput(f"{source or 'A document'} is empty, or its source or its user is.")
        if len(text) > MAX_CHARACTERS:
            raise InvalidInput(f"{source} has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
        if (await self.version(agent)).memory is None:
            raise InvalidInput(f"{agent} would never recall this. Set `memory: true` in its file, and start a worker.")
        now, source, user = datetime.now(UTC), clean(source), clean(user)
        try:
            until = None if expires is None else now + read_duration(expires)
        except ValueError as error:
            raise InvalidInput(f"expires {error}") from None
        passages = [*islice(split_passages(clean(text)), MAX_PASSAGES + 1)]
        if len(passages) > MAX_PASSAGES:
            raise InvalidInput(f"{source} makes more passages than the limit of {MAX_PASSAGES:,}; split it.")
        path, names = _names(file, source) if file else (None, [])

        async def store(sql: Session) -> builtins.list[Recollection]:
            name = await memories.name_for_file(sql, agent, user, path, names) if path else source
            common = {"source": name, "user": user, "at": now, "expires_at": until, "untrusted": untrusted}
            stem = digest(agent_in(sql.tenant, agent), user, name, length=12)
            stored = [
                Recollection(id=f"{stem}{number:04x}", kind="document", text=passage, tenant=sql.tenant, **common)
                for number, passage in enumerate(passages)
            ]
            await memories.replace_document(sql, agent, stored, path)
            return stored

        return await self._database.write(store)

    async def add_file(
        self,
        agent: str,
        file: Path | str,
        *,
        source: str | None = None,
        encoding: str | None = None,
        user: str | None = None,
        expires: str | timedelta | None = None,
        untrusted: bool = False,
    ) -> builtins.list[Recollection]:
        """Read a PDF, docx, HTML, CSV, Markdown or text file, and `add` it. Logs a warning if a page is left out.

        Args:
            source: Its name. By default it has the file's, and replaces what came from that file before.
            encoding: That of a text, CSV or HTML file. The default is Unicode, or else Windows-1252.
        """
        path = Path(file)
        document = await asyncio.to_thread(read_document, path, encoding)
        if document.warning:
            _log.warning("%s: %s", path, document.warning)
        name, origin = (source, None) if source else (path.name, path)
        return await self.add(
            agent, document.text, source=name, file=origin, user=user, expires=expires, untrusted=untrusted
        )

    async def list(
        self, agent: str, *, user: str | None = None, kind: Kind | None = None, limit: int = 50
    ) -> builtins.list[Recollection]:
        """Return up to `limit` of an agent's memories, newest first. `user` and `kind` narrow the list."""
        if kind not in (None, *get_args(Kind)):
            raise InvalidInput(f"kind should be one of {', '.join(get_args(Kind))}, not {kind!r}.")
        await self.version(agent)
        return await self._database.read(memories.newest, agent, clean(user), kind, limit)

    async def search(
        self, agent: str, query: str, *, user: str | None = None, limit: int = 8, embedder: Embedder | None = None
    ) -> builtins.list[Recollection]:
        """Return up to `limit` memories that a task of `user` would find for `query`, best first.

        Without an `embedder`, the search goes by words alone.
        """
        agent, query, owner = clean(agent), clean(query), clean(user) or NO_USER
        rankings = [await self._database.read(memories.by_words, agent, owner, query, limit * 2)]
        if embedder:
            await self.embed_missing(agent, embedder, user=owner, at_most=4 * _BATCH)
            (vector,) = await embedder.embed([query[:PASSAGE_BYTES]])
            near = (embedder.name, vector, embedder.similarity, limit * 2)
            rankings.insert(0, await self._database.read(memories.by_meaning, agent, owner, *near))
        scores: Counter[Recollection] = Counter()
        for ranking in rankings:  # Reciprocal rank fusion: the two kinds of score cannot be compared, but places can.
            scores.update({memory: 10**6 // (20 + rank) for rank, memory in enumerate(ranking)})
        return [memory for memory, _ in scores.most_common(limit)]

    async def embed_missing(
        self, agent: str, embedder: Embedder, *, user: str | None = None, at_most: int = 10**9
    ) -> None:
        """Compute and store vectors for the memories that have none from this embedder.

        Memories are first stored without vectors, so that neither an outage nor a change of model loses any.
        """
        for _ in range(0, at_most, _BATCH):
            if not (texts := await self._database.read(memories.unembedded, agent, user, embedder.name, _BATCH)):
                return
            await self._database.write(memories.embed, texts, embedder.name, await embedder.embed([*texts.values()]))

    async def forget(
        self, agent: str, *, id: str | None = None, user: str | None = None, source: str | None = None
    ) -> int:
        """Delete the memories that match every one of `id`, `user` and `source` that is given. Returns their count."""
        if id is None and user is None and source is None:
            raise InvalidInput("Say what to forget: an id, a user or a source.")
        await self.version(agent)
        return await self._database.write(memories.forget, agent, clean(id), clean(user), clean(source))

    async def names_of(self, agent: str, file: Path) -> builtins.list[str]:
        """Return the names under which a file has been added."""
        return await self._database.read(memories.names_of_file, clean(agent), clean(str(file.resolve())))

    async def version(self, agent: str) -> AgentVersion:
        """Return the agent's version as the current deploy has it."""
        if version := await self._database.read(agents.current, clean(agent)):
            return version
        remedy = suggest(agent, await self._database.read(agents.names)) or "start a worker for it first"
        raise InvalidInput(f"No worker has registered an agent named {cut(clean(agent), 200)}; {remedy}")


def _names(file: Path, source: str) -> tuple[str, list[str]]:
    """Return a file's real path, and the names that its document can have, the shortest first."""
    path = file.resolve()
    folders = [clean(folder) for folder in path.parent.parts[1:]]
    return clean(str(path)), ["/".join([*folders[start:], source]) for start in range(len(folders), -1, -1)]
