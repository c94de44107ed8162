//! A child process whose output is kept, and shown if the test fails.

use std::process::Stdio;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use super::{DEADLINE, eventually};

pub struct Process {
    child: Child,
    output: Arc<Mutex<String>>,
    readers: JoinSet<()>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let spawned = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn();
        let mut child = spawned
            .unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.as_std().get_program()));
        let (output, mut readers) = (Arc::<Mutex<String>>::default(), JoinSet::new());
        readers.spawn(follow(child.stdout.take().unwrap(), output.clone()));
        readers.spawn(follow(child.stderr.take().unwrap(), output.clone()));
        Self { child, output, readers }
    }

    pub fn id(&self) -> u32 {
        self.child.id().expect("the process is running")
    }

    pub fn output(&self) -> String {
        self.output.lock().clone()
    }

    /// The first line that holds `part`, once there is one.
    pub async fn line_with(&self, part: &str) -> String {
        let find = async || self.output().lines().find(|line| line.contains(part)).map(str::to_owned);
        eventually(&format!("a line with {part:?}"), find).await
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.id().cast_signed()).unwrap(), signal).unwrap();
    }

    /// The exit code. All output has been read by then.
    pub async fn exit(&mut self) -> Option<i32> {
        let status =
            tokio::time::timeout(DEADLINE, self.child.wait()).await.expect("the process exits").unwrap();
        while self.readers.join_next().await.is_some() {}
        status.code()
    }

    pub async fn terminate(&mut self) -> Option<i32> {
        self.signal(Signal::TERM);
        self.exit().await
    }

    /// The most memory that has been resident at once.
    pub fn peak_rss_bytes(&self) -> usize {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() * 1024
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let output = self.output();
            let last: Vec<_> = output.lines().rev().take(40).collect();
            last.iter().rev().for_each(|line| eprintln!("| {line}"));
        }
    }
}

async fn follow(stream: impl AsyncRead + Unpin, output: Arc<Mutex<String>>) {
    let mut lines = BufReader::new(stream).lines();
    while let Ok(Some(line)) = lines.next_line().await {
        output.lock().extend([&line, "\n"]);
    }
}
