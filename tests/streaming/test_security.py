"""TLS and SASL against one Apache Kafka with a listener for each, and rights only where granted."""

import asyncio
import json
import os
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs

import pytest
import trustme
from confluent_kafka.admin import (
    AclBinding,
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from cryptography.hazmat.primitives import serialization

from stream_app import UserError
from stream_app.streaming.kafka.cluster import Cluster
from stream_app.streaming.kafka.security import Security
from stream_app.streaming.local.broker import LocalBroker, free_port
from stream_app.streaming.local.worker import LocalWorker
from tests.kafka import Deployment, command, eventually

PASSWORD, WRONG = "open-sesame-1", "open-barley-2"
LISTENERS = {
    "PLAINTEXT": "PLAINTEXT",
    "MUTUAL": "SSL",
    "LOGIN": "SASL_SSL",
    "CLEAR": "SASL_PLAINTEXT",
    "ASTRAY": "PLAINTEXT",
}
MODULES = "org.apache.kafka.common.security"


@dataclass
class Managed:
    folder: Path
    address: dict[str, str]  # by listener

    def brokers_seen(self, listener, **settings):
        """Log in, and ask a question that needs a second connection, to the advertised address."""
        files = {name: self.folder / value for name, value in settings.items() if name.startswith("tls_")}
        cluster = Cluster(self.address[listener], security=Security(**settings | files))

        async def ask():
            async with cluster.administering() as admin:
                return len((await admin.describe_cluster())["brokers"])

        return asyncio.run(ask())


def pkcs8(certificate, password=None):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)


def write_certificates(folder):
    ca, other = trustme.CA(), trustme.CA()
    server, client = ca.issue_cert("127.0.0.1"), ca.issue_cert("client", common_name="client")
    ca.cert_pem.write_to_path(folder / "ca.pem")
    other.cert_pem.write_to_path(folder / "other-ca.pem")
    other.issue_cert("client").private_key_and_cert_chain_pem.write_to_path(folder / "stranger.pem")
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    (folder / "client.key").write_bytes(pkcs8(client))
    (folder / "locked.key").write_bytes(pkcs8(client, PASSWORD.encode()))
    (folder / "server.pem").write_bytes(pkcs8(server) + server.cert_chain_pems[0].bytes())


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("managed")
    write_certificates(folder)
    ports = {name: free_port() for name in (*LISTENERS, "CONTROLLER")}
    address = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    advertised = address | {"ASTRAY": f"127.0.0.1:{free_port()}"}
    protocols = LISTENERS | {"CONTROLLER": "PLAINTEXT"}
    plain = f'{MODULES}.plain.PlainLoginModule required user_app="{PASSWORD}";'
    scram = f"{MODULES}.scram.ScramLoginModule required;"
    settings = {
        "listeners": ",".join(f"{name}://{at}" for name, at in address.items()),
        "advertised.listeners": ",".join(f"{name}://{at}" for name, at in advertised.items()),
        "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
        "controller.quorum.voters": f"1@{address['CONTROLLER']}",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "server.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.login.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.login.plain.sasl.jaas.config": plain,
        "listener.name.login.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.login.scram-sha-512.sasl.jaas.config": scram,
        "listener.name.login.oauthbearer.sasl.jaas.config": (
            f'{MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="kafka";'
        ),
        "listener.name.clear.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.clear.plain.sasl.jaas.config": plain,
    }
    with LocalBroker(folder, ports["PLAINTEXT"], settings) as broker:
        admin = AdminClient({"bootstrap.servers": broker.address, "log_level": 0})
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            user = UserScramCredentialUpsertion(
                "app", ScramCredentialInfo(mechanism, 4096), PASSWORD.encode()
            )
            admin.alter_user_scram_credentials([user])["app"].result()
        eventually(
            lambda: len(admin.describe_user_scram_credentials().result()["app"].scram_credential_infos) == 2
        )
        yield Managed(folder, address)
        broker.process.kill()


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("STREAM_APP_SASL_PASSWORD", PASSWORD)


def login(mechanism, **settings):
    return {"tls_ca": "ca.pem", "sasl_mechanism": mechanism, "sasl_username": "app", **settings}


