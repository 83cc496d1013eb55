"""A broker that has lost the controller, and goes on answering for partitions that it no longer leads."""

from contextlib import closing

import pytest
from confluent_kafka.admin import NewTopic

from support import wire
from support.broker_proxy import BrokerProxy
from support.cluster import Cluster
from support.events import good
from support.kafka import Kafka, finish
from support.processes import HOST, free_port, wait_for
from support.servers import node_settings


@pytest.mark.xdist_group("late requests")
def test_a_restore_does_not_stop_at_the_end_that_a_deposed_leader_knows(new_pipeline, tmp_path):
    cluster, controller = Cluster(tmp_path, 2), free_port()
    with closing(BrokerProxy(controller)) as link:
        cluster.settings[1] |= node_settings(1, cluster.ports[1], {1: controller})
        cluster.settings[2] = cluster.settings[1] | {
            "node.id": "2",
            "process.roles": "broker",
            "listeners": f"PLAINTEXT://{HOST}:{cluster.ports[2]}",
            "controller.quorum.voters": f"1@{link.address}",
        }
        # Or node 2 would learn the way around the link.
        cluster.settings[1]["advertised.listeners"] = (
            f"PLAINTEXT://{HOST}:{cluster.ports[1]},CONTROLLER://{link.address}"
        )
        with cluster.running():
            kafka = Kafka(f"{HOST}:{cluster.ports[1]}")
            pipeline = pipeline_with_only_its_ids_on_node_2(new_pipeline, cluster, kafka)

            def end_according_to(node):
                return wire.end_offset(f"{HOST}:{cluster.ports[node]}", pipeline.own("ids"))

            replica = pipeline.start()
            pipeline.judge(*good(5))

            link.passes = lambda _: False
            wait_for(lambda: Kafka(kafka.bootstrap).leaders(pipeline.own("ids")) == {0: 1}, "a new leader")
            pipeline.judge(*good(5))
            assert end_according_to(2) < end_according_to(1)

            restores = replica.metric("restores_total")
            replica.freeze()
            wait_for(lambda: not kafka.members(pipeline.own("admit")), "the group to expel the replica")
            replica.thaw()
            replica.await_above("restores_total", restores)

            pipeline.judge(*good(5))
            assert pipeline.settle().outcomes() == {"clean": 15}


def pipeline_with_only_its_ids_on_node_2(new_pipeline, cluster, kafka):
    cluster.nodes[2].kill()
    wait_for(lambda: len(kafka.admin.list_topics(timeout=60).brokers) == 1, "node 2 to be fenced")
    kafka.await_coordinators()
    pipeline = new_pipeline(on=kafka, partitions=1, shards=1)
    pipeline.config["kafka"]["properties"]["session.timeout.ms"] = "6000"
    ids = NewTopic(pipeline.own("ids"), 1, replica_assignment=[[2, 1]], config={"retention.ms": "-1"})
    finish(kafka.admin.create_topics([ids]))
    assert pipeline.start().terminate() == 0
    cluster.revive(2, kafka)
    wait_for(lambda: kafka.leaders(pipeline.own("ids")) == {0: 2}, "node 2 to lead")
    return pipeline
