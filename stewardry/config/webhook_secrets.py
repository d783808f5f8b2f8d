"""Standard Webhooks' secrets, for both directions."""

import re
from collections.abc import Mapping

from standardwebhooks import Webhook

from stewardry.errors import InvalidInput


def signer(variable: str, environ: Mapping[str, str]) -> Webhook:
    """Return a signer and verifier for the secret in an environment variable."""
    return Webhook(standard_secret(variable, environ))


def standard_secret(variable: str, environ: Mapping[str, str]) -> str:
    """Return the secret in an environment variable, or raise `InvalidInput` if it has the wrong form.

    The library skips what is not base64, and so could make a weak key of a long password.
    """
    secret = environ.get(variable, "").strip()
    if not re.fullmatch(r"(whsec_)?(?=.{16})([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2,3}={0,2})?", secret):
        problem = "is not whsec_ and at least 16 characters of base64" if secret else "is not set"
        raise InvalidInput(f'{variable} {problem}; make one with: echo "whsec_$(openssl rand -base64 32)"')
    return secret
