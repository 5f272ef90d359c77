"""Tokens for SASL OAUTHBEARER. aiokafka asks for one at each connection, from any thread."""

import time
from base64 import b64encode
from collections.abc import Mapping
from urllib.parse import quote_plus

import msgspec
from aiokafka.abc import AbstractTokenProvider

from stream_app.errors import UserError
from stream_app.streaming.kafka.secrets import secret

TOKEN = "STREAM_APP_SASL_TOKEN"
REQUEST_SECONDS = 5
RENEW_AFTER = 0.8  # of a token's life


class NoToken(OSError):
    """An OSError, which aiokafka takes for a failed connection and tries again."""


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, extensions: Mapping[str, str]) -> None:
        self._extensions = extensions

    def extensions(self) -> Mapping[str, str]:
        return self._extensions


class GivenTokens(_Tokens):
    """Reads the token each time, so that whatever issues it can replace its file."""

    async def token(self) -> str | None:
        try:
            return secret(TOKEN)
        except UserError as error:
            raise NoToken(str(error)) from None


class IssuedTokens(_Tokens):
    """The client credentials grant of RFC 6749, section 4.4."""

    def __init__(
        self, url: str, client: str, password: str, scope: str | None, extensions: Mapping[str, str]
    ) -> None:
        super().__init__(extensions)
        credentials = b64encode(f"{quote_plus(client)}:{quote_plus(password)}".encode()).decode()
        self._url, self._headers = url, {"Authorization": f"Basic {credentials}"}
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._token, self._renew_at = "", 0.0

    async def token(self) -> str:
        if (asked := time.time()) >= self._renew_at:
            grant = await self._request()
            self._token, self._renew_at = grant.access_token, asked + RENEW_AFTER * grant.expires_in
        return self._token

    async def _request(self) -> _Grant:
        import aiohttp

        timeout = aiohttp.ClientTimeout(REQUEST_SECONDS)
        try:
            async with aiohttp.ClientSession(timeout=timeout, trust_env=True) as session:
                response = await session.post(
                    self._url, data=self._form, headers=self._headers, allow_redirects=False
                )
                body = await response.read()
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise NoToken(f"cannot reach --oauth-url ({type(error).__name__}). Check it.") from None
        try:
            return msgspec.json.decode(body, type=_Grant, strict=False)
        except msgspec.DecodeError:
            raise NoToken(
                f"--oauth-url answered HTTP {response.status} with no token. "
                "Check it, --sasl-username, STREAM_APP_SASL_PASSWORD and --oauth-scope."
            ) from None
