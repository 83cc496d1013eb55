//! Reads a gate's topics as a bystander: it joins no group, and creates and writes nothing.

use std::ops::ControlFlow;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::judge::{Arrival, Judge, Source};
use super::progress_bar;
use crate::kafka::{Cluster, Connection, Point, Scan};
use crate::model::{HeaderBuffer, Hold, Record, Time};
use crate::registry::SchemaCache;
use crate::rules::{KeyError, KeySet, KeyShape};
use crate::settings::{GateSettings, ReferenceSource, Settings};

/// A gate waits for the registry for ever. A command gives up.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Live<'s> {
    settings: &'s Settings,
    gate: &'s GateSettings,
    schemas: SchemaCache,
}

impl<'s> Live<'s> {
    pub fn new(settings: &'s Settings, gate: &'s GateSettings) -> Result<Live<'s>> {
        Ok(Live { settings, gate, schemas: SchemaCache::start(settings.registry.as_ref())? })
    }

    fn connect(&self) -> Result<Cluster> {
        Cluster::new(&Connection::new(&self.settings.kafka)?)
    }

    pub fn source_of(&self, reference: &str) -> Option<&'s ReferenceSource> {
        self.gate.references.iter().find(|known| known.name == reference).map(|known| &known.source)
    }

    pub fn keys(&mut self, topic: &str, shape: &KeyShape) -> Result<KeySet> {
        let cluster = self.connect()?;
        let scan = Scan::new(&cluster, topic, Point::Beginning)?.without_waiting();
        let (mut keys, mut skipped, started) = (KeySet::default(), None, Time::now());
        scan.each(|partition, offset, record| {
            patiently(|| match keys.apply(shape, record, started, &mut self.schemas) {
                Err(KeyError::Hold(hold)) => Ok(ControlFlow::Continue(hold)),
                Err(KeyError::Unreadable(cause)) => {
                    skipped.get_or_insert_with(|| (0, format!("{topic}:{partition}:{offset}: {cause}"))).0 +=
                        1;
                    Ok(ControlFlow::Break(()))
                }
                Ok(()) => Ok(ControlFlow::Break(())),
            })
        })?;
        if let Some((count, first)) = skipped {
            eprintln!("warning: the keys of {count} records are skipped; the first is {first}");
        }
        Ok(keys)
    }

    pub fn preview(&mut self, since: Duration, judge: &mut Judge) -> Result<()> {
        let cluster = self.connect()?;
        let from = Point::Time(Time::now() - since);
        let scans =
            self.gate.inputs.iter().map(|topic| Ok(Scan::new(&cluster, topic, from)?.without_waiting()));
        let scans = scans.collect::<Result<Vec<_>>>()?;
        let now = Time::now();
        let bar =
            progress_bar(Some(scans.iter().map(Scan::offsets).sum()), "{human_pos} records", judge.style());
        let mut headers = HeaderBuffer::default();
        for (scan, topic) in scans.into_iter().zip(&self.gate.inputs) {
            scan.each(|partition, offset, record| {
                bar.inc(1);
                headers.reset_to_producers(record.headers);
                let record = Record { headers: headers.headers(), ..*record };
                // The timestamp is all that is left to tell when a record arrived.
                let at = Some(record.timestamp).filter(|time| time.0 > 0).map_or(now, |time| time.min(now));
                let arrival = Arrival { at, now, is_known: true };
                let source = Source::Topic { topic, partition, offset };
                patiently(|| judge.offer(&record, source, arrival, &mut self.schemas))
            })?;
        }
        Ok(())
    }
}

fn patiently(mut attempt: impl FnMut() -> Result<ControlFlow<(), Hold>>) -> Result<()> {
    let mut first_hold = None;
    while let ControlFlow::Continue(hold) = attempt()? {
        let waited = first_hold.get_or_insert_with(Instant::now).elapsed();
        ensure!(waited < PATIENCE, "gave up waiting for the {}: {}", hold.reason.name(), hold.detail);
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
