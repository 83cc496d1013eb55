//! The gate that a command acts on.

use std::path::{Path, PathBuf};

use anyhow::anyhow;

use crate::kafka::{Cluster, Connection};
use crate::settings::{GateSettings, Settings};

#[derive(clap::Args)]
pub struct TargetArgs {
    /// The deployment's configuration
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Needed if the configuration has several gates
    #[arg(long, value_name = "NAME")]
    gate: Option<String>,
}

pub struct Target {
    pub settings: Settings,
    pub gate: GateSettings,
    pub cluster: Cluster,
}

impl TargetArgs {
    pub fn open(&self) -> anyhow::Result<Target> {
        let settings = load_settings(&self.config)?;
        let gate = settings.gate(self.gate.as_deref())?.clone();
        Ok(Target { cluster: Cluster::for_command(&Connection::new(&settings.kafka)?)?, gate, settings })
    }
}

pub fn load_settings(file: &Path) -> anyhow::Result<Settings> {
    Settings::load(file).map_err(|problems| anyhow!("the configuration is not valid:\n{problems}"))
}
