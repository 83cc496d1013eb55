//! Names a worker's transactional ids, and looks after those that it has retired.
//!
//! Kafka 4.3 and 4.4 drop a marker whose partition has no leader. That transaction then hangs until its producer's
//! next marker, and an operator could only abort it, even if it was committed. So a retired id is recalled for that,
//! unless the transaction is known to be aborted, and retired again as soon as it has served.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::gate::{Gate, Offsets};
use super::state_folder::Memo;
use super::threads::Threads;
use super::transactions::{Begun, OpenTransactions, PATIENCE, ends_and_stable};
use crate::kafka::{Cluster, producer_at};
use crate::stored::Stream;
use crate::value::Hold;
use crate::worker::{ProducerNames, Renaming, Trail};

const LOOK_INTERVAL: Duration = Duration::from_secs(5);
/// A follower that lags holds a marker up for 45 s at most, by default.
const HANGS_AFTER: Duration = Duration::from_secs(50);
/// Those that are due for a recall take turns, as one may wait long for a write to its partition.
const LOOKS_IN_A_TURN: usize = 6;
/// In an outage, later ones find the partition without a leader, and leave nothing there.
const MOST_RETIRED: usize = 64;
/// What workers write, apart from the claims, which are settled before a name is retired.
const STREAMS: [Stream; 7] = [
    Stream::Clean,
    Stream::Quarantine,
    Stream::Status,
    Stream::Positions,
    Stream::Tallies,
    Stream::Books,
    Stream::Board,
];

/// What a worker leaves for the one that replaces it. A name is the stem and a random serial.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Serials {
    present: Option<u64>,
    /// Those whose markers are not known to have arrived, oldest first.
    retired: Vec<(u64, Trail)>,
}

#[derive(Default)]
struct Roll {
    serials: Serials,
    /// The retired one that is to be in use. It stays among the retired.
    wanted: Option<u64>,
}

#[derive(Clone)]
pub struct Names {
    stem: String,
    memo: Memo,
    roll: Arc<Mutex<Roll>>,
}

impl Names {
    pub fn new(stage: &str, instance: &str, memo: Memo) -> Names {
        let roll = Roll { serials: memo.read().unwrap_or_default(), wanted: None };
        Names { stem: format!("{stage}.{instance}"), memo, roll: Arc::new(roll.into()) }
    }

    fn name(&self, serial: u64) -> String {
        format!("{}.{serial:016x}", self.stem)
    }
}

impl Serials {
    fn retire(&mut self, serial: u64, trail: Trail) {
        match self.retired.iter().position(|(retired, _)| *retired == serial) {
            Some(recalled) => self.retired[recalled].1.extend(trail),
            None if self.retired.len() < MOST_RETIRED => self.retired.push((serial, trail)),
            None => {}
        }
    }

    fn is_retired(&self, serial: Option<u64>) -> bool {
        self.retired.iter().any(|(retired, _)| Some(*retired) == serial)
    }
}

impl ProducerNames for Names {
    fn inherited(&mut self) -> Option<String> {
        self.roll.lock().serials.present.map(|serial| self.name(serial))
    }

    fn due(&mut self) -> Option<Renaming> {
        let Roll { serials, wanted } = &*self.roll.lock();
        match *wanted {
            Some(_) if *wanted == serials.present => None,
            Some(_) => Some(Renaming::Recall),
            None => serials.is_retired(serials.present).then_some(Renaming::Fresh),
        }
    }

    fn rename(&mut self, renaming: Renaming, trail: Option<Trail>) -> String {
        let mut roll = self.roll.lock();
        let Roll { serials, wanted } = &mut *roll;
        if let Some((present, trail)) = serials.present.zip(trail) {
            serials.retire(present, trail);
        }
        // After an abort, even a recalled one waits for the next look.
        *wanted = wanted.filter(|_| renaming == Renaming::Recall);
        let recalled = *wanted;
        let serial = *serials.present.insert(recalled.unwrap_or_else(|| fastrand::u64(..)));
        let serials = serials.clone();
        drop(roll);
        self.memo.write(&serials);
        let name = self.name(serial);
        if recalled.is_some() {
            tracing::warn!(name, "a transaction hangs, so the producer that has left it is used again");
        }
        name
    }
}

