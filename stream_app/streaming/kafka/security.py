"""TLS and SASL: the settings, their checks, and what a refused connection means."""

import re
import ssl
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from aiokafka.errors import IllegalSaslStateError, SaslAuthenticationFailed, UnsupportedSaslMechanismError

from stream_app.errors import UserError, require, suggestion
from stream_app.streaming.kafka.oauth import TOKEN, GivenTokens, IssuedTokens, NoToken
from stream_app.streaming.kafka.secrets import secret

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
PASSWORD, KEY_PASSWORD = "STREAM_APP_SASL_PASSWORD", "STREAM_APP_TLS_KEY_PASSWORD"
WRONG_NAME = (62, 64)  # OpenSSL's codes for a certificate of another host name, or another address


@dataclass(frozen=True, kw_only=True)
class Security:
    """Each field is the flag of that name. Secrets are read where they are used, and are no field."""

    tls: bool | None = None  # unset: on as soon as anything else here is set
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    oauth_url: str | None = field(default=None, repr=False)
    oauth_scope: str | None = None
    oauth_extensions: str | None = None

    @property
    def is_encrypted(self) -> bool:
        return bool(self.tls_ca or self.tls_cert or self.sasl_mechanism) if self.tls is None else self.tls

    @property
    def mechanism(self) -> str | None:
        return self.sasl_mechanism.upper() if self.sasl_mechanism else None

    @cached_property
    def options(self) -> dict[str, Any]:
        """For aiokafka. Made once, so that all clients share one TLS context and one token."""
        self._check()
        transport = "SSL" if self.is_encrypted else "PLAINTEXT"
        return {
            "security_protocol": f"SASL_{transport}" if self.mechanism else transport,
            "ssl_context": self._context() if self.is_encrypted else None,
            **(self._login() if self.mechanism else {}),
        }

    def _check(self) -> None:
        mechanism, has_oauth = self.mechanism, self.oauth_url or self.oauth_scope or self.oauth_extensions
        if mechanism and mechanism not in MECHANISMS:
            raise UserError(f"unknown --sasl-mechanism {mechanism!r}. {suggestion(mechanism, MECHANISMS)}")
        require(
            bool(mechanism or not self.sasl_username),
            f"--sasl-username needs --sasl-mechanism: one of {', '.join(MECHANISMS)}",
        )
        require(mechanism == "OAUTHBEARER" or not has_oauth, "--oauth-* needs --sasl-mechanism OAUTHBEARER")
        require(bool(self.tls_cert or not self.tls_key), "--tls-key needs --tls-cert")
        require(
            self.is_encrypted or not (self.tls_ca or self.tls_cert),
            "--tls-ca and --tls-cert need TLS. Drop them, or drop --no-tls.",
        )

    def _context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.tls_ca)
        except OSError as error:
            why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise UserError(f"cannot use --tls-ca {self.tls_ca}: {why}") from None
        if self.tls_cert:
            try:
                # Given no password at all, OpenSSL would prompt for one.
                context.load_cert_chain(self.tls_cert, self.tls_key, secret(KEY_PASSWORD) or "")
            except OSError as error:
                pair = f"they must be a PEM certificate and its own key; a locked key needs {KEY_PASSWORD}"
                why = pair if isinstance(error, ssl.SSLError) else error.strerror
                raise UserError(f"cannot use --tls-cert {self.tls_cert} and --tls-key: {why}") from None
        return context

    def _login(self) -> dict[str, Any]:
        if self.mechanism == "OAUTHBEARER":
            return {"sasl_mechanism": self.mechanism, "sasl_oauth_token_provider": self._tokens()}
        name, password = self._credentials()
        return {
            "sasl_mechanism": self.mechanism,
            "sasl_plain_username": name,
            "sasl_plain_password": password,
        }

    def _credentials(self) -> tuple[str, str]:
        if self.sasl_username and (password := secret(PASSWORD)):
            return self.sasl_username, password
        raise UserError(f"{self.mechanism} needs --sasl-username, and {PASSWORD} or {PASSWORD}_FILE")

    def _tokens(self) -> GivenTokens | IssuedTokens:
        pairs = [pair.strip() for pair in self.oauth_extensions.split(",")] if self.oauth_extensions else []
        require(
            all(re.fullmatch(r"[A-Za-z]+=[ -~]+", pair) for pair in pairs),
            "--oauth-extensions takes KEY=VALUE pairs with commas between them",
        )
        extensions = dict(pair.split("=", 1) for pair in pairs)
        if not self.oauth_url:
            require(bool(secret(TOKEN)), f"OAUTHBEARER needs --oauth-url, {TOKEN} or {TOKEN}_FILE")
            return GivenTokens(extensions)
        is_safe = re.match(r"https://|http://(127\.0\.0\.1|localhost)(:\d+)?(/|$)", self.oauth_url)
        require(bool(is_safe), "--oauth-url is sent a password, so it must start with https://")
        return IssuedTokens(self.oauth_url, *self._credentials(), self.oauth_scope, extensions)

    def explain(self, error: BaseException | None, *, logged_in: bool) -> str:
        """Why a broker that is listening would not talk to us, and what to change."""
        match error:
            case NoToken():
                return str(error)
            case ssl.SSLCertVerificationError(verify_code=code, verify_message=why):
                fix = "Give --broker a name on it" if code in WRONG_NAME else "Give its CA with --tls-ca"
                return f"its TLS certificate is not trusted ({why.rstrip('.')}). {fix}."
            case IllegalSaslStateError():
                return "it takes no SASL login on this port. Check the port, or drop --sasl-mechanism."
            case UnsupportedSaslMechanismError():
                return f"it does not offer {self.mechanism}. Choose another --sasl-mechanism."
            case SaslAuthenticationFailed() if self.mechanism != "OAUTHBEARER":
                return f"it refused the login of {self.sasl_username!r}. Check that name, and {PASSWORD}."
        if not self.is_encrypted and not logged_in:
            return "it hung up. If it expects TLS, add --tls."
        if logged_in and self.mechanism == "OAUTHBEARER":  # aiokafka takes the refusal for a welcome
            return "it refused the OAuth token. Check its expiry, audience and scope."
        if logged_in:
            return "it hung up on a client that had not logged in. Add --sasl-mechanism."
        return (
            "the TLS handshake failed. If it asks for a client certificate, check --tls-cert. "
            "If it has no TLS, check the port, or allow unencrypted traffic with --no-tls."
        )
