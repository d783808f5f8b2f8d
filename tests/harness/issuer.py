"""An OIDC issuer that signs in whoever `claims` describes, and holds its client to the code flow's rules."""

import base64
import hashlib
import time
from uuid import uuid4

from aiohttp import web
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet
from yarl import URL


def new_key():
    return ECKey.generate_key("P-256", auto_kid=True)


class Issuer:
    def __init__(self):
        self.key = new_key()
        self.claims = {"email": "ana@example.com", "groups": ["support"]}
        self._codes = {}

    async def __aenter__(self):
        application = web.Application()
        application.router.add_get("/.well-known/openid-configuration", self._discovery)
        application.router.add_get("/keys", self._keys)
        application.router.add_get("/authorize", self._authorize)
        application.router.add_post("/token", self._token)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.options = {
            "oidc_issuer": self.url,
            "oidc_client_id": "cockpit",
            "oidc_client_secret": "hush",
            "oidc_roles": "support=operator, money=finance, customers=requester",
        }
        return self

    async def __aexit__(self, *exception):
        await self._runner.cleanup()

    def token(self, key=None, **claims):
        usual = {"iss": self.url, "aud": "cockpit", "sub": "1", "exp": int(time.time()) + 300, **self.claims}
        kept = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.encode({"alg": "ES256", "kid": self.key.kid}, kept, key or self.key)

    async def _discovery(self, request):
        paths = {"jwks_uri": "keys", "authorization_endpoint": "authorize", "token_endpoint": "token"}
        return web.json_response({"issuer": self.url} | {name: f"{self.url}/{path}" for name, path in paths.items()})

    async def _keys(self, request):
        return web.json_response(KeySet([self.key]).as_dict(private=False))

    async def _authorize(self, request):
        self._codes[code := uuid4().hex] = request.query
        raise web.HTTPFound(URL(request.query["redirect_uri"]).with_query(code=code, state=request.query["state"]))

    async def _token(self, request):
        form = await request.post()
        asked = self._codes.pop(form["code"], {})
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode()
        if (
            request.headers.get("Authorization") != "Basic " + base64.b64encode(b"cockpit:hush").decode()
            or asked.get("code_challenge") != challenge.rstrip("=")
            or asked["redirect_uri"] != form["redirect_uri"]
        ):
            return web.json_response({"error": "invalid_grant"}, status=400)
        return web.json_response({"id_token": self.token(**{"nonce": asked["nonce"]} | self.claims)})
