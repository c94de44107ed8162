//! What a running service offers its components: listeners, tasks, and word of start and stop.
//!
//! Each graph has a host of its own. Hosts share the listeners that they have in common, and the one
//! through which data flows decides what those serve.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use anyhow::{Result, bail};
use futures_util::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Context, Lasting, Overview};
use crate::config::Section;
use crate::memory::Budget;
use crate::net::{self, Address, Crowd, Handler, ListenAddress, Listener, Role, ServerSettings, Site};
use crate::throttle::UNSAMPLED;

/// Dropping it ends its tasks, and closes the listeners that no other host has.
pub struct Host {
    /// Used as a latch: "cancelled" once data may flow.
    ready: CancellationToken,
    receivers: TaskTracker,
    served: Mutex<Vec<Served>>,
    process: Arc<Process>,
    pub(super) overview: Overview,
}

struct Served {
    listener: Arc<Listener>,
    site: Arc<Site>,
}

/// What the hosts of one process share.
struct Process {
    crowd: Arc<Crowd>,
    listeners: Mutex<Vec<Known>>,
    serving_since: Arc<Mutex<Option<Timestamp>>>,
}

struct Known {
    /// Its port may be 0, and then only the same setting means the same listener.
    asked_for: Address,
    setting: String,
    listener: Weak<Listener>,
}

impl Context<'_> {
    /// The settings of the server that `config` describes. Without a `default`, `endpoint` is required.
    pub fn server(
        &self,
        config: &Section<'_>,
        role: Role,
        default: Option<ListenAddress>,
    ) -> Option<ServerSettings> {
        ServerSettings::read(config, role, default, |at| self.offers.find(at, "authenticate senders"))
    }
}

/// One that shares nothing, for a command that never reloads.
impl Default for Host {
    fn default() -> Self {
        Self::within(&Lasting::default(), &Budget::default())
    }
}

impl Host {
    pub fn new(lasting: &Lasting, budget: &Budget) -> Self {
        net::raise_descriptor_limit();
        Self::within(lasting, budget)
    }

    fn within(lasting: &Lasting, budget: &Budget) -> Self {
        let (ready, receivers, served, listeners, serving_since) = Default::default();
        let process =
            lasting.adopt("", || Process { crowd: Crowd::new(budget.clone()), listeners, serving_since });
        Self { ready, receivers, served, overview: Overview::new(process.serving_since.clone()), process }
    }

    pub fn overview(&self) -> Overview {
        self.overview.clone()
    }

    /// Runs a receiver's task once data may flow. It should end soon after its token is cancelled.
    pub fn receive<F>(&self, task: impl FnOnce(CancellationToken) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (ready, stopping) = (self.ready.clone(), self.overview.stopping.child_token());
        let task = task(stopping.clone());
        self.receivers.spawn(async move {
            if stopping.run_until_cancelled(ready.cancelled()).await.is_some() {
                task.await;
            }
        });
    }

    /// Listens now. `handler` answers once data may flow; until then the last graph's does, or peers wait.
    /// Only the status servers of the first graph answer at once.
    pub fn serve(&self, settings: &ServerSettings, handler: impl Handler) -> Result<()> {
        let site = Site::open(settings, handler)?;
        let mut served = self.served.lock();
        let listener = self.process.listener(settings, &served)?;
        if settings.role == Role::Status && self.overview.serving_since().is_none() {
            listener.serve(&site, &self.process.crowd);
        }
        served.push(Served { listener, site });
        Ok(())
    }

    /// The address that was bound for a setting, whose port may have been left to the system.
    pub fn address(&self, setting: &str) -> Option<SocketAddr> {
        self.served
            .lock()
            .iter()
            .find(|served| served.site.settings.setting == setting)?
            .listener
            .address
            .tcp()
    }

    pub fn let_data_flow(&self) {
        let process = &self.process;
        process.serving_since.lock().get_or_insert_with(Timestamp::now);
        for Served { listener, site } in self.served.lock().iter() {
            listener.serve(site, &process.crowd);
        }
        self.ready.cancel();
    }

    /// For a reload, before data flows through the next host: ends the tasks, and goes on serving.
    pub async fn retire(&self) {
        self.overview.stopping.cancel();
        self.receivers.close();
        self.receivers.wait().await;
    }

    /// For a reload, once data flows through the next host: closes the listeners which that one lacks.
    /// Returns when this host's receivers have answered every request that they had begun.
    pub async fn close(self) {
        // Reports keep their receivers' state alive, and a request under way may keep the reports.
        self.overview.withdraw_reports();
        let sites: Vec<_> = self.served.lock().drain(..).map(|served| served.site).collect();
        join_all(sites.iter().filter(|site| site.settings.role != Role::Status).map(|site| site.finished()))
            .await;
    }

    /// For shutdown. Returns when every receiver has finished what it had begun. Status servers go on.
    pub async fn stop_receivers(&self) {
        *self.process.serving_since.lock() = None;
        let takes_data = |served: &&Served| served.site.settings.role != Role::Status;
        let closed =
            join_all(self.served.lock().iter().filter(takes_data).map(|served| served.listener.close()));
        tokio::join!(self.retire(), closed);
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.overview.stopping.cancel();
    }
}

impl Process {
    /// The one that another host has for `settings`, or else a new one. `own` are those of the host that asks.
    fn listener(&self, settings: &ServerSettings, own: &[Served]) -> Result<Arc<Listener>> {
        let (asked_for, setting) = (settings.resolve()?, &settings.setting);
        let port = asked_for.tcp().map(|address| address.port());
        let mut listeners = self.listeners.lock();
        listeners.retain(|known| known.listener.strong_count() > 0);
        let others: Vec<_> = listeners
            .iter()
            .filter_map(|known| Some((known, known.listener.upgrade()?)))
            .filter(|(_, listener)| !own.iter().any(|served| Arc::ptr_eq(&served.listener, listener)))
            .collect();
        let same = others.iter().find(|(known, listener)| match port {
            Some(0) => known.asked_for == asked_for && known.setting == *setting,
            _ => known.asked_for == asked_for || listener.address == asked_for,
        });
        if let Some((_, listener)) = same {
            return Ok(listener.clone());
        }
        let listener = match Listener::bind(&asked_for) {
            Ok(listener) => Arc::new(listener),
            Err(error) => {
                let mut held = others.iter().filter_map(|(_, listener)| listener.address.tcp());
                if error.kind() == io::ErrorKind::AddrInUse
                    && let Some(held) = held.find(|held| Some(held.port()) == port)
                {
                    bail!(
                        "cannot listen on {asked_for} while the running configuration listens on {held}; \
                         restart Otolith to make this change to `{setting}`, or take another port"
                    );
                }
                return Err(settings.cannot_listen(error));
            }
        };
        tracing::info!(target: UNSAMPLED, "listening on {} for {setting}", listener.address);
        listeners.push(Known { asked_for, setting: setting.clone(), listener: Arc::downgrade(&listener) });
        Ok(listener)
    }
}
