"""Accounts for every input record in the clean and quarantine topics. It shares no code with the gate."""

import itertools
import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from .events import event_id
from .kafka import Record

CLEAN = "clean"
DUPLICATE = "duplicate"
_QUARANTINE_HEADERS = ["weirgate.verdict", "weirgate.source", "weirgate.contract", "weirgate.owner"]
#: More than all inputs have together.
_PARTITIONS = 4096


@dataclass(frozen=True)
class Replays:
    """What may become of quarantined records. Each function takes a record of the quarantine topic."""

    #: The record as it may pass.
    mend: Callable[[Record], Record]
    #: Whether it must have passed in the end.
    is_due: Callable[[Record], bool]
    #: Whether its outcome is allowed, though it deserves another, as when it came before its customer.
    excuses: Callable[[Record], bool]


@dataclass
class Audit:
    """Each list of faults names records by `topic:partition:offset`."""

    #: Whether `out_of_order` counts among the faults.
    ordered: bool
    inputs: int = 0
    clean: int = 0
    #: Those of the clean records that came by way of quarantine.
    replayed: int = 0
    #: The ids in the clean topic.
    passed: set[Hashable] = field(default_factory=set, repr=False)
    #: Records of the quarantine topic, by the input that they name.
    quarantined: dict[str, Record] = field(default_factory=dict)
    #: Inputs that are in neither topic, or whose replay is due and has not passed.
    lost: list[str] = field(default_factory=list)
    #: Outputs that repeat an input, or an id in the clean topic.
    twice: list[str] = field(default_factory=list)
    #: Outputs whose key, value, timestamp or headers are those of no input.
    altered: list[str] = field(default_factory=list)
    #: Inputs with an outcome that they do not deserve.
    misjudged: list[str] = field(default_factory=list)
    #: Clean records that a consumer may get after a later one of the same key and input partition.
    out_of_order: list[str] = field(default_factory=list)

    def findings(self) -> dict[str, list[str]]:
        kinds = {"lost": self.lost, "twice": self.twice, "altered": self.altered, "misjudged": self.misjudged}
        return kinds | {"out of order": self.out_of_order}

    def faults(self) -> dict[str, list[str]]:
        kinds = self.findings()
        if not self.ordered:
            del kinds["out of order"]
        return {kind: places for kind, places in kinds.items() if places}

    def require_faultless(self) -> None:
        if faults := self.faults():
            found = "; ".join(f"{len(places)} {kind}, such as {places[:3]}" for kind, places in faults.items())
            raise AssertionError(f"of {self.inputs} input records: {found}")

    def outcome(self, sent: Record) -> str:
        """`clean`, `duplicate`, or the codes of the record's violations joined by `+`."""
        return outcome_of(self.quarantined[sent.source]) if sent.source in self.quarantined else CLEAN

    def outcomes(self) -> Counter[str]:
        return +Counter({CLEAN: self.clean}) + Counter(map(outcome_of, self.quarantined.values()))


def violations(quarantined: Record) -> list[dict[str, str]]:
    return list(json.loads(quarantined.header("weirgate.violations") or "[]"))


def outcome_of(quarantined: Record) -> str:
    if quarantined.header("weirgate.verdict") == DUPLICATE:
        return DUPLICATE
    return "+".join(sorted(violation["code"] for violation in violations(quarantined)))


def audit(
    inputs: Iterable[Record],
    clean: Iterable[Record],
    quarantine: Iterable[Record],
    identify: Callable[[bytes | None], Hashable] = event_id,
    deserves: Callable[[Record], str] | None = None,
    ordered: bool = True,
    replays: Replays | None = None,
) -> Audit:
    """`deserves` gives the outcome of a record when it is the first with its id.

    Without `replays`, a replay must be among the `inputs`.
    """
    result = Audit(ordered)
    _index_quarantine(result, quarantine)
    awaited = _match_inputs(result, inputs, deserves, replays)
    _match_clean(result, clean, awaited, identify, replays)
    result.lost = awaited.sources()
    for source, record in result.quarantined.items():
        identity = identify(record.value)
        if identity is None or identity in result.passed:
            continue
        if outcome_of(record) == DUPLICATE:
            result.misjudged.append(source)
        elif replays and replays.is_due(record) and not is_replay(record):
            result.lost.append(source)
    return result


def is_replay(record: Record) -> bool:
    return record.header("weirgate.replay") is not None


def _content(record: Record) -> int:
    """A 64-bit digest of all that must be forwarded unchanged, so that millions of records fit in memory."""
    value, key, headers, timestamp = record[:4]
    theirs = headers and tuple(header for header in headers if not header[0].startswith("weirgate."))
    return hash((key, value, timestamp, theirs))


