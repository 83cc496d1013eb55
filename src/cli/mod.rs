//! The command line: one file per command.

mod doctor;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Check the brokers, registry, permissions and topics, and print the topics and ACLs that are lacking
    Doctor(doctor::Arguments),
}

/// How a command that did its job ends. One that could not returns an error, which exits with 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Finding {
    Fine,
    /// The data, the contract or the change is at fault.
    AtFault,
}

/// Runs the `weirgate` command with the arguments of this process.
pub fn main() -> ExitCode {
    match dispatch(Cli::parse().command) {
        Ok(Finding::Fine) => ExitCode::SUCCESS,
        Ok(Finding::AtFault) => ExitCode::from(1),
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn dispatch(command: Command) -> anyhow::Result<Finding> {
    match command {
        Command::Doctor(arguments) => doctor::run(arguments),
    }
}
