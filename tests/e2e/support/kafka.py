"""A cluster as its users see it, through Confluent's client."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka import admin as api

from .processes import wait_for

Header = tuple[str, bytes | None]
_TIMEOUT = 60
#: A listing waits this long for a dead broker.
_GROUP_TIMEOUT = 10


class Record(NamedTuple):
    """The last three fields are known once it is sent. A `partition` given before that is obeyed."""

    value: bytes | None
    key: bytes | None = None
    headers: tuple[Header, ...] = ()
    timestamp: int = 0
    partition: int = -1
    topic: str = ""
    offset: int = -1

    @property
    def source(self) -> str:
        return f"{self.topic}:{self.partition}:{self.offset}"

    def header(self, name: str) -> str | None:
        value = dict(self.headers).get(name)
        return None if value is None else value.decode()


class Kafka:
    def __init__(self, bootstrap: str, replication: int = 1) -> None:
        self.bootstrap = bootstrap
        self._replication = replication
        self.admin = api.AdminClient(self.settings())

    def settings(self, **more: Any) -> dict[str, Any]:
        """Client settings. Underscores in the names of `more` stand for dots."""
        common = {"bootstrap.servers": self.bootstrap, "logger": logging.getLogger("kafka")}
        return common | {name.replace("_", "."): value for name, value in more.items()}

    def create(self, topic: str, partitions: int = 1, config: Mapping[str, str] | None = None) -> None:
        finish(
            self.admin.create_topics([api.NewTopic(topic, partitions, self._replication, config=dict(config or {}))])
        )
        wait_for(lambda: self.partitions(topic) == partitions, f"topic {topic}", interval=0.02)

    def grow(self, topic: str, partitions: int, replicas: list[int] | None = None) -> None:
        """With `replicas`, it must grow by one partition."""
        assignment = {"replica_assignment": [replicas]} if replicas else {}
        finish(self.admin.create_partitions([api.NewPartitions(topic, partitions, **assignment)]))
        wait_for(lambda: self.partitions(topic) == partitions, f"{partitions} partitions of {topic}")

    def topics(self) -> list[str]:
        return list(self.admin.list_topics(timeout=_TIMEOUT).topics)

    def partitions(self, topic: str) -> int:
        return len(self.leaders(topic))

    def leaders(self, topic: str, timeout: float = _TIMEOUT) -> dict[int, int]:
        """By partition. -1 for one that has no leader."""
        partitions = self.admin.list_topics(topic, timeout=timeout).topics[topic].partitions
        return {number: partition.leader for number, partition in partitions.items()}

    def config(self, topic: str) -> dict[str, str]:
        (entries,) = finish(self.admin.describe_configs([api.ConfigResource(api.ResourceType.TOPIC, topic)]))
        return {name: entry.value for name, entry in entries.items()}

    def configure(self, topic: str, name: str, value: str) -> None:
        entry = api.ConfigEntry(name, value, incremental_operation=api.AlterConfigOpType.SET)
        resource = api.ConfigResource(api.ResourceType.TOPIC, topic, incremental_configs=[entry])
        finish(self.admin.incremental_alter_configs([resource]))

    def start_offsets(self, topic: str) -> list[int]:
        return self._offsets(topic, api.OffsetSpec.earliest(), IsolationLevel.READ_UNCOMMITTED)

    def end_offsets(self, topic: str, isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED) -> list[int]:
        return self._offsets(topic, api.OffsetSpec.latest(), isolation)

    def delete_before(self, topic: str, partition: int, offset: int) -> None:
        """As retention would."""
        finish(self.admin.delete_records([TopicPartition(topic, partition, offset)]))

    def has_open_transaction(self, topic: str) -> bool:
        written = self.end_offsets(topic)
        stable = self.end_offsets(topic, IsolationLevel.READ_COMMITTED)
        return any(a < b for a, b in zip(stable, written, strict=True))

    def _offsets(self, topic: str, spec: api.OffsetSpec, isolation: IsolationLevel) -> list[int]:
        asked = {TopicPartition(topic, partition): spec for partition in range(self.partitions(topic))}
        answers = self.admin.list_offsets(asked, isolation_level=isolation, request_timeout=_TIMEOUT)
        return [answers[partition].result().offset for partition in asked]

    def producer(self, **settings: Any) -> Producer:
        """Spreads keyless records over all partitions, however few they are."""
        return Producer(self.settings(enable_idempotence=True, sticky_partitioning_linger_ms=0, **settings))

    def send(self, topic: str, records: Iterable[Record | bytes], **settings: Any) -> list[Record]:
        return send(self.producer(**settings) if settings else self._usual_producer, topic, records)

    def transactional_producer(self, name: str) -> Producer:
        producer = self.producer(transactional_id=name, transaction_timeout_ms=600_000)
        producer.init_transactions(_TIMEOUT)
        return producer

    @cached_property
    def _usual_producer(self) -> Producer:
        return self.producer()

    def read(self, topic: str, isolation: str = "read_committed", **more: Any) -> Iterator[Record]:
        """Everything that the topic holds now, in order within each partition."""
        settings = self.settings(
            group_id="reader",
            isolation_level=isolation,
            enable_auto_commit=False,
            enable_partition_eof=True,
            fetch_wait_max_ms=20,
            fetch_queue_backoff_ms=10,
            **more,
        )
        consumer = Consumer(settings)
        try:
            unread = set(consumer.list_topics(topic, timeout=_TIMEOUT).topics[topic].partitions)
            consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
            last = dict.fromkeys(unread, -1)
            while unread:
                messages: list[Any] = consumer.consume(10_000, timeout=0.02)
                for m in messages:
                    if (error := m.error()) is None:
                        partition, offset = m.partition(), m.offset()
                        # Or a record that the client fetched twice would be blamed on the gate.
                        if offset <= last[partition]:
                            raise RuntimeError(f"the reader went back to {topic}:{partition}:{offset}")
                        last[partition] = offset
                        headers = tuple(m.headers() or ())
                        yield Record(m.value(), m.key(), headers, m.timestamp()[1], partition, topic, offset)
                    elif error.code() == KafkaError._PARTITION_EOF:
                        unread.discard(m.partition())
                    else:
                        raise KafkaException(error)
        finally:
            consumer.close()

    def count(self, topic: str, isolation: str = "read_committed", **settings: Any) -> int:
        return sum(1 for _ in self.read(topic, isolation, **settings))

    # Groups are reached through a consumer and the older listing call. librdkafka's newer admin calls for them
    # crash or hang when the coordinator is loading or has moved.

    def group(self, name: str) -> Any:
        """Its `broker` is its coordinator. Raises if no broker answers for it."""
        for group in self.admin.list_groups(name, timeout=_GROUP_TIMEOUT):
            if not group.error:
                return group
        raise KafkaException(KafkaError(KafkaError.COORDINATOR_NOT_AVAILABLE))

    def members(self, group: str) -> list[str]:
        """Their client ids."""
        return [member.client_id for member in self.group(group).members]

    def group_offsets(self, group: str, topic: str) -> list[int]:
        """Negative for a partition without one."""
        partitions = [TopicPartition(topic, partition) for partition in range(self.partitions(topic))]
        # Otherwise the answer would wait for open transactions.
        with closing(self._outsider(group, isolation_level="read_uncommitted")) as consumer:
            return [found.offset for found in consumer.committed(partitions, _GROUP_TIMEOUT)]

    def set_group_offsets(self, group: str, topic: str, offsets: Iterable[int]) -> None:
        """Kafka allows this only while the group has no members."""
        partitions = [TopicPartition(topic, partition, offset) for partition, offset in enumerate(offsets)]
        with closing(self._outsider(group)) as consumer:
            _await_coordinator(consumer, partitions)
            for partition in consumer.commit(offsets=partitions, asynchronous=False):
                if partition.error:
                    raise KafkaException(partition.error)

    def await_coordinators(self) -> None:
        """A new broker makes its topics for groups and transactions on first use, which takes seconds."""
        for group in "abcdef":
            with closing(self._outsider(group)) as consumer:
                _await_coordinator(consumer, [TopicPartition("any", 0)])
        self.transactional_producer(f"first-{os.getpid()}")

    def _outsider(self, group: str, **settings: Any) -> Consumer:
        """A consumer that does not join `group`."""
        return Consumer(self.settings(group_id=group, enable_auto_commit=False, **settings))

    @contextmanager
    def refusing_writes(self, topic: str) -> Iterator[None]:
        rules = [
            (api.AclOperation.ALL, api.AclPermissionType.ALLOW),
            (api.AclOperation.WRITE, api.AclPermissionType.DENY),
        ]
        place = (api.ResourceType.TOPIC, topic, api.ResourcePatternType.LITERAL, "User:*", "*")
        for rule in rules:
            finish(self.admin.create_acls([api.AclBinding(*place, *rule)]))
        wait_for(lambda: not self._may_write(topic), f"{topic} to refuse writes")
        try:
            yield
        finally:
            for rule in reversed(rules):
                finish(self.admin.delete_acls([api.AclBindingFilter(*place, *rule)]))

    def _may_write(self, topic: str) -> bool:
        (described,) = finish(self.admin.describe_topics(TopicCollection([topic]), include_authorized_operations=True))
        return api.AclOperation.WRITE in described.authorized_operations


def send(producer: Producer, topic: str, records: Iterable[Record | bytes]) -> list[Record]:
    """Returns the records in the order given, each with the place where the broker put it."""
    sent = [Record(record) if isinstance(record, bytes) else record for record in records]

    def note(index: int, error: KafkaError | None, m: Any) -> None:
        if error:
            raise KafkaException(error)
        place = {"topic": topic, "partition": m.partition(), "offset": m.offset(), "timestamp": m.timestamp()[1]}
        sent[index] = sent[index]._replace(**place)

    for index, (value, key, headers, timestamp, partition, *_) in enumerate(sent):
        delivered = partial(note, index)
        producer.produce(
            topic, value, key, partition, on_delivery=delivered, timestamp=timestamp, headers=list(headers)
        )
        if index % 10_000 == 9_999:
            producer.flush()
    if producer.flush(_TIMEOUT):
        raise TimeoutError(f"records for {topic} were not delivered")
    return sent


def finish(futures: Mapping[Any, "Future[Any]"]) -> list[Any]:
    return [future.result(_TIMEOUT) for future in futures.values()]


def _await_coordinator(consumer: Consumer, partitions: list[TopicPartition]) -> None:
    def is_coordinated() -> bool:
        with suppress(KafkaException):
            return bool(consumer.committed(partitions, _GROUP_TIMEOUT))
        return False

    wait_for(is_coordinated, "a group's coordinator")
