"""One Apache Kafka node on loopback, run from Kafka's own jars."""

import base64
import errno
import fcntl
import os
import re
import shutil
import signal
import socket
import subprocess
import time
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO, Self

from aiokafka.admin import NewTopic
from aiokafka.errors import TopicAlreadyExistsError

from stream_app.errors import UserError, require
from stream_app.streaming.kafka.cluster import Cluster
from stream_app.streaming.kafka.topics import DEFAULT_PARTITIONS

KAFKA_VERSION = "4.4.0"
# Without slf4j-simple the broker logs nothing.
JARS = f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}+org.slf4j:slf4j-simple:1.7.36"
OLDEST_JAVA = 17
START_SECONDS = 120
WITHOUT = "`stream-app replay` and `simulate` need neither Java nor Kafka."


class LocalBroker:
    """`settings` add to the broker's, or replace them; that is how several of these form a cluster."""

    def __init__(
        self, data: Path, port: int | None = None, settings: Mapping[str, object] | None = None
    ) -> None:
        self.data, self.port = data.resolve(), port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.log = self.data / "broker.log"
        self.process: subprocess.Popen[bytes] | None = None
        controller = f"127.0.0.1:{free_port()}"
        self._settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": (self.data / "kafka").as_posix(),
            "num.partitions": DEFAULT_PARTITIONS,
            "offsets.topic.num.partitions": 1,
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            **(settings or {}),
        }

    def __enter__(self) -> Self:
        try:
            self.launch()
            self.wait_until_ready()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def launch(self, cluster_id: str | None = None) -> None:
        require_free(self.port)
        java = [find_java(), "-Xmx1g", "-XX:+UseSerialGC", "-cp", classpath()]
        properties = self.data / "server.properties"
        with self._claim() as lock, self.log.open("wb") as log:
            lines = "".join(f"{key}={value}\n" for key, value in self._settings.items())
            properties.write_text(re.sub(r"[^\x00-\x7f]", lambda c: f"\\u{ord(c[0]):04x}", lines))
            if not (self.data / "kafka" / "meta.properties").exists():
                identity = f"--cluster-id={cluster_id or new_cluster_id()}"
                formatting = [*java, "kafka.tools.StorageTool", "format", identity, "-c", str(properties)]
                if subprocess.run(formatting, stdout=log, stderr=log, check=False).returncode:
                    raise self._failure("could not format its data folder")
            self.process = subprocess.Popen(
                [*java, "kafka.Kafka", str(properties)], stdout=log, stderr=log, pass_fds=[lock.fileno()]
            )

    def _claim(self) -> BinaryIO:
        """A lock for Kafka to inherit. Its own does not keep a second broker from killing the first."""
        try:
            self.data.mkdir(parents=True, exist_ok=True)
            lock = (self.data / "broker.lock").open("wb")
        except OSError as error:
            raise UserError(
                f"cannot keep Kafka's data in {self.data}: {error.strerror}. Choose another --data."
            ) from None
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            raise UserError(
                f"a broker is running on {self.data} already. Use that one, or choose another --data."
            ) from None
        return lock

    def wait_until_ready(self) -> None:
        assert self.process is not None
        deadline = time.monotonic() + START_SECONDS
        while b"Kafka Server started" not in self.log.read_bytes():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise self._failure("did not start")
            time.sleep(0.1)

    def wait(self) -> None:
        """Until Kafka ends, which is a failure unless it was told to."""
        assert self.process is not None
        if (code := self.process.wait()) not in (0, 128 + signal.SIGINT, 128 + signal.SIGTERM):
            raise self._failure(f"exited with {code}")

    def stop(self) -> None:
        if self.process is not None:
            stop_process(self.process)

    def _failure(self, what: str) -> UserError:
        lines = self.log.read_text(errors="replace").splitlines()
        causes = [line for line in lines if re.match(r"(Caused by: )?[\w.$]+(Exception|Error)\b", line)]
        return UserError(f"Kafka {what}: {(causes or lines or ['no output'])[-1]} (its log is {self.log})")


async def create_topics(cluster: Cluster, names: Iterable[str]) -> None:
    """Stand-ins for a team's own topics, which nothing creates on a real cluster."""
    async with cluster.administering() as admin:
        answer = await admin.create_topics([NewTopic(name, DEFAULT_PARTITIONS, 1) for name in set(names)])
    for name, code, why in answer.topic_errors:
        require(code in (0, TopicAlreadyExistsError.errno), f"--topic {name}: {why}")


def stop_process(process: subprocess.Popen[bytes], patience: float = 30) -> None:
    process.terminate()
    try:
        process.wait(patience)
    except (subprocess.TimeoutExpired, KeyboardInterrupt):
        process.kill()
        process.wait()


def find_java() -> str:
    found = "none was found"
    home = os.environ.get("JAVA_HOME")
    for java in filter(None, [home and shutil.which("java", path=Path(home) / "bin"), shutil.which("java")]):
        banner = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
        if version := re.search(r'version "(?:1\.)?(\d+)', banner):
            if int(version[1]) >= OLDEST_JAVA:
                return java
            found = f"{java} is version {version[1]}"
    raise UserError(
        f"Kafka needs Java {OLDEST_JAVA} or newer, and {found}. Install it (`brew install openjdk`, "
        f"`apt install default-jre-headless`) and put it on PATH or in JAVA_HOME. {WITHOUT}"
    )


def classpath() -> str:
    """Kafka's jars, which jgo downloads (45 MB) on first use and then keeps in its cache."""
    import jgo

    try:
        return os.pathsep.join(map(str, jgo.build(JARS).all_jars))
    except (OSError, RuntimeError, ValueError) as error:
        raise UserError(
            f"could not download Apache Kafka {KAFKA_VERSION} from Maven Central: {error}. Check the "
            f"network or HTTPS_PROXY, or install Kafka yourself and pass --broker. {WITHOUT}"
        ) from None


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def require_free(port: int) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        why = "is in use" if error.errno == errno.EADDRINUSE else "is not open to this user"
        raise UserError(f"port {port} {why}. Choose another --port.") from None
