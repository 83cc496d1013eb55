//! What the simulated producers send, and the contract that it is judged by.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::broker::Topic;
use super::world::Surroundings;
use crate::contract::{self, Versions};
use crate::model::{HeaderBuffer, Owned, Time};
use crate::rules::Rulebook;

pub const WINDOW: Duration = Duration::from_secs(12);
pub const PERIOD: Duration = Duration::from_secs(10);
pub const GRACE: Duration = Duration::from_secs(2);

/// With [`WINDOW`], and then with three times as much.
pub static RULEBOOKS: LazyLock<[Arc<Rulebook>; 2]> = LazyLock::new(|| [1, 3].map(rulebook));

fn rulebook(windows: u64) -> Arc<Rulebook> {
    let (window, period, grace) = (WINDOW.as_secs() * windows, PERIOD.as_secs(), GRACE.as_secs());
    let text = format!(
        "
apiVersion: v3.1.0
kind: DataContract
id: usage
version: 1.0.0
status: active
schema:
  - name: usage
    properties:
      - {{name: id, logicalType: integer, required: true, unique: true}}
      - {{name: at, logicalType: timestamp, required: true}}
      - {{name: units, logicalType: integer, required: true, logicalTypeOptions: {{minimum: 0}}}}
      - {{name: customer, logicalType: string, required: true, relationships: [{{to: customers.customer}}]}}
    customProperties:
      - property: weirgate
        value:
          eventTime: at
          dedupeWindow: {window}s
          maxFutureSkew: 1h
          measure: units
          period: {{length: {period}s, grace: {grace}s, per: customer}}
  - name: customers
    properties: [{{name: customer, logicalType: string, primaryKey: true}}]
"
    );
    let contract = contract::from_text("simulation", &text, None).unwrap();
    Arc::new(Rulebook::new(Versions::new(vec![contract]).unwrap()).unwrap())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub id: u64,
    pub at: Time,
    /// Negative in a bad record.
    pub units: i64,
}

#[derive(Debug)]
pub struct Sent {
    pub event: Event,
    pub arrival: Time,
    /// Its key is its index among all that were sent.
    pub record: Owned,
}

/// Sends a new event, or an earlier one again: as it was, altered or corrected.
pub fn send(sent: &mut Vec<Sent>, partition: i32, around: &mut Surroundings) {
    let (now, random) = (around.now, &mut around.random);
    let fresh =
        Event { id: sent.len() as u64, at: Time(now.0 - random.i64(0..1500)), units: random.i64(1..1000) };
    let recent = sent.len().saturating_sub(if random.bool() { 4 } else { usize::MAX });
    let earlier = random.choice(&sent[recent..]).map_or(fresh, |sent| sent.event);
    let event = match random.u8(..20) {
        0..=4 => earlier,
        5 | 6 => Event { units: fresh.units, ..earlier },
        7 => Event { units: -fresh.units, ..fresh },
        8 => Event { at: Time(now.0 - random.i64(0..40_000)), ..fresh },
        9 => Event { at: Time(now.0 + random.i64(0..20_000)), ..fresh },
        _ => fresh,
    };
    let clock_error = around.random.i64(-600_000..86_400_000) / around.random.i64(1..100);
    let timestamp = Time(now.0 + if around.strikes(6, "wrong producer clock") { clock_error } else { 0 });
    let Event { id, at, units } = event;
    let value = format!(r#"{{"id":{id},"at":"{at}","units":{units},"customer":"c{}"}}"#, id % 3);
    let mut headers = HeaderBuffer::default();
    headers.push(b"\xfftrace", None);
    let record =
        Owned { key: Some(sent.len().to_string().into()), value: Some(value.into()), timestamp, headers };
    around.broker.produce((Topic::Input, partition), record.clone());
    sent.push(Sent { event, arrival: now, record });
}
