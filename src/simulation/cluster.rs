//! What all simulated workers share: the broker, the groups, time, and the faults that are under way.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::broker::{Broker, CLAIMS, Place, Topic};
use super::{Sabotage, Seen};
use crate::stored::{BOOKMARK_KEY, Stream, Trim};
use crate::value::{Owned, Time, TopicPartition};
use crate::worker::Trail;

pub const START: Time = Time(1_773_144_000_000);
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);
/// After this an operator settles a transaction whose marker was lost.
const OPERATOR_DELAY: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct GroupState {
    pub generation: u32,
    pub members: BTreeSet<u32>,
    pub topics: Vec<Topic>,
    /// Each with the generation that gave it to its owner.
    pub owners: BTreeMap<TopicPartition, (u32, u32)>,
}

pub struct Cluster {
    pub broker: Broker,
    pub groups: BTreeMap<String, GroupState>,
    pub next_member: u32,
    pub input_partitions: i32,
    pub now: Time,
    pub random: fastrand::Rng,
    pub trims: Vec<Trim>,
    pub has_faults: bool,
    pub keeps_disk_faults: bool,
    pub sabotage: Option<Sabotage>,
    /// A partition that nobody can fetch until a time.
    pub starved: Option<(Place, Time)>,
    /// Until a time, a partition's former leader may answer, with the end that it last knew.
    pub deposed: Option<(Place, i64, Time)>,
    /// Requests to commit that the network still has, by producer and epoch.
    pub late_commits: Vec<(String, u32)>,
    /// The producers and epochs that have had such a request.
    pub spent: BTreeSet<(String, u32)>,
    /// By producer, whether the marker that the claims lack is a commit, and when it was lost.
    pub lost_markers: BTreeMap<String, (bool, Time)>,
    /// By stage and replica, what a worker leaves for its successor.
    pub last_names: BTreeMap<String, String>,
    /// What each retired name has left, in order.
    pub trails: Vec<Trail>,
    /// It refuses every transaction that writes to it.
    pub refusing: Option<Stream>,
    /// A copy of some replica's files.
    pub backup: BTreeMap<String, Vec<u8>>,
    pub seen: Seen,
}

impl Cluster {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Cluster {
        Cluster {
            broker: Broker::default(),
            groups: BTreeMap::new(),
            next_member: 0,
            input_partitions: 3,
            now: START,
            random: fastrand::Rng::with_seed(seed),
            trims: Vec::new(),
            has_faults: true,
            keeps_disk_faults: false,
            sabotage,
            starved: None,
            deposed: None,
            late_commits: Vec::new(),
            spent: BTreeSet::new(),
            lost_markers: BTreeMap::new(),
            last_names: BTreeMap::new(),
            trails: Vec::new(),
            refusing: None,
            backup: BTreeMap::new(),
            seen: Seen::new(),
        }
    }

    pub fn note(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    pub fn chance(&mut self, one_in: u32) -> bool {
        self.has_faults && self.random.u32(..one_in) == 0
    }

    pub fn strikes(&mut self, one_in: u32, fault: &'static str) -> bool {
        self.chance(one_in).then(|| self.note(fault)).is_some()
    }

    pub fn is_starved(&self, place: Place) -> bool {
        self.has_faults && self.starved.is_some_and(|(starved, until)| starved == place && self.now < until)
    }

    /// The end that a deposed leader reports, if this request reaches one.
    pub fn stale_end(&mut self, place: Place) -> Option<i64> {
        let (_, end, _) =
            self.deposed.filter(|(deposed, _, until)| *deposed == place && self.now < *until)?;
        let extent = self.broker.extent(place);
        (extent.contains(&end) && self.strikes(2, "deposed leader")).then_some(end)
    }

    pub fn is_current(&self, producer: &str, epoch: u32) -> bool {
        self.broker.producers.get(producer).is_some_and(|known| known.epoch == epoch)
    }

    /// Ends a producer's transaction, and may lose its marker on the claims.
    pub fn end(&mut self, producer: &str, commit: bool) {
        let transaction = &self.broker.producers[producer].transaction;
        let has_claims = transaction.as_ref().is_some_and(|(_, places)| places.contains(&CLAIMS));
        if has_claims && self.lost_markers.remove(producer).is_some() {
            self.note("marker repeated");
        }
        let is_dropped = has_claims && self.strikes(60, "dropped marker");
        if is_dropped {
            self.lost_markers.insert(producer.into(), (commit, self.now));
        }
        self.broker.end(producer, commit, is_dropped.then_some(CLAIMS));
    }

    /// Just before a producer is fenced, one more of its writes may reach the claims, and the abort's marker be lost.
    pub fn write_late(&mut self, producer: &str) {
        let may_write = producer.starts_with("gate") && self.broker.producers.contains_key(producer);
        if may_write && !self.lost_markers.contains_key(producer) && self.strikes(30, "late write") {
            let record = Owned { key: Some(BOOKMARK_KEY.into()), ..Owned::default() };
            self.broker.produce_in_transaction(producer, CLAIMS, record, self.now);
            self.lost_markers.insert(producer.into(), (false, self.now));
            self.broker.end(producer, false, Some(CLAIMS));
        }
    }

    /// What the brokers, the network and the operators do by themselves.
    pub fn pass_time(&mut self, millis: i64) {
        self.now.0 += millis;
        let is_overdue = |began: Time| self.now.since(began) > TRANSACTION_TIMEOUT;
        let open = self
            .broker
            .producers
            .iter()
            .filter_map(|(name, known)| Some((name, known.transaction.as_ref()?.0)));
        for name in Vec::from_iter(open.filter(|(_, began)| is_overdue(*began)).map(|(name, _)| name.clone()))
        {
            self.note("transaction timed out");
            self.broker.fence(&name);
        }
        if self.chance(4)
            && let Some((producer, epoch)) = self.late_commits.pop()
            && self.is_current(&producer, epoch)
        {
            self.end(&producer, true);
        }
        let due = self.lost_markers.extract_if(.., |_, (_, lost)| self.now.since(*lost) > OPERATOR_DELAY);
        for (producer, (commit, _)) in Vec::from_iter(due) {
            self.note("marker settled by an operator");
            self.broker.write_marker(&producer, CLAIMS, commit);
        }
    }

    /// Gives each partition to any member, whether or not its owner is listening.
    pub fn rebalance(&mut self, name: &str) {
        let Some(group) = self.groups.get_mut(name) else { return };
        group.generation += 1;
        for (topic, kind) in group.topics.iter().enumerate() {
            for partition in 0..if *kind == Topic::Input { self.input_partitions } else { 1 } {
                let Some(&owner) = self.random.choice(&group.members) else { return };
                let given = (owner, group.generation);
                let entry = group.owners.entry(TopicPartition { topic, partition }).or_insert(given);
                if entry.0 != owner {
                    *entry = given;
                }
            }
        }
    }
}
