"""Real Kafka nodes (KRaft) and a real schema registry, on loopback."""

import base64
import os
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import downloads
from .processes import HOST, HOUR, await_log, spawn

# The servers share a few cores with the gate: one garbage collector thread and only the quick compiler.
_FRUGAL_JVM = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"]

_SMALL_AND_PROMPT = {
    "auto.create.topics.enable": "false",
    "num.network.threads": "2",
    "num.io.threads": "4",
    "offsets.topic.num.partitions": "3",
    "transaction.state.log.num.partitions": "3",
    "log.cleaner.dedupe.buffer.size": str(8 << 20),
    "log.index.size.max.bytes": str(1 << 20),
    "log.segment.delete.delay.ms": "1000",
    "group.initial.rebalance.delay.ms": "0",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
}

# Everything is allowed until a test adds an ACL, which is how it makes one topic refuse writes.
_OPEN_AUTHORIZER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
}


def new_cluster_id() -> str:
    return base64.b32encode(uuid.uuid4().bytes).decode()[:21] + "A"


def node_settings(node: int, port: int, controllers: Mapping[int, int]) -> dict[str, str]:
    """`controllers` maps the id of every node in the cluster to its controller's port."""
    brokers = len(controllers)
    return {
        **_SMALL_AND_PROMPT,
        # Several controllers could not vote before an authorizer has loaded, which takes a vote.
        **(_OPEN_AUTHORIZER if brokers == 1 else {}),
        "node.id": str(node),
        "process.roles": "broker,controller",
        "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controllers[node]}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": ",".join(f"{voter}@{HOST}:{at}" for voter, at in controllers.items()),
        "offsets.topic.replication.factor": str(brokers),
        "transaction.state.log.replication.factor": str(brokers),
        "transaction.state.log.min.isr": str(brokers // 2 + 1),
    }


def compile_plugins(folder: Path) -> Path:
    """The classes of `tests/e2e/plugins`. A Java runtime has the compiler's module, though no `javac`."""
    (clients,) = Path(downloads.kafka_classpath()).parent.glob("kafka-clients-*.jar")
    compiler = [downloads.java(), *_FRUGAL_JVM, "--module", "jdk.compiler/com.sun.tools.javac.Main"]
    sources = (downloads.TESTS / "e2e" / "plugins").glob("*.java")
    subprocess.run([*compiler, "-cp", clients, "-d", folder, *sources], check=True)
    return folder


class KafkaNode:
    process: "subprocess.Popen[bytes]"

    def __init__(
        self,
        folder: Path,
        settings: Mapping[str, str],
        jvm: Sequence[str] = (),
        version: str = downloads.KAFKA,
        plugins: Sequence[Path] = (),
    ) -> None:
        folder.mkdir(parents=True)
        self.log = folder / "server.log"
        self.log.touch()
        self._logged_before = 0
        self.data = folder / "data"
        self._properties = folder / "server.properties"
        lines = [f"{key}={value}\n" for key, value in {**settings, "log.dirs": self.data}.items()]
        self._properties.write_text("".join(lines))
        #: Options for the next start, beside those of all starts.
        self.next_jvm: list[str] = []
        self._java = [
            downloads.java(),
            *_FRUGAL_JVM,
            "-Xmx768m",
            "-Dorg.slf4j.simpleLogger.showDateTime=true",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
            # It says when it fences a producer, or drops a transaction's marker.
            "-Dorg.slf4j.simpleLogger.log.kafka.coordinator.transaction=info",
            *jvm,
            "-cp",
            os.pathsep.join([downloads.kafka_classpath(version), *map(str, plugins)]),
        ]

    def format(self, cluster_id: str, *options: str) -> None:
        tool = ["kafka.tools.StorageTool", "format", "--cluster-id", cluster_id, "--config", str(self._properties)]
        if spawn([*self._java, *tool, *options], self.log).wait():
            raise RuntimeError(f"Kafka could not format its storage:\n{self.log.read_text()[-3000:]}")

    def start(self, lifetime: int = HOUR) -> None:
        self._logged_before = self.log.stat().st_size
        self.process = spawn([*self._java, *self.next_jvm, "kafka.Kafka", self._properties], self.log, lifetime)

    def archive_classes(self, listed: Path, archive: Path) -> None:
        """For `-XX:SharedArchiveFile`, from what `-XX:DumpLoadedClassList` has listed."""
        # The broker that lists them is running, so its last line may be cut short.
        (whole := archive.with_suffix(".list")).write_text(listed.read_text().rpartition("\n")[0] + "\n")
        options = ["-Xshare:dump", f"-XX:SharedClassListFile={whole}", f"-XX:SharedArchiveFile={archive}"]
        if spawn([*self._java, *options], log := archive.with_suffix(".log")).wait():
            raise RuntimeError(f"Java could not archive its classes:\n{log.read_text()[-3000:]}")

    def await_ready(self) -> None:
        await_log(self.process, self.log, "Kafka Server started", self._logged_before)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Registry:
    """Apicurio Registry with its store in memory, spoken to through its Confluent-compatible API."""

    def __init__(self, folder: Path, port: int, lifetime: int) -> None:
        self.url = f"http://{HOST}:{port}/apis/ccompat/v6"
        self._log = folder / "registry.log"
        options = [f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={port}", "-Dquarkus.oidc.tenant-enabled=false"]
        command = [downloads.java(), *_FRUGAL_JVM, "-Xmx256m", *options, "-jar", str(downloads.registry_jar())]
        self.process = spawn(command, self._log, lifetime)

    def await_ready(self) -> None:
        await_log(self.process, self._log, "Listening on")
