"""The options that say which Kafka to use, and how to log in to it."""

import asyncio
import functools
import inspect
import logging
from collections.abc import Callable, Coroutine, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from stream_app.errors import UserError

if TYPE_CHECKING:
    from stream_app.streaming.cluster import Cluster

T = TypeVar("T")

DEFAULT_BROKER = "127.0.0.1:9092"
DEFAULT_PREFIX = "ab"

Broker = Annotated[
    str,
    typer.Option(
        envvar="STREAM_APP_BROKER", metavar="HOST:PORT", help="Kafka's address; several with commas."
    ),
]
Prefix = Annotated[str, typer.Option(envvar="STREAM_APP_PREFIX", help="The start of every topic's name.")]
Partitions = Annotated[
    int | None,
    typer.Option(
        min=1, max=256, help="For a new prefix: the most workers that can share it.", show_default="4"
    ),
]

# Name, type, placeholder and help of each field of streaming.security.Security.
SECURITY_FLAGS = (
    (
        "tls",
        bool,
        None,
        "Encrypt. On by itself with any option below; --no-tls sends passwords in the clear.",
    ),
    ("tls_ca", Path, "FILE", "The CA of the brokers' certificates, in PEM. Default: the system's."),
    ("tls_cert", Path, "FILE", "A client certificate, in PEM."),
    ("tls_key", Path, "FILE", "Its key. If that is locked, set STREAM_APP_TLS_KEY_PASSWORD."),
    ("sasl_mechanism", str, "NAME", "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER."),
    ("sasl_username", str, "NAME", "The user, or OAuth client. Its password is STREAM_APP_SASL_PASSWORD."),
    ("oauth_url", str, "URL", "Where to get tokens. Without it, set STREAM_APP_SASL_TOKEN."),
    ("oauth_scope", str, "SCOPE", "What to ask it for."),
    ("oauth_extensions", str, "KEY=VALUE,…", "Sent to Kafka with the token."),
)

_security: ContextVar[Mapping[str, Any]] = ContextVar("security")  # the running command's flags


def secured(command: Callable[..., None]) -> Callable[..., None]:
    """Add the TLS and SASL flags to a command that has `--broker`. `cluster` picks them up."""
    signature = inspect.signature(command)
    if "broker" not in signature.parameters:
        return command
    flags = [_flag(*flag) for flag in SECURITY_FLAGS]

    @functools.wraps(command)
    def with_flags(**arguments: Any) -> None:
        token = _security.set({flag.name: arguments.pop(flag.name) for flag in flags})
        try:
            command(**arguments)
        finally:
            _security.reset(token)

    vars(with_flags)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), *flags])
    return with_flags


def _flag(name: str, kind: type, metavar: str | None, purpose: str) -> inspect.Parameter:
    option = typer.Option(
        envvar=f"STREAM_APP_{name.upper()}",
        metavar=metavar,
        help=purpose,
        show_envvar=False,
        rich_help_panel="TLS and SASL (or variables: STREAM_APP_TLS_CA and so on)",
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


def cluster(broker: str, prefix: str) -> "Cluster":
    from stream_app.streaming.cluster import Cluster
    from stream_app.streaming.security import Security

    # It logs each retry of what we report once and, when debugging, each request: passwords too.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    return Cluster(broker, prefix, Security(**_security.get({})))


def run(work: Coroutine[Any, Any, T], new_loop: Callable[[], asyncio.AbstractEventLoop] | None = None) -> T:
    from aiokafka.errors import KafkaError

    try:
        with asyncio.Runner(loop_factory=new_loop) as runner:
            return runner.run(work)
    except KafkaError as error:
        raise UserError(f"Kafka failed a request: {error}") from None
