"""An issuer's published keys, and bearer tokens with any claims, including those that no real issuer would give."""

import time

from aiohttp import web
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet


def new_key():
    return ECKey.generate_key("P-256", auto_kid=True)


class Issuer:
    def __init__(self):
        self.key = new_key()
        self.claims = {"email": "ana@example.com", "groups": ["support"]}

    async def __aenter__(self):
        application = web.Application()
        application.router.add_get("/.well-known/openid-configuration", self._discovery)
        application.router.add_get("/keys", self._keys)
        self._runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.options = {
            "oidc_issuer": self.url,
            "oidc_client_id": "cockpit",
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
        return web.json_response({"issuer": self.url, "jwks_uri": f"{self.url}/keys"})

    async def _keys(self, request):
        return web.json_response(KeySet([self.key]).as_dict(private=False))