def _index_quarantine(result: Audit, quarantine: Iterable[Record]) -> None:
    for record in quarantine:
        names = [name for name, _ in record.headers]
        source = record.header("weirgate.source") or ""
        if any(names.count(name) != 1 for name in _QUARANTINE_HEADERS) or not outcome_of(record):
            result.altered.append(record.source)
        elif result.quarantined.setdefault(source, record) is not record:
            result.twice.append(record.source)


class _Awaited:
    """The inputs that must be in the clean topic. Each has a place: its offset and its partition in one number."""

    def __init__(self) -> None:
        #: Numbers each `topic:partition:`.
        self.partitions: dict[str, int] = {}
        #: By content, the place of the next input with it, and those of any later ones.
        self.next: dict[int, int] = {}
        self.later: dict[int, list[int]] = {}

    def sources(self) -> list[str]:
        names = list(self.partitions)
        places = itertools.chain(self.next.values(), *self.later.values())
        return [f"{names[place % _PARTITIONS]}{place // _PARTITIONS}" for place in places]

    def untraceable(self) -> set[int]:
        """Equal records in several input partitions: nothing tells which of them a clean one is."""
        return {
            content
            for content, places in self.later.items()
            if any((place - self.next[content]) % _PARTITIONS for place in places)
        }


def _match_inputs(
    result: Audit, inputs: Iterable[Record], deserves: Callable[[Record], str] | None, replays: Replays | None
) -> _Awaited:
    awaited, unclaimed = _Awaited(), dict(result.quarantined)
    topic, partition, prefix, number = None, None, "", 0
    for record in inputs:
        result.inputs += 1
        if record.partition != partition or record.topic != topic:
            topic, partition = record.topic, record.partition
            prefix = f"{topic}:{partition}:"
            number = awaited.partitions.setdefault(prefix, len(awaited.partitions))
        source, content = f"{prefix}{record.offset}", _content(record)
        copy, outcome = unclaimed.pop(source, None), CLEAN
        if copy is None:
            place = record.offset * _PARTITIONS + number
            if content in awaited.next:
                awaited.later.setdefault(content, []).append(place)
            else:
                awaited.next[content] = place
        else:
            outcome = outcome_of(copy)
            if _content(copy) != content and copy.header("weirgate.stub") is None:
                result.altered.append(copy.source)
        is_deserved = not deserves or deserves(record) == (CLEAN if outcome == DUPLICATE else outcome)
        if not is_deserved and not (replays and copy and replays.excuses(copy)):
            result.misjudged.append(source)
    for source, copy in unclaimed.items():
        if not (replays and is_replay(copy)):
            result.altered.append(copy.source)
        elif outcome_of(copy) != DUPLICATE and not replays.excuses(copy):
            result.misjudged.append(source)
    return awaited


class _Order:
    """Follows each key of each input partition through the clean topic."""

    def __init__(self) -> None:
        #: By key and input partition, the clean partition that it went to and its highest place there.
        self._latest: dict[tuple[bytes | None, int], tuple[int, int]] = {}

    def follows(self, record: Record, place: int) -> bool:
        line = (record.key, place % _PARTITIONS)
        latest = self._latest.get(line)
        # Two partitions have no order between them.
        if latest and (record.partition != latest[0] or place < latest[1]):
            return False
        self._latest[line] = (record.partition, place)
        return True


def _match_clean(
    result: Audit,
    clean: Iterable[Record],
    awaited: _Awaited,
    identify: Callable[[bytes | None], Hashable],
    replays: Replays | None,
) -> None:
    """Empties `awaited` of what is found."""
    order, untraceable, passed = _Order(), awaited.untraceable(), result.passed
    # No id in `passed` gives away a repeat of these: what is in quarantine, and clean records that have no id.
    published = {_content(record) for record in result.quarantined.values()}
    for record in clean:
        result.clean += 1
        content, identity = _content(record), identify(record.value)
        replayed = record.header("weirgate.replay") if record.headers else None
        is_repeat = identity is not None and identity in passed
        if replays and replayed is not None:
            original = result.quarantined.get(replayed)
            is_known = original is not None and _content(replays.mend(original)) == content
            result.replayed += 1
        elif (place := awaited.next.pop(content, None)) is not None:
            is_known = True
            if later := awaited.later.get(content):
                awaited.next[content] = later.pop(0)
            has_order = record.key is not None and replayed is None and content not in untraceable
            if has_order and not order.follows(record, place):
                result.out_of_order.append(record.source)
        else:
            is_known, is_repeat = False, is_repeat or content in published
        if is_repeat:
            result.twice.append(record.source)
        elif not is_known:
            result.altered.append(record.source)
        elif identity is None:
            published.add(content)
        passed.add(identity)
