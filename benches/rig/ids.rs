//! The admit stage at a size that would take too long to reach through a broker. A file stands for its log.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Context;
use serde_json::{Value, json};
use weirgate::internals::bench::Shards;

/// The gate's default.
const SHARDS: i32 = 6;
/// About what a gate with a backlog puts in one hand-over record, and in one transaction.
const IDS_PER_PACK: usize = 125;
const PACKS_PER_TRANSACTION: usize = 960;

fn status_bytes(field: &str) -> anyhow::Result<u64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(kilobytes.with_context(|| format!("the kernel does not report {field}"))?.trim().parse::<u64>()?
        * 1024)
}

fn timed<T>(longest: &mut Duration, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let outcome = work();
    *longest = began.elapsed().max(*longest);
    outcome
}

#[derive(clap::Args)]
pub struct Remember {
    log: PathBuf,
    #[arg(long)]
    ids: usize,
}

impl Remember {
    pub fn run(self) -> anyhow::Result<Value> {
        let (mut log, mut shards) = (File::create(self.log)?, Shards::new(SHARDS));
        let (before, mut pause) = (status_bytes("VmRSS:")?, Duration::ZERO);
        for (number, first) in (1..).zip((0..self.ids).step_by(IDS_PER_PACK)) {
            let end = self.ids.min(first + IDS_PER_PACK);
            let pack = Shards::pack(first..end);
            timed(&mut pause, || shards.accept(number as i32 % SHARDS, &pack));
            if number % PACKS_PER_TRANSACTION == 0 || end == self.ids {
                for (shard, value) in timed(&mut pause, || shards.commit()) {
                    log.write_all(&[shard, value.len() as i32].map(i32::to_le_bytes).concat())?;
                    log.write_all(&value)?;
                }
            }
        }
        let peak = status_bytes("VmHWM:")? - before;
        Ok(json!({"ids": shards.ids(), "peak_bytes": peak, "pause_ms": pause.as_secs_f64() * 1000.0}))
    }
}

#[derive(clap::Args)]
pub struct Restore {
    log: PathBuf,
}

impl Restore {
    pub fn run(self) -> anyhow::Result<Value> {
        let (mut log, mut shards) = (BufReader::new(File::open(self.log)?), Shards::new(SHARDS));
        let (before, mut head, mut value) = (status_bytes("VmRSS:")?, [[0; 4]; 2], Vec::new());
        while !log.fill_buf()?.is_empty() {
            log.read_exact(head.as_flattened_mut())?;
            let [shard, length] = head.map(i32::from_le_bytes);
            value.resize(length as usize, 0);
            log.read_exact(&mut value)?;
            shards.restore(shard, &value);
        }
        shards.end_restore();
        Ok(json!({"ids": shards.ids(), "peak_bytes": status_bytes("VmHWM:")? - before}))
    }
}
