"""Two brokers behind proxies, of which the second leads only what a test gives it, and so can fail alone."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from confluent_kafka.admin import NewTopic

from .broker_proxy import BrokerProxy
from .cluster import Cluster
from .kafka import Kafka, finish
from .probe import Probe
from .processes import HOST, free_port, wait_for
from .servers import node_settings


@dataclass
class TwoBrokers:
    cluster: Cluster
    kafka: Kafka
    #: Before node 1, which is also the controller and every coordinator.
    first: BrokerProxy
    second: BrokerProxy
    #: Between node 2 and the controller.
    link: BrokerProxy

    def create(self, topic: str, nodes: list[int], config: Mapping[str, str]) -> None:
        finish(self.kafka.admin.create_topics([NewTopic(topic, 1, replica_assignment=[nodes], config=dict(config))]))

    @contextmanager
    def without_second(self) -> Iterator[Kafka]:
        """Topics that are created meanwhile avoid node 2, as those of the coordinators do."""
        self.kafka = self.cluster.kill(2, self.first.address)
        self.kafka.await_coordinators()
        yield self.kafka
        self.cluster.revive(2, self.kafka)

    def await_leader(self, topic: str, node: int) -> None:
        wait_for(lambda: self._newcomer().leaders(topic) == {0: node}, f"node {node} to lead {topic}")

    def fence(self, prefix: str) -> int:
        """Aborts the open transactions whose ids begin so, and returns their number."""
        names = Probe({node: self.cluster.ports[node] for node in (1, 2)}).ongoing(prefix)
        for name in names:
            self.kafka.transactional_producer(name)
        return len(names)

    def _newcomer(self) -> Kafka:
        """Knows only node 1, so it is not node 2 that answers."""
        return Kafka(self.first.address)


@contextmanager
def two_brokers(folder: Path) -> Iterator[TwoBrokers]:
    cluster, controller = Cluster(folder, 2), free_port()
    with (
        closing(BrokerProxy(controller)) as link,
        closing(BrokerProxy(cluster.ports[1])) as first,
        closing(BrokerProxy(cluster.ports[2])) as second,
    ):
        cluster.settings[1] |= node_settings(1, cluster.ports[1], {1: controller})
        cluster.settings[2] = cluster.settings[1] | {
            "node.id": "2",
            "process.roles": "broker",
            "listeners": f"PLAINTEXT://{HOST}:{cluster.ports[2]}",
            "advertised.listeners": f"PLAINTEXT://{second.address}",
            "controller.quorum.voters": f"1@{link.address}",
        }
        # Without the controller's address, node 2 would learn the way around the link.
        cluster.settings[1]["advertised.listeners"] = f"PLAINTEXT://{first.address},CONTROLLER://{link.address}"
        with cluster.running():
            yield TwoBrokers(cluster, Kafka(first.address), first, second, link)
