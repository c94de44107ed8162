//! The command line.

mod ask;
mod backtest;
mod check;
mod configuration;
mod demo;
mod inspect;
mod preview;
mod run;
mod signals;
mod status;
mod tap;
mod targets;
mod words;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgAction, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use self::configuration::Configuration;
use crate::net;
use crate::semconv::Registry;
use crate::service::Gates;

/// A telemetry collector for Kubernetes and GPU clusters.
///
/// With no arguments it takes OTLP on localhost, renames legacy attributes and prints the result.
#[derive(Parser)]
#[command(version, disable_version_flag = true, args_conflicts_with_subcommands = true)]
#[command(after_help = "Exit codes: 0 fine, 1 findings or an invalid configuration, 2 could not do the job.")]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    configuration: Configuration,
    /// Print version
    #[arg(short = 'v', short_alias = 'V', long, action = ArgAction::Version)]
    version: (),
}

#[derive(Subcommand)]
enum Command {
    /// Report what in a configuration runs, has no effect, is missing or is wrong, without starting it
    Validate(Configuration),
    /// Print the configuration as it would run: merged, expanded, and with secrets masked
    #[command(alias = "print-initial-config")]
    PrintConfig(inspect::PrintConfig),
    /// List the receivers, processors, exporters and extensions
    Components(inspect::Components),
    /// Say how Otolith stands to the Collector's feature gates
    Featuregate { gate: Option<String> },
    /// Put files of OTLP, or a metrics page, through the processors and print the result
    Preview(preview::Preview),
    /// Check telemetry against the semantic conventions, or find the queries that a remap will break
    Check(check::Check),
    /// Print the facts of a semantic conventions registry, as the table that Otolith has built in
    Conventions {
        /// A checkout of the conventions, with `model/` and `schemas/`
        #[arg(required = true, value_name = "DIR")]
        registries: Vec<PathBuf>,
    },
    /// Show what a running Otolith is doing: its pipelines, targets, GPUs, gangs and forecasts
    Status(status::Status),
    /// Print samples of a running Otolith's records, before and after a processor
    Tap(tap::Tap),
    /// List the targets of a running Otolith, with their state and labels
    Targets(targets::Targets),
    /// Replay a signal's history, and compare scaling on it with scaling on its forecast
    Backtest(backtest::Backtest),
    /// Run built-in samples through a real pipeline, and show them before and after
    Demo(demo::Demo),
    /// Print a script with which a shell completes Otolith's commands and flags
    Completions { shell: Shell },
}

/// The job was done, and found something wrong. It holds the report, ready to be printed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Findings(String);

pub fn main() -> ExitCode {
    let Arguments { command, configuration, .. } =
        Arguments::parse_from(with_command_first(std::env::args_os().collect()));
    // `kube` takes the process's default.
    _ = net::crypto_provider().install_default();
    let outcome = match command {
        None => block_on(run::run(&configuration)),
        Some(Command::Validate(configuration)) => inspect::validate(&configuration),
        Some(Command::PrintConfig(print_config)) => print_config.run(),
        Some(Command::Components(components)) => components.run(),
        Some(Command::Featuregate { gate }) => Gates::list(gate.as_deref()).and_then(print),
        Some(Command::Preview(preview)) => block_on(preview.run()),
        Some(Command::Check(check)) => block_on(check.run()),
        Some(Command::Conventions { registries }) => {
            Registry::default().with(&registries).and_then(|registry| registry.to_table()).and_then(print)
        }
        Some(Command::Status(status)) => block_on(status.run()),
        Some(Command::Tap(tap)) => block_on(tap.run()),
        Some(Command::Targets(targets)) => block_on(targets.run()),
        Some(Command::Backtest(backtest)) => block_on(backtest.run()),
        Some(Command::Demo(demo)) => block_on(demo.run()),
        Some(Command::Completions { shell }) => print(completions(shell)),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<Findings>() => {
            report(error);
            ExitCode::from(1)
        }
        Err(error) => {
            report(format_args!("error: {}\n", format!("{error:#}").trim().replace(char::is_control, " ")));
            ExitCode::from(2)
        }
    }
}

/// The Collector also takes `--config FILE validate`.
fn with_command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let command = arguments.iter().skip(1).rposition(|word| word == "validate" || word == "print-config");
    if let Some(at) = command.filter(|_| Arguments::try_parse_from(&arguments).is_err()) {
        let mut moved = arguments.clone();
        moved[1..=at + 1].rotate_right(1);
        if Arguments::try_parse_from(&moved).is_ok() {
            arguments = moved;
        }
    }
    arguments
}

fn parsed<T: TryFrom<String, Error = String>>(text: &str) -> Result<T, String> {
    text.to_owned().try_into()
}

fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), env!("CARGO_PKG_NAME"), &mut script);
    script
}

fn block_on<T>(job: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(job);
    // A write to a stalled pipe, or a slow DNS look-up, must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
fn print(text: impl AsRef<[u8]>) -> Result<()> {
    match io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Writes to standard error, where a failure has nowhere else to be reported.
fn report(text: impl std::fmt::Display) {
    _ = write!(io::stderr(), "{text}");
}
