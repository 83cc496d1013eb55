"""A lone broker that stands still for longer than its session, as in a long garbage collection."""

import signal
import time

from support.cluster import Cluster
from support.events import good
from support.kafka import Kafka
from support.processes import wait_for


def test_every_client_finds_a_lone_broker_again_after_it_was_fenced(new_pipeline, tmp_path):
    cluster = Cluster(tmp_path, 1)
    # The broker stays fenced until its next heartbeat, and lists no brokers meanwhile.
    cluster.settings[1] |= {"broker.heartbeat.interval.ms": "2000"}
    with cluster.running() as kafka:
        pipeline, broker = new_pipeline(on=kafka), cluster.nodes[1]
        # So that every client asks during that time.
        pipeline.config["kafka"]["properties"]["topic.metadata.refresh.interval.ms"] = "200"
        replica = pipeline.start(WEIRGATE__LOG__LEVEL="info,weirgate::kafka::bootstrap=debug")
        pipeline.judge(*good(5))
        # It is chance whether the controller fences the waking broker before it hears from it.
        for _ in range(45):
            broker.process.send_signal(signal.SIGSTOP)
            time.sleep(6)
            broker.process.send_signal(signal.SIGCONT)
            time.sleep(4)
            if is_stranded := "tries the bootstrap servers again" in replica.log():
                break

        # The test's own clients may have lost the broker too.
        pipeline.kafka = Kafka(kafka.bootstrap)
        assert pipeline.judge(*good(5)) == ["clean"] * 5
        resumed = time.time()
        wait_for(lambda: replica.metric("ledger_lag_seconds") < time.time() - resumed, "the clock to move")
        replica.await_metric("holding", 0)
        assert is_stranded, "no pause has cost a client its broker"
