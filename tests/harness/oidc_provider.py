"""npm's oidc-provider, and a browser without scripts that goes through its login pages."""

import re
from urllib.parse import parse_qs, urlsplit

CLIENT, SECRET = "cockpit", "a+b/c== d"
ACCOUNTS = {
    "ana": {"email": "ana@example.com", "email_verified": True, "groups": ["support"]},
    "eve": {"email": "ana@example.com", "email_verified": False, "groups": ["support"]},
    "nobody": {"email": "nobody@example.com", "email_verified": True},
}


class Provider:
    def __init__(self, port):
        self.url = f"http://localhost:{port}"
        self.options = {
            "oidc_issuer": self.url,
            "oidc_client_id": CLIENT,
            "oidc_client_secret": SECRET,
            "oidc_roles": "support=operator",
        }

    async def set_up(self, cockpit, *, public=False, accounts=ACCOUNTS, **settings):
        """Start it afresh, with the cockpit as its one client."""
        client = {"client_id": CLIENT, "redirect_uris": [f"{cockpit.url}/auth/callback"]}
        client |= {"token_endpoint_auth_method": "none"} if public else {"client_secret": SECRET}
        setup = {"clients": [client], "accounts": accounts, **settings}
        (await cockpit.stranger.post(f"{self.url}/setup", json=setup)).raise_for_status()


async def to_issuer(browser, cockpit):
    """The address to which the cockpit sends someone who wants to sign in."""
    return (await browser.get(f"{cockpit.url}/auth/login")).headers["location"]


async def log_in(browser, url, login="ana"):
    """Fill in the issuer's login and consent forms. Returns the callback's address, which is not yet visited."""
    response = await browser.get(url)
    while True:
        if response.is_redirect:
            following = str(response.url.join(response.headers["location"]))
            if urlsplit(following).path.endswith("/callback"):
                return following
            response = await browser.get(following)
        else:
            page = response.raise_for_status().text
            action, prompt = re.search(r'action="(.+?)".*?name="prompt" value="(\w+)"', page, re.DOTALL).groups()
            form = {"prompt": prompt, "login": login, "password": "any"}
            response = await browser.post(response.url.join(action), data=form)


async def error_at(browser, callback):
    """Visit a callback, and return the error that the page would show, or an empty string."""
    place = urlsplit((await browser.get(callback)).headers["location"]).fragment
    return parse_qs(place.partition("?")[2]).get("error", [""])[0]


async def sign_in(cockpit, login="ana"):
    """Sign in from a new browser. Returns who is then signed in, or else the error."""
    browser = cockpit.caller(None)
    error = await error_at(browser, await log_in(browser, await to_issuer(browser, cockpit), login))
    me = await browser.get("/me")
    assert me.status_code == (401 if error else 200), me.text
    return error or me.json()
