//! A shard's clock: the time to which every input partition is complete.

use std::collections::BTreeMap;

use crate::model::Time;
use crate::model::handover::{Inputs, Marks};

/// The marks need not be stored: a new owner's clock stands still until the next round of them.
#[derive(Default)]
pub struct Clock {
    inputs: Inputs,
    marks: BTreeMap<String, BTreeMap<i32, Time>>,
}

impl Clock {
    pub fn mark(&mut self, Marks { inputs, marks }: Marks) {
        if inputs.as_of >= self.inputs.as_of {
            self.inputs = inputs;
        }
        for mark in marks {
            let latest = self.marks.entry(mark.topic).or_default().entry(mark.partition).or_insert(Time::MIN);
            *latest = mark.complete_to.max(*latest);
        }
    }

    pub fn time(&self) -> Time {
        let marks = self.inputs.topics.iter().flat_map(|(topic, partitions)| {
            let marks = self.marks.get(topic);
            (0..*partitions).map(move |partition| marks?.get(&partition).copied())
        });
        marks.min().flatten().unwrap_or(Time::MIN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::handover::Mark;

    fn marks(partitions: i32, partition: i32, time: i64) -> Marks {
        Marks {
            inputs: Inputs { as_of: Time(time), topics: vec![("raw".into(), partitions)] },
            marks: vec![Mark { topic: "raw".into(), partition, complete_to: Time(time) }],
        }
    }

    #[test]
    fn it_waits_for_the_slowest_partition_and_for_added_ones() {
        let mut clock = Clock::default();
        clock.mark(marks(2, 0, 30));
        assert_eq!(clock.time(), Time::MIN);
        clock.mark(marks(2, 1, 10));
        assert_eq!(clock.time(), Time(10));
        clock.mark(marks(3, 0, 50));
        clock.mark(marks(2, 1, 40));
        assert_eq!(clock.time(), Time::MIN, "a screen that has not seen the new partition does not hide it");
        clock.mark(marks(3, 2, 50));
        assert_eq!(clock.time(), Time(40));
    }
}
