//! Tells when parts of a transactional topic were written.
//!
//! Records carry their producers' timestamps, which prove nothing. But the marker that ends each
//! transaction carries the broker's clock, and a search by time takes markers into account. So a marker
//! before the first offset of some time was written before that time, and so was all that precedes it.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::time::Duration;

use anyhow::Result;

use super::cluster::{Cluster, Point};
use super::scan::Scan;
use crate::model::Time;

/// How far back a marker is looked for at first.
const FIRST_STEP: i64 = 10_000;
const PRECISION: Duration = Duration::from_millis(100);

pub struct Markers<'a> {
    cluster: &'a Cluster,
    topic: &'a str,
}

impl<'a> Markers<'a> {
    pub fn new(cluster: &'a Cluster, topic: &'a str) -> Markers<'a> {
        Markers { cluster, topic }
    }

    /// An offset before which everything was written before `time`, if one above `floor` can be shown.
    pub fn one_before(&self, time: Time, partition: i32, floor: i64) -> Result<Option<i64>> {
        let mut end = self.cluster.offsets(&[(self.topic, partition)], Point::Time(time))?[0];
        let mut step = FIRST_STEP;
        while end > floor {
            let start = floor.max(end - step);
            if let Some(marker) = self.first_in(partition, start..end)? {
                return Ok(Some(marker));
            }
            (end, step) = (start, 2 * step);
        }
        Ok(None)
    }

    /// A time by which these partitions had been written up to these offsets. At worst, the present.
    pub fn written_by(&self, offsets: &BTreeMap<i32, i64>) -> Result<Time> {
        let partitions: Vec<_> = offsets.keys().map(|partition| (self.topic, *partition)).collect();
        let mut markers = Vec::new();
        for ((partition, offset), end) in offsets.iter().zip(self.cluster.offsets(&partitions, Point::End)?) {
            let Some(marker) = self.first_in(*partition, *offset..end)? else { return Ok(Time::now()) };
            markers.push(marker);
        }
        let (mut too_early, mut late_enough) = (Time(0), Time::now());
        while late_enough.since(too_early) > PRECISION {
            let time = Time(too_early.0.midpoint(late_enough.0));
            let firsts = self.cluster.offsets(&partitions, Point::Time(time))?;
            match markers.iter().zip(firsts).all(|(marker, first)| *marker < first) {
                true => late_enough = time,
                false => too_early = time,
            }
        }
        // A marker that was deleted meanwhile has seemed to lie before every time.
        let beginnings = self.cluster.offsets(&partitions, Point::Beginning)?;
        let are_kept = markers.iter().zip(beginnings).all(|(marker, beginning)| *marker >= beginning);
        Ok(if are_kept { late_enough } else { Time::now() })
    }

    /// Without compaction, only markers leave gaps between the offsets of committed and aborted records.
    fn first_in(&self, partition: i32, range: Range<i64>) -> Result<Option<i64>> {
        let mut next = range.start;
        let scan = Scan::of_ranges(self.cluster, self.topic, [(partition, range.clone())]);
        scan.with_uncommitted().until(|_, offset, _| {
            if offset > next {
                return Ok(ControlFlow::Break(()));
            }
            next += 1;
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(Some(next).filter(|next| range.contains(next)))
    }
}