def token(lifetime=3600):
    """An unsigned JWT, which Kafka's default validator takes."""
    parts = {"alg": "none"}, {"sub": "app", "iat": time.time() - 7200, "exp": time.time() + lifetime}
    return "".join(urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


@pytest.mark.parametrize(
    ("listener", "settings"),
    [
        ("LOGIN", login("PLAIN")),
        ("LOGIN", login("SCRAM-SHA-256")),
        ("LOGIN", login("scram-sha-512")),
        ("MUTUAL", {"tls_ca": "ca.pem", "tls_cert": "client.pem", "tls_key": "client.key"}),
        ("CLEAR", {"tls": False, "sasl_mechanism": "PLAIN", "sasl_username": "app"}),
    ],
)
def test_each_way_in(managed, listener, settings):
    assert managed.brokers_seen(listener, **settings) == 1


@pytest.mark.parametrize(
    ("listener", "settings", "advice"),
    [
        ("LOGIN", login("PLAIN", sasl_username="nobody"), "refused the login of 'nobody'"),
        ("LOGIN", {"sasl_mechanism": "PLAIN", "sasl_username": "app"}, "not trusted.*--tls-ca"),
        ("LOGIN", {"tls_ca": "ca.pem"}, "Add --sasl-mechanism"),
        ("LOGIN", {}, "add --tls"),
        ("ASTRAY", {}, "advertised.listeners"),
        ("MUTUAL", {"tls_ca": "ca.pem"}, "check --tls-cert"),
        ("MUTUAL", {"tls_ca": "ca.pem", "tls_cert": "stranger.pem"}, "check --tls-cert"),
        ("MUTUAL", login("PLAIN", tls_cert="client.pem", tls_key="client.key"), "drop --sasl-mechanism"),
        ("CLEAR", {"tls": False, "sasl_mechanism": "SCRAM-SHA-256", "sasl_username": "app"}, "not offer"),
        # This listener would take the password, were it sent without TLS.
        ("CLEAR", {"sasl_mechanism": "PLAIN", "sasl_username": "app"}, "--no-tls"),
        ("LOGIN", login("SCRAM-SHA-1"), "Did you mean 'SCRAM-SHA-"),
        ("LOGIN", {"sasl_username": "app"}, "needs --sasl-mechanism"),
        ("LOGIN", {"sasl_mechanism": "PLAIN"}, "needs --sasl-username"),
        ("LOGIN", {"sasl_mechanism": "OAUTHBEARER"}, "needs --oauth-url"),
        ("LOGIN", login("OAUTHBEARER", oauth_url="ftp://127.0.0.1/token"), "must start with https"),
        ("LOGIN", {"tls_ca": "missing.pem"}, "No such file"),
        ("LOGIN", {"tls_ca": "client.key"}, "no PEM certificate"),
        ("LOGIN", {"tls": False, "tls_ca": "ca.pem"}, "drop --no-tls"),
    ],
)
def test_each_mistake_names_its_fix(managed, listener, settings, advice):
    with pytest.raises(UserError, match=advice) as refusal:
        managed.brokers_seen(listener, **settings)
    assert PASSWORD not in str(refusal.value)


def test_a_certificate_must_name_the_broker(managed):
    renamed = Managed(managed.folder, {"LOGIN": managed.address["LOGIN"].replace("127.0.0.1", "localhost")})
    with pytest.raises(UserError, match="Give --broker a name on it"):
        renamed.brokers_seen("LOGIN", **login("PLAIN"))


def test_a_locked_key_needs_its_password(managed, monkeypatch):
    settings = {"tls_ca": "ca.pem", "tls_cert": "client.pem", "tls_key": "locked.key"}
    with pytest.raises(UserError, match="STREAM_APP_TLS_KEY_PASSWORD"):
        managed.brokers_seen("MUTUAL", **settings)
    monkeypatch.setenv("STREAM_APP_TLS_KEY_PASSWORD", PASSWORD)
    assert managed.brokers_seen("MUTUAL", **settings) == 1


def test_a_token_file_is_read_again_for_each_connection(managed, monkeypatch, tmp_path):
    monkeypatch.setenv("STREAM_APP_SASL_TOKEN_FILE", str(tmp_path / "token"))
    security = Security(
        tls_ca=managed.folder / "ca.pem", sasl_mechanism="OAUTHBEARER", oauth_extensions="pool=7"
    )
    cluster = Cluster(managed.address["LOGIN"], security=security)

    async def connect_with(text):
        (tmp_path / "token").write_text(text + "\n")
        async with cluster.administering() as admin:
            return await admin.list_topics()

    with pytest.raises(UserError, match="refused the OAuth token"):
        asyncio.run(connect_with(token(lifetime=-3600)))
    assert asyncio.run(connect_with(token())) == []


def test_a_token_is_fetched_with_client_credentials_and_kept_while_it_lasts(managed, monkeypatch):
    requests, lifetime = [], 3600

    class Issuer(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            known = self.headers["Authorization"] == "Basic " + b64encode(f"app:{PASSWORD}".encode()).decode()
            self.send_response(200 if known else 401)
            self.end_headers()
            grant = {"access_token": token(), "expires_in": lifetime}
            self.wfile.write(json.dumps(grant if known else {"error": "invalid_client"}).encode())

    with HTTPServer(("127.0.0.1", 0), Issuer) as issuer:
        threading.Thread(target=issuer.serve_forever, daemon=True).start()
        settings = login(
            "OAUTHBEARER", oauth_url=f"http://127.0.0.1:{issuer.server_port}/", oauth_scope="kafka"
        )
        assert managed.brokers_seen("LOGIN", **settings) == 1
        assert requests == [{"grant_type": ["client_credentials"], "scope": ["kafka"]}]
        lifetime = 0
        assert managed.brokers_seen("LOGIN", **settings) == 1
        assert len(requests) >= 3
        monkeypatch.setenv("STREAM_APP_SASL_PASSWORD", WRONG)
        with pytest.raises(UserError, match="HTTP 401"):
            managed.brokers_seen("LOGIN", **settings)
        issuer.shutdown()


@pytest.mark.parametrize(
    ("ca", "given", "cause"), [("ca.pem", WRONG, "refused the login"), ("other-ca.pem", PASSWORD, "--tls-ca")]
)
def test_a_wrong_password_or_ca_gives_one_clear_line(managed, monkeypatch, ca, given, cause):
    monkeypatch.setenv("STREAM_APP_SASL_PASSWORD", given)
    monkeypatch.setenv("STREAM_APP_SASL_MECHANISM", "SCRAM-SHA-512")
    monkeypatch.setenv("STREAM_APP_TLS_CA", str(managed.folder / ca))
    result = command(
        "worker", "--port", free_port(), "--broker", managed.address["LOGIN"], "--sasl-username=app"
    )
    [line] = result.stderr.splitlines()
    assert (result.returncode, cause in line, given in line) == (2, True, False)


def test_no_secret_is_logged_even_when_debugging(managed, monkeypatch):
    monkeypatch.setenv("STREAM_APP_LOG", "debug")
    flags = (
        "--no-tls",
        "--sasl-mechanism=PLAIN",
        "--sasl-username=app",
        "--broker",
        managed.address["CLEAR"],
    )
    result = command("worker", "--port", free_port(), *flags)
    assert "Have these topics created" in result.stderr  # so it did log in
    assert PASSWORD not in result.stdout + result.stderr
    security = Security(sasl_mechanism="PLAIN", sasl_username="app")
    assert PASSWORD in security.options.values()
    assert PASSWORD not in repr(Cluster("127.0.0.1:1", security=security))


def test_a_worker_runs_over_tls_with_scram_and_only_the_rights_that_it_asks_for(managed, tmp_path):
    with Deployment(managed.address["PLAINTEXT"], tmp_path) as owner:
        prefix = owner.cluster.prefix
        owner.apply("secured")
        rights = [
            ("TOPIC", f"{prefix}.", "PREFIXED", ("READ", "WRITE", "DESCRIBE", "DESCRIBE_CONFIGS")),
            ("GROUP", prefix, "LITERAL", ("READ", "DESCRIBE")),
            ("TRANSACTIONAL_ID", f"{prefix}-", "PREFIXED", ("WRITE", "DESCRIBE")),
        ]
        rules = [AclBinding(*on, "User:app", "*", act, "ALLOW") for *on, acts in rights for act in acts]
        for created in owner.admin.create_acls(rules).values():
            created.result()

        (tmp_path / "password").write_text(PASSWORD + "\n")
        environment = {**os.environ, "STREAM_APP_SASL_PASSWORD": "", "STREAM_APP_LOG": "debug"}
        environment["STREAM_APP_SASL_PASSWORD_FILE"] = str(tmp_path / "password")
        flags = (
            f"--tls-ca={managed.folder / 'ca.pem'}",
            "--sasl-mechanism=SCRAM-SHA-512",
            "--sasl-username=app",
        )
        cluster = Cluster(managed.address["LOGIN"], prefix)
        worker = LocalWorker(cluster, tmp_path / "worker.log", *flags, environment=environment)
        owner.workers.append(worker)
        worker.wait_until_ready()
        owner.visit("secured", range(100))
        owner.status_when("secured", lambda status: status.closed == 100)
        shown = command("status", "secured", "--broker", cluster.broker, "--prefix", prefix, *flags)
        assert (shown.returncode, shown.stderr, "100" in shown.stdout) == (0, "", True)
        assert PASSWORD not in worker.log.read_text() + worker.get("/")[1] + worker.get("/metrics")[1]
