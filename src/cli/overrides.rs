//! `weirgate override`: the ways out of holds that only an operator can end.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;

use super::Finding;
use super::decide::{Signature, decide};
use super::target::{Target, TargetArgs};
use crate::kafka::{Point, Scan};
use crate::model::stage::Stream;
use crate::model::{Action, Source, Time, parse_duration, stored};
use crate::screen::Position;
use crate::service::read_notices;

#[derive(clap::Subcommand)]
pub enum Override {
    /// Go on without input that retention deleted unread. The periods that it touches are withheld
    AcceptGap(Common),
    /// Free memory by forgetting ids early. Events from before the new horizon become too_late
    AdvanceHorizon {
        #[arg(long, value_name = "RFC3339")]
        to: Time,
        #[command(flatten)]
        common: Common,
    },
    /// Start a feed again that a rule has stopped
    Resume {
        /// For this long, such rules only quarantine, so that a backlog of bad records can drain
        #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "0s")]
        quiet_for: Duration,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(clap::Args)]
pub struct Common {
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    signature: Signature,
}

pub fn run(command: Override) -> anyhow::Result<Finding> {
    let (Override::AcceptGap(common)
    | Override::AdvanceHorizon { common, .. }
    | Override::Resume { common, .. }) = &command;
    let target = common.target.open()?;
    let actions = match command {
        Override::AcceptGap(_) => gaps(&target)?,
        Override::AdvanceHorizon { to, .. } => {
            ensure!(to <= Time::now(), "{to} has not come yet: every event until then would be too late");
            vec![Action::AdvanceHorizon { to }]
        }
        Override::Resume { quiet_for, .. } => {
            let notices = read_notices(&target.gate, &target.cluster)?;
            let trips: Vec<_> = notices.stops().map(|trip| trip.source.clone()).collect();
            ensure!(!trips.is_empty(), "no rule has stopped gate {}", target.gate.name);
            vec![Action::Resume { trips, quiet_until: Time::now() + quiet_for }]
        }
    };
    let said: Vec<_> = actions.iter().map(ToString::to_string).collect();
    decide(&target, &common.signature, actions)?;
    said.iter().for_each(|action| println!("recorded: {action}"));
    Ok(Finding::Fine)
}

fn gaps(Target { gate, cluster, .. }: &Target) -> anyhow::Result<Vec<Action>> {
    let mut positions = BTreeMap::new();
    Scan::new(cluster, &gate.topic(Stream::Positions), Point::Beginning)?.each(|_, _, record| {
        let position: Position = stored::decode(record.value.unwrap_or_default())?;
        positions.insert(record.key.unwrap_or_default().to_vec(), position.offset);
        Ok(())
    })?;
    let notices = read_notices(gate, cluster)?;
    let mut actions = Vec::new();
    for topic in gate.producers_topics().into_iter().chain([gate.topic(Stream::Replay)]) {
        for (partition, extent) in (0..).zip(cluster.extent(&topic, Point::Beginning)?) {
            let stored = positions.get(Position::key(&topic, partition).as_bytes()).copied().flatten();
            let position = stored.or(notices.start_of(&topic, partition).map(|start| start.warm_from));
            if let Some(offset) = position.filter(|offset| !(extent.start..=extent.end).contains(offset)) {
                let lost = Source { topic: topic.as_str().into(), partition, offset };
                actions.push(Action::AcceptGap { lost, resume_at: extent.start });
            }
        }
    }
    ensure!(!actions.is_empty(), "gate {} has no gap in its input", gate.name);
    Ok(actions)
}
