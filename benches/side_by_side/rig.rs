//! The programs under test, and where and for how long they run.

use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::Value;
use tokio::process::Command;

use crate::support::process::Process;
use crate::support::{otolith, peers};

/// As in `deploy/Dockerfile`.
const IMAGE_ENVIRONMENT: (&str, &str) = ("MALLOC_ARENA_MAX", "1");

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Program {
    Otolith,
    Collector,
    Vmagent,
    /// Forwards bytes, and reads none of them
    Proxy,
}

impl Program {
    pub fn name(self) -> &'static str {
        match self {
            Self::Otolith => "Otolith",
            Self::Collector => "Collector",
            Self::Vmagent => "vmagent",
            Self::Proxy => "Bare proxy",
        }
    }

    /// Otolith is not killed as the others are, since a build in training writes its counts as it exits.
    pub async fn end(self, mut process: Process) {
        if self == Self::Otolith {
            assert_eq!(process.terminate().await, Some(0), "Otolith did not stop cleanly");
        }
    }
}

/// Of the two cores, one is the load's and the other is the program's.
#[derive(Clone, Copy)]
pub enum Cores {
    Own,
    Both,
}

#[derive(clap::Args)]
pub struct Rig {
    /// Runs of each program on each row
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(1..))]
    pub runs: u8,
    /// How long a run is measured, after its warm-up. Scrapes round it up to whole intervals
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u64).range(1..=600))]
    seconds: u64,
    /// Scale the steady rates and the number of targets, for a machine that cannot keep up
    #[arg(long, value_name = "PERCENT", default_value_t = 100, value_parser = value_parser!(u64).range(1..=1000))]
    load: u64,
    /// The figures are not wanted, so a run need not keep up its rate
    #[arg(long, hide = true)]
    pub training: bool,
    /// Run this program alone
    #[arg(long)]
    only: Option<Program>,
    /// The binary under test
    #[arg(long, value_name = "FILE", default_value = otolith::BINARY, hide_default_value = true)]
    otolith: PathBuf,
    #[arg(skip = two_cores())]
    cores: [usize; 2],
}

impl Rig {
    pub fn duration(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }

    pub fn scaled(&self, amount: u64) -> u64 {
        (amount * self.load).div_ceil(100)
    }

    /// Otolith and its `peers`, or the one of them that was asked for.
    pub fn programs(&self, peers: &[Program]) -> Vec<Program> {
        let all = [Program::Otolith].into_iter().chain(peers.iter().copied());
        all.filter(|&program| self.only.is_none_or(|only| only == program)).collect()
    }

    /// Pins this thread, and so the threads and servers that it starts. A row is set up on both cores.
    pub fn keep_load_on(&self, cores: Cores) {
        assert_ne!(self.cores[0], self.cores[1], "the benchmark needs two cores");
        let mut set = CpuSet::new();
        set.set(self.cores[0]);
        if let Cores::Both = cores {
            set.set(self.cores[1]);
        }
        sched_setaffinity(None, &set).unwrap();
    }

    pub fn command(&self, program: Program, cores: Cores) -> Command {
        let path = match program {
            Program::Otolith => self.otolith.clone(),
            Program::Collector => peers::path("collector", "otelcol"),
            Program::Vmagent => peers::path("vmagent", "vmagent"),
            Program::Proxy => std::env::current_exe().unwrap(),
        };
        assert!(path.is_file(), "{} is missing", path.display());
        let cores = match cores {
            Cores::Own => self.cores[1].to_string(),
            Cores::Both => format!("{},{}", self.cores[0], self.cores[1]),
        };
        let mut command = Command::new("/usr/bin/taskset");
        command.env_clear().arg("--cpu-list").arg(cores).arg(path);
        command.envs((program == Program::Otolith).then_some(IMAGE_ENVIRONMENT));
        command
    }

    /// Otolith or the Collector, which read the same configuration. Neither serves its own metrics.
    pub fn collector(&self, program: Program, cores: Cores, mut config: Value) -> Command {
        config["service"]["telemetry"]["metrics"]["level"] = "none".into();
        let mut command = self.command(program, cores);
        command.arg(format!("--config=yaml:{config}"));
        command
    }

    /// The results of each contender. They take turns, so that a drift in the machine's speed touches all alike.
    pub async fn in_turn<T, R>(&self, contenders: &[T], run: impl AsyncFn(&T) -> R) -> Vec<Vec<R>> {
        self.keep_load_on(Cores::Own);
        let mut results: Vec<_> = contenders.iter().map(|_| Vec::new()).collect();
        for _ in 0..self.runs {
            for (contender, results) in contenders.iter().zip(&mut results) {
                results.push(run(contender).await);
            }
        }
        results
    }
}

fn two_cores() -> [usize; 2] {
    let allowed = sched_getaffinity(None).unwrap();
    let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
    let first = cores.next().unwrap();
    // The bare proxy is this program too, and starts with one core.
    [first, cores.next_back().unwrap_or(first)]
}
