"""The options that say which Kafka to use, and how to log in to it."""

import functools
import inspect
import logging
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Protocol, TypeVar

import typer

from stream_app.cli.output import note
from stream_app.errors import UserError

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from stream_app.streaming.kafka.cluster import Cluster

T = TypeVar("T")

PANEL = "Kafka (or variables: STREAM_APP_BROKER, STREAM_APP_TLS_CA and so on)"


class Kafka(Protocol):
    """A command's `kafka` parameter. Until it is called, Kafka's client is not even imported."""

    def __call__(self) -> "Cluster": ...


class Flag(NamedTuple):
    name: str  # a field of Cluster or of its Security
    kind: type
    placeholder: str | None
    purpose: str
    default: str | None = None

    def parameter(self) -> inspect.Parameter:
        option = typer.Option(
            envvar=f"STREAM_APP_{self.name.upper()}",
            metavar=self.placeholder,
            help=self.purpose,
            show_envvar=False,
            rich_help_panel=PANEL,
        )
        annotation = Annotated[self.kind | None, option]  # type: ignore[name-defined]
        return inspect.Parameter(
            self.name, inspect.Parameter.KEYWORD_ONLY, default=self.default, annotation=annotation
        )


FLAGS = (
    Flag("broker", str, "HOST:PORT", "Kafka's address; several with commas.", "127.0.0.1:9092"),
    Flag("prefix", str, "NAME", "The start of every topic's name.", "ab"),
    Flag("tls", bool, None, "Encrypt. On by itself with any option below; --no-tls logs in unencrypted."),
    Flag("tls_ca", Path, "FILE", "The CA of the brokers' certificates, in PEM. Default: the system's."),
    Flag("tls_cert", Path, "FILE", "A client certificate, in PEM. It may hold its key too."),
    Flag("tls_key", Path, "FILE", "Its key. If that is locked, set STREAM_APP_TLS_KEY_PASSWORD."),
    Flag("sasl_mechanism", str, "NAME", "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER."),
    Flag("sasl_username", str, "NAME", "The user, or OAuth client. Its secret is STREAM_APP_SASL_PASSWORD."),
    Flag("oauth_url", str, "URL", "Where to get and renew tokens. Without it, set STREAM_APP_SASL_TOKEN."),
    Flag("oauth_scope", str, "SCOPE", "What to ask it for."),
    Flag("oauth_extensions", str, "KEY=VALUE,…", "Sent to Kafka with the token."),
)


def with_kafka_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Put all of `FLAGS` in the place of a command's `kafka` parameter."""
    signature = inspect.signature(command)
    if "kafka" not in signature.parameters:
        return command

    @functools.wraps(command)
    def flagged(**arguments: Any) -> None:
        flags = {flag.name: arguments.pop(flag.name) for flag in FLAGS}
        command(kafka=functools.partial(cluster_at, **flags), **arguments)

    own = [parameter for parameter in signature.parameters.values() if parameter.name != "kafka"]
    vars(flagged)["__signature__"] = signature.replace(parameters=[*own, *map(Flag.parameter, FLAGS)])
    return flagged


def cluster_at(broker: str, prefix: str = "ab", **security: Any) -> "Cluster":
    from stream_app.streaming.kafka.cluster import Cluster
    from stream_app.streaming.kafka.security import Security

    # It logs each retry of what we report once and, when debugging, each request: passwords too.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    return Cluster(broker, prefix, Security(**security))


def run(work: Coroutine[Any, Any, T], new_loop: Callable[[], "AbstractEventLoop"] | None = None) -> T:
    from asyncio import Runner

    from aiokafka.errors import KafkaError

    try:
        with Runner(loop_factory=new_loop) as runner:
            return runner.run(work)
    except KafkaError as error:
        raise UserError(f"Kafka failed a request: {error}. Check the broker, then try again.") from None


def note_missing_worker(cluster: "Cluster", *, needs_sources: bool = False) -> None:
    from stream_app.streaming.control import worker_count

    if not run(worker_count(cluster)):
        command = "stream-app worker --sources FILE" if needs_sources else "stream-app worker"
        note(f"No worker is running, so events wait in Kafka. Start one with `{command}`.")
