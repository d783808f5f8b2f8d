"""The server: checks each request, asks the test what the model does, and answers as the platform would."""

import inspect
from functools import partial

from aiohttp import web

from harness.anthropic_api import platforms, streaming
from harness.anthropic_api.cache import Cache, find_breakpoints
from harness.anthropic_api.errors import Refusal, error_body, require
from harness.anthropic_api.files import check_files
from harness.anthropic_api.message_rules import check_messages
from harness.anthropic_api.parameter_rules import check_parameters
from harness.anthropic_api.prompt import flatten, shown
from harness.anthropic_api.reply import argument_texts, as_reply, build_message
from harness.anthropic_api.request import Request
from harness.anthropic_api.schema import check_shape
from harness.anthropic_api.thinking import ThinkingChain
from harness.anthropic_api.tokens import count_tokens
from stewardry.testing import HttpError

INPUT_FIELDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class AnthropicStandIn:
    """Serves the Messages API on loopback. `play(request)`, which may be async, is asked only about valid requests.

    `context_window` replaces the model's own, in the stand-in's tokens.
    """

    def __init__(self, play, *, context_window=None):
        self.play = play
        self.context_window = context_window
        self.requests = []
        self.refusals = []
        """The message of each error that a broken rule caused. Errors that were played are not here."""
        self.cache = Cache()
        self.url = ""

    @property
    def cache_read_share(self):
        """The part of all input tokens so far that was read from the cache, from 0 to 1."""
        usages = [request.usage for request in self.requests if request.usage]
        total = sum(usage[name] for usage in usages for name in INPUT_FIELDS)
        return sum(usage["cache_read_input_tokens"] for usage in usages) / total

    async def __aenter__(self):
        application = web.Application(client_max_size=2 * max(platforms.MAX_BYTES.values()))
        application.add_routes(web.post(path, partial(self._serve, name)) for path, name in platforms.ROUTES.items())
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exception):
        await self._runner.cleanup()

    async def _serve(self, platform, http):
        request = Request(http.path, http.headers, platform)
        raw = await http.read()
        self.requests.append(request)
        try:
            check_shape(platforms.read(request, raw, http.match_info))
            response = await self._answer(request)
        except Refusal as refusal:
            self.refusals.append(refusal.error.message)
            response = _error(request, refusal.error)
        request.status = response.status
        response.headers["request-id"] = request.id
        return response

    async def _answer(self, request):
        blocks = flatten(request)
        check_parameters(request)
        check_messages(request, blocks)
        check_files(request, blocks)
        breakpoints = find_breakpoints(request, blocks)
        chain = ThinkingChain(request, blocks)
        read = [block for block in shown(blocks, request.model) if block not in chain.dropped]
        tokens = {block: count_tokens(block, request.model) for block in read}
        total, window = sum(tokens.values()), self.context_window or request.model.context_window
        require(total <= window, f"prompt is too long: {total} tokens > {window} maximum")

        played = await self._play(request)
        if isinstance(played, HttpError):
            return _error(request, played)
        reply = as_reply(played, request, blocks)
        if reply.error and not request.streamed:
            return _error(request, reply.error)
        message = build_message(request, reply, chain, self.cache.use(request, tokens, breakpoints))
        request.usage = message["usage"]
        if request.streamed:
            return _stream(request, streaming.events(message, argument_texts(reply), reply.error))
        return web.json_response(message)

    async def _play(self, request):
        try:
            played = self.play(request)
            return await played if inspect.isawaitable(played) else played
        except Exception as error:
            return HttpError(400, f"the script raised {error!r}")


def _error(request, error):
    return web.json_response(error_body(error, request), status=error.status, headers=error.headers)


def _stream(request, events):
    if request.platform == "bedrock-runtime":
        encode, content_type = streaming.bedrock_frame, "application/vnd.amazon.eventstream"
    else:
        encode, content_type = streaming.server_sent_event, "text/event-stream"

    async def chunks():
        for event in events:
            yield encode(event)

    return web.Response(body=chunks(), content_type=content_type)
