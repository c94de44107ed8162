//! The demo: sample exporters and instrumented apps feed one service, which exports to another.
//!
//! Both are built from ordinary configuration and talk over loopback. A snapshot stands for the cluster.

mod app;
mod once;
mod samples;
mod serve;

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::configuration;
use crate::config::Source;
use crate::net::{self, Handler, ListenAddress, Response, ServerSettings};
use crate::pipeline::Host;
use crate::prometheus::export::PAGE_MEDIA_TYPE;
use crate::service::Running;

const SNAPSHOT: &str = include_str!("../../../examples/cluster.yaml");
const BACKEND: &str = include_str!("backend.yaml");

#[derive(clap::Args)]
pub struct Demo {
    /// Keep running with the status page, at this address or else at localhost:55679
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = "localhost:55679")]
    #[arg(value_parser = |text: &str| ListenAddress::try_from(text.to_owned()))]
    serve: Option<ListenAddress>,
}

impl Demo {
    pub async fn run(self) -> Result<()> {
        match self.serve {
            Some(address) => serve::run(&address).await,
            None => once::run().await,
        }
    }
}

/// What the collector finds around it, for as long as this is kept.
struct Stage {
    folder: TempDir,
    snapshot: PathBuf,
    samples: SocketAddr,
    _server: Host,
}

impl Stage {
    fn set(cluster: &str, samples: impl Handler) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let snapshot = folder.path().join("cluster.yaml");
        std::fs::write(&snapshot, cluster)?;
        let (host, any_port) = (Host::default(), ListenAddress { host: "127.0.0.1".to_owned(), port: 0 });
        let server = ServerSettings::plain("the demo's samples", any_port);
        host.serve(&server, samples)?;
        let samples = host.address(&server.setting).context("the samples are not served")?;
        Ok(Self { folder, snapshot, samples, _server: host })
    }

    fn settings(&self, backend: SocketAddr) -> Value {
        json!({
            "exporters::otlp_grpc::endpoint": backend,
            "service::kubernetes::snapshot": self.snapshot,
            // Nothing is there. A kubelet on this machine would know other GPUs.
            "processors::gpu::pod_resources_socket": self.folder.path().join("kubelet.sock"),
        })
    }
}

/// Starts a service, and returns the address of its OTLP/gRPC receiver too.
async fn start(yaml: &str, settings: Value) -> Result<(Running, SocketAddr)> {
    let sources = [Source::Uri(format!("yaml:{yaml}")), Source::Generated { origin: "the demo", settings }];
    let running = configuration::build(&sources)?.1.start().await?;
    let address =
        running.host().address("receivers.otlp.protocols.grpc.endpoint").context("no OTLP receiver")?;
    Ok((running, address))
}

fn status_address(collector: &Running) -> Result<SocketAddr> {
    collector.host().address("extensions.status.endpoint").context("no status extension")
}

fn exposition(page: String) -> Response {
    net::respond(http::StatusCode::OK, PAGE_MEDIA_TYPE, page)
}