/// Finds out what has become of the retired producers' transactions.
#[derive(Default)]
struct Review {
    transactions: OpenTransactions,
    /// Where the partitions ended at the last look, and who was out of use before that.
    last: Option<(Offsets, Vec<u64>)>,
    looks: usize,
}

impl Review {
    /// `look` gives the high watermarks, and then the last stable offsets. Returns a hold while readers wait for a
    /// retired producer's transaction.
    fn run(
        &mut self,
        roll: &Mutex<Roll>,
        now: Instant,
        look: impl FnOnce() -> anyhow::Result<(Offsets, Offsets)>,
        producer_at: impl Fn(&str, i32, i64) -> Option<i64>,
    ) -> Option<Hold> {
        let Serials { present, retired } = roll.lock().serials.clone();
        // Until every partition has a leader, an open transaction may just be waiting for its marker.
        let Some(Ok((ends, stable))) = (!retired.is_empty()).then(look) else {
            *self = Review::default();
            return None;
        };
        self.transactions.note(&ends, &stable, now);
        let hanging = self.transactions.older_than(HANGS_AFTER, now, &producer_at);
        let overdue = self.transactions.older_than(PATIENCE, now, &producer_at);
        // First one that an operator is right to abort, which may let a recall commit the others.
        let aborted = retired.iter().find_map(|(_, trail)| aborted_among(&overdue, trail));
        let hold = aborted.or_else(|| retired.iter().find_map(|(_, trail)| of(&overdue, trail).next()));
        let hold = hold.map(Begun::hold);
        let unused = retired.iter().map(|(serial, _)| *serial).filter(|serial| Some(*serial) != present);
        let is_passed =
            |ends: &Offsets| ends.iter().all(|(partition, end)| stable.get(partition) >= Some(end));
        let last = self.last.replace((ends, unused.collect()));
        let settled = last.filter(|(ends, _)| is_passed(ends)).map(|(_, unused)| unused).unwrap_or_default();

        let Roll { serials: Serials { present, retired }, wanted } = &mut *roll.lock();
        retired.retain(|(serial, _)| !settled.contains(serial) || Some(*serial) == *present);
        // A recalled producer's commits would also commit what it has aborted.
        let is_due = |trail| of(&hanging, trail).next().is_some() && aborted_among(&overdue, trail).is_none();
        let due = Vec::from_iter(retired.iter().filter(|(_, trail)| is_due(trail)));
        *wanted = (self.looks / LOOKS_IN_A_TURN).checked_rem(due.len()).map(|turn| due[turn].0);
        self.looks += 1;
        hold
    }
}

fn of<'a>(open: &'a [Begun], trail: &Trail) -> impl Iterator<Item = &'a Begun> + use<'a> {
    let producer_id = trail.producer_id;
    open.iter().filter(move |begun| begun.producer_id == producer_id)
}

fn aborted_among<'a>(open: &'a [Begun], trail: &Trail) -> Option<&'a Begun> {
    of(open, trail).find(|begun| trail.is_aborted(&begun.topic, begun.partition, begun.offset))
}

