//! Records operators' decisions, and reads them back.

use anyhow::Context as _;

use super::Target;
use crate::kafka::{Point, Scan, Writer};
use crate::stored::tally::Entry;
use crate::stored::{Action, Decision, Outbox, Stream};
use crate::value::{Record, Time};

const MAX_TEXT_BYTES: usize = 2000;

#[derive(clap::Args)]
pub struct Signer {
    /// Why, for the decision log
    #[arg(long, value_name = "TEXT", value_parser = short_text)]
    reason: String,
    /// Who decides [default: $USER]
    #[arg(long, value_name = "NAME", value_parser = short_text)]
    actor: Option<String>,
}

impl Signer {
    pub fn sign(&self, action: Action) -> anyhow::Result<Decision> {
        let actor = self.actor.clone().or_else(|| short_text(&std::env::var("USER").ok()?).ok());
        let actor = actor.context("say who decides, with --actor NAME")?;
        Ok(Decision::new(&actor, &self.reason, Time::now(), action))
    }
}

pub fn short_text(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("it is empty".into()),
        long if long.len() > MAX_TEXT_BYTES => Err(format!("it is longer than {MAX_TEXT_BYTES} bytes")),
        text => Ok(text.to_owned()),
    }
}

/// A writer whose name no other command shares, so that two operators do not fence each other.
pub fn writer_for(target: &Target) -> anyhow::Result<Writer> {
    Writer::unique(target.cluster.connection(), &target.gate, "operator")
}

/// Sends it to the log, which keeps it for good, and to the ledger.
pub fn post(decision: Decision, out: &mut impl Outbox) -> anyhow::Result<()> {
    log(&decision, out)?;
    Entry::Decision(decision).send(out);
    Ok(())
}

/// The first half of [`post`].
pub fn log(decision: &Decision, out: &mut impl Outbox) -> anyhow::Result<()> {
    out.send(Stream::Decisions, Some(0), &Record::of(&serde_json::to_vec(decision)?));
    Ok(())
}

/// Commits all of `actions`, or none.
pub fn decide(target: &Target, signature: &Signer, actions: Vec<Action>) -> anyhow::Result<()> {
    let decisions =
        actions.into_iter().map(|action| signature.sign(action)).collect::<anyhow::Result<Vec<_>>>()?;
    let mut writer = writer_for(target)?;
    decisions.into_iter().try_for_each(|decision| post(decision, &mut writer))?;
    writer.finish().context("the decision may not have been recorded: see `weirgate decisions`")
}

/// Oldest first.
pub fn each_decision(
    target: &Target,
    mut visit: impl FnMut(Decision) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let topic = target.gate.topic(Stream::Decisions);
    Scan::new(&target.cluster, &topic, Point::Beginning)?.each(|_, offset, record| {
        let decision = serde_json::from_slice(record.value.unwrap_or_default());
        visit(decision.with_context(|| format!("{topic}:0:{offset} is not a decision"))?)
    })
}
