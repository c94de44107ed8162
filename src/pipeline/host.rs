//! What a running service offers its components: listeners, tasks, and word of start and stop.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::net::{Handler, ListenAddress, Listener};

#[derive(Clone, Default)]
pub struct Host {
    /// Used as a latch: "cancelled" once data may flow.
    ready: CancellationToken,
    stopping: CancellationToken,
    receivers: TaskTracker,
    addresses: Arc<Mutex<Vec<(String, SocketAddr)>>>,
    reports: Arc<Mutex<Vec<(&'static str, Report)>>>,
}

type Report = Arc<dyn Fn() -> serde_json::Value + Send + Sync>;

impl Host {
    /// Runs a receiver's task once data may flow. It should end soon after its token is cancelled.
    pub fn receive<F>(&self, task: impl FnOnce(CancellationToken) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (ready, stopping) = (self.ready.clone(), self.stopping.child_token());
        let task = task(stopping.clone());
        self.receivers.spawn(async move {
            if stopping.run_until_cancelled(ready.cancelled()).await.is_some() {
                task.await;
            }
        });
    }

    /// Listens for data. Until data may flow, senders wait in the socket's backlog.
    pub fn serve_data(&self, setting: &str, address: &ListenAddress, handler: impl Handler) -> Result<()> {
        let listener = self.bind(setting, address)?;
        self.receive(|stop| listener.serve(handler, stop));
        Ok(())
    }

    /// Listens for questions about Otolith itself, from now until the process ends.
    pub fn serve_status(&self, setting: &str, address: &ListenAddress, handler: impl Handler) -> Result<()> {
        tokio::spawn(self.bind(setting, address)?.serve(handler, CancellationToken::new()));
        Ok(())
    }

    /// The address that was bound for a setting, whose port may have been left to the system.
    pub fn address(&self, setting: &str) -> Option<SocketAddr> {
        self.addresses.lock().iter().find(|(name, _)| name == setting).map(|&(_, address)| address)
    }

    /// Offers a report under `topic`. It is made only when someone asks.
    pub fn publish(
        &self,
        topic: &'static str,
        report: impl Fn() -> serde_json::Value + Send + Sync + 'static,
    ) {
        self.reports.lock().push((topic, Arc::new(report)));
    }

    /// The list of all reports under `topic`.
    pub fn published(&self, topic: &str) -> serde_json::Value {
        let reports = self.reports.lock().clone();
        reports.iter().filter(|(other, _)| *other == topic).map(|(_, report)| report()).collect()
    }

    pub fn is_serving(&self) -> bool {
        self.ready.is_cancelled() && !self.stopping.is_cancelled()
    }

    pub fn let_data_flow(&self) {
        self.ready.cancel();
    }

    /// Returns when every receiver has finished what it had begun.
    pub async fn stop_receivers(&self) {
        self.stopping.cancel();
        self.receivers.close();
        self.receivers.wait().await;
    }

    fn bind(&self, setting: &str, address: &ListenAddress) -> Result<Listener> {
        let listener = Listener::bind(address, setting)?;
        tracing::info!("listening on {} for {setting}", listener.address);
        self.addresses.lock().push((setting.to_owned(), listener.address));
        Ok(listener)
    }
}