pub fn watch(gate: Arc<Gate>, cluster: Cluster, names: Names) -> impl FnMut(&Threads) -> Duration {
    let mut review = Review::default();
    move |_| {
        let producer =
            |topic: &str, partition, offset| producer_at(cluster.connection(), topic, partition, offset);
        let look = || ends_and_stable(&gate, &cluster, |stream| STREAMS.contains(&stream));
        let hold = review.run(&names.roll, Instant::now(), look, producer);
        gate.holds.set(&names.stem, hold);
        LOOK_INTERVAL
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::super::state_folder::StateDir;
    use super::*;

    fn names_in(folder: &tempfile::TempDir) -> Names {
        Names::new("gate", "one", StateDir::new(Some(folder.path()), "one").memo("usage", "gate"))
    }

    fn trail(producer_id: i64) -> Option<Trail> {
        Some(Trail { producer_id, committed: None })
    }

    /// The names that are recalled while a transaction of each trail hangs, at offset 5 of the partition that is its id.
    fn recalled(trails: &[Trail]) -> BTreeSet<usize> {
        let (folder, mut now, mut review) = (tempfile::tempdir().unwrap(), Instant::now(), Review::default());
        let (mut names, mut recalled) = (names_in(&folder), BTreeSet::new());
        let mut used = vec![names.rename(Renaming::Fresh, None)];
        used.extend(trails.iter().map(|trail| names.rename(Renaming::Fresh, Some(trail.clone()))));
        let at = |offset| trails.iter().map(|of| (("clean".into(), of.producer_id as i32), offset)).collect();
        for _ in 0..LOOKS_IN_A_TURN * trails.len() {
            now += HANGS_AFTER;
            review.run(&names.roll, now, || Ok((at(9), at(5))), |_, partition, _| Some(partition.into()));
            if names.due() == Some(Renaming::Recall) {
                let name = names.rename(Renaming::Recall, None);
                recalled.extend(used.iter().position(|used| *used == name));
            }
        }
        recalled
    }

    #[test]
    fn each_name_whose_hanging_transaction_may_be_committed_has_its_turn() {
        let until = |id: i32, topic: &str, end| Trail {
            producer_id: id.into(),
            committed: Some(vec![(topic.into(), id, end)]),
        };
        let mut trails = [0, 1, 2, 3, 4].map(|id| until(id, "clean", 5));
        trails[1].extend(until(1, "clean", 6));
        trails[2].extend(until(2, "status", 6));
        trails[3].extend(trail(3).unwrap());
        trails[4] = until(4, "clean", 6);
        trails[4].extend(until(4, "status", 1));
        assert_eq!(recalled(&trails), BTreeSet::from([1, 3, 4]));
    }

    #[test]
    fn a_successor_inherits_the_last_name_and_no_name_comes_twice() {
        let folder = tempfile::tempdir().unwrap();
        let mut names = names_in(&folder);
        assert_eq!(names.inherited(), None);
        let used = [None, trail(1)].map(|id| names.rename(Renaming::Fresh, id));
        let mut successor = names_in(&folder);
        assert_eq!(successor.inherited().as_ref(), Some(&used[1]));
        assert!(used[0] != used[1] && !used.contains(&successor.rename(Renaming::Fresh, trail(2))));
    }

    #[test]
    fn a_name_is_recalled_just_while_its_own_transaction_hangs() {
        let (folder, mut now, mut review) = (tempfile::tempdir().unwrap(), Instant::now(), Review::default());
        let used = [None, trail(1), trail(2)].map(|id| names_in(&folder).rename(Renaming::Fresh, id));
        let mut names = names_in(&folder);
        // Each producer's transaction begins at the offset that is its id.
        let mut due_at = |names: &mut Names, stable| {
            now += HANGS_AFTER;
            let at = |offset| Offsets::from([(("clean".into(), 0), offset)]);
            review.run(&names.roll, now, || Ok((at(9), at(stable))), |_, _, offset| Some(offset));
            names.due()
        };
        assert_eq!([0, 0, 2].map(|stable| due_at(&mut names, stable)), [None; 3]);
        assert_eq!(due_at(&mut names, 2), Some(Renaming::Recall));
        assert_eq!(names.rename(Renaming::Recall, trail(3)), used[1]);
        assert_eq!([2, 9].map(|stable| due_at(&mut names, stable)), [None, Some(Renaming::Fresh)]);
        assert!(!used.contains(&names.rename(Renaming::Fresh, trail(2))));
        assert_eq!([9; 2].map(|stable| due_at(&mut names, stable)), [None; 2]);
        assert_eq!(names.roll.lock().serials.retired, []);
    }
}
