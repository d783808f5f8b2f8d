"""Turning text into vectors, at an OpenAI-compatible endpoint or in this process."""

import asyncio
import importlib.util
import threading
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from stewardry.client.memory import Embedder
from stewardry.config.agent import Embeddings
from stewardry.config.models import Model
from stewardry.config.policy import Masking
from stewardry.errors import InvalidInput, Unavailable
from stewardry.records.versions import AgentVersion
from stewardry_activities.models.errors import ModelError
from stewardry_policies import masking

_loading = threading.Lock()
Send = Callable[[Model, Sequence[str]], Awaitable[list[list[float]]]]
"""Sends one request to an endpoint, and accounts for its cost."""


def embedder(version: AgentVersion, send: Send, mask: Masking | None = None) -> Embedder | None:
    settings = version.memory and version.memory.embeddings
    if not settings:
        return None
    model = settings.remote
    return _Remote(model, settings.similarity, send, mask or version.policy.mask) if model else _Local(settings)


def ensure_installed(settings: Embeddings) -> None:
    if settings.local and settings.local.startswith((".", "/")) and not Path(settings.local).is_dir():
        raise InvalidInput(f"memory.embeddings.local names {settings.local}, which is no folder from {Path.cwd()}")
    if settings.local and importlib.util.find_spec("fastembed") is None:
        raise InvalidInput("memory.embeddings.local needs the extra: install Stewardry's path or URL with [embeddings]")


class _Remote:
    def __init__(self, model: Model, similarity: float, send: Send, mask: Masking) -> None:
        self.name, self.similarity = model.name, similarity
        self._model, self._send, self._mask = model, send, mask

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Embed the texts with personal data masked. Each placeholder is cut down to its kind."""
        masked = [masking.mask(text, self._mask, "")[0] for text in texts]
        kinds_only = [masking.PLACEHOLDER.sub(lambda found: found[0].rpartition("_")[0] + "]", text) for text in masked]
        try:
            return await self._send(self._model, kinds_only)
        except ModelError as error:
            raise Unavailable(f"The embedding model {self.name} failed: {error}") from None


class _Local:
    def __init__(self, settings: Embeddings) -> None:
        self.name, self.similarity = settings.local or "", settings.similarity

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        try:
            return await asyncio.to_thread(self._embed, texts)
        except Exception as error:  # The hub, the tokenizer and the ONNX runtime each have errors of their own.
            raise Unavailable(f"The embedding model {self.name} failed: {error}") from None

    def _embed(self, texts: Sequence[str]) -> list[list[float]]:
        with _loading:
            model = _loaded(self.name)
        return [vector.tolist() for vector in model.embed(list(texts))]


@cache
def _loaded(name: str) -> Any:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from huggingface_hub import snapshot_download

    folder = name if Path(name).is_dir() else snapshot_download(name, allow_patterns=["*.json", "onnx/model.onnx"])
    known_as = f"stewardry/{len(TextEmbedding.list_supported_models())}"
    TextEmbedding.add_custom_model(known_as, PoolingType.MEAN, True, ModelSource(hf=name), dim=0)
    return TextEmbedding(known_as, specific_model_path=folder)
