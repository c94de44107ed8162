//! The real programs that `tests/interop/install-peers` puts in place.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use tokio::net::TcpStream;
use tokio::process::Command;

use super::eventually;

/// The path of `program` in the folder of `peer`. If it is missing, the test fails.
pub fn path(peer: &str, program: &str) -> PathBuf {
    let folder =
        std::env::var_os("OTOLITH_PEERS").expect("OTOLITH_PEERS is what tests/interop/install-peers prints");
    let path = Path::new(&folder).join(peer).join("bin").join(program);
    assert!(path.exists(), "{} is missing; run tests/interop/install-peers", path.display());
    path
}

pub fn command(peer: &str, program: &str) -> Command {
    let mut command = Command::new(path(peer, program));
    command.env_clear();
    command
}

pub async fn wait_for_port(address: SocketAddr) {
    eventually(&format!("{address} to listen"), async || TcpStream::connect(address).await.ok()).await;
}
