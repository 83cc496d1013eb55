//! Wires gates together, serves HTTP, and shuts down.

mod access;
mod admission;
mod adoption;
mod board;
mod chores;
mod contracts;
mod files;
mod fleet;
mod gate;
mod handle;
mod holds;
mod host;
mod http;
mod inventory;
mod keeper;
mod kernel;
mod latest;
mod logging;
mod manifest;
mod overlap;
mod pace;
mod page;
mod producer_names;
mod read_back;
mod recovery;
mod references;
mod shadow;
mod stall;
mod start;
mod state_folder;
mod threads;
mod topics;
mod transactions;
mod upgrade;
mod watcher;
mod workers;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow};
use tokio::signal::unix::{SignalKind, signal};

pub use self::board::{read_board, read_notices};
pub use self::contracts::load_rulebook;
pub use self::fleet::ConfigFile;
use self::fleet::{Fleet, Supervisor};
pub use self::gate::STAGES;
pub use self::handle::{Companion, GateHandle, Tenure};
use self::http::Site;
pub use self::inventory::Inventory;
pub use self::logging::start_logging;
pub use self::manifest::check_manifest;
pub use self::overlap::overlap;
pub use self::recovery::{Recovery, read_positions};
pub use self::start::{Broker, check_files};
use self::start::{Prepared, Start};
pub use self::state_folder::StateDir;
use self::threads::Threads;
pub use self::upgrade::RETIRED_GROUPS;
use crate::ids::Pool;
use crate::kafka::{Cluster, Connection};
use crate::monitoring::metrics::GateView;
use crate::registry::SchemaCache;
use crate::settings::Settings;

/// Well within the 30 s that Kubernetes allows by default.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(10);

pub struct Service {
    site: Site,
    address: SocketAddr,
    threads: Threads,
}

impl Service {
    /// Fails, with all that is wrong with the files, if no gate can start. It does not wait for Kafka.
    /// With a `file`, the gates follow its changes.
    pub fn start(
        settings: Arc<Settings>,
        broker: Broker,
        file: Option<ConfigFile>,
        companion: Option<Companion>,
    ) -> anyhow::Result<Service> {
        let (memory, mut prepared) = (Pool::new(settings.dedupe_memory), BTreeMap::new());
        let faulty = settings.faulty.iter();
        let mut errors =
            Vec::from_iter(faulty.map(|gate| anyhow!("the configuration is not valid:\n{}", gate.problems)));
        for gate in &settings.gates {
            match Prepared::new(gate, &memory) {
                Ok(ready) => prepared.extend([(gate.name.clone(), ready)]),
                Err(more) => errors.extend(more),
            }
        }
        let (connection, schemas) =
            match (Connection::new(&settings.kafka), SchemaCache::start(settings.registry.as_ref())) {
                (Ok(connection), Ok(schemas)) if !prepared.is_empty() => (connection, schemas),
                (connection, schemas) => {
                    errors.extend(connection.err().into_iter().chain(schemas.err().map(anyhow::Error::from)));
                    return Err(start::refusal(errors));
                }
            };
        access::check(&settings.admin.audience)?;
        kernel::make_room_for_sleepers();
        let (fleet, threads) = (Arc::new(Fleet::default()), Threads::new()?);
        let (watchdog, audience) = (settings.admin.watchdog, settings.admin.audience.clone());
        let site = Site { fleet: fleet.clone(), watchdog, audience };
        let server = Server::bind(settings.admin.listen, &threads)?;
        let address = server.listener.local_addr()?;
        let instance = instance_of(&settings, address);
        let state_dir = StateDir::new(settings.state_dir.as_deref(), &instance);
        let cluster = Cluster::new(&connection)?;
        let version = env!("CARGO_PKG_VERSION");
        tracing::info!(%address, instance, state_dir = %state_dir.path().display(), version, "starting");
        let start = Start { cluster, schemas, instance, state_dir, broker, memory, companion };
        fleet.assign(fleet::entries_of(&settings), prepared, &start, &threads);
        // Only now, as a process without gates would pass for ready.
        server.serve(site.clone())?;
        let mut supervisor = Supervisor::new(fleet, start, file, settings);
        threads.repeat(move |threads| supervisor.turn(threads));
        Ok(Service { site, address, threads })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn views(&self) -> Vec<GateView> {
        self.site.views()
    }

    /// Returns whether it still runs, and early once a signal or a failure stops it.
    pub fn runs_after(&self, pause: Duration) -> bool {
        self.threads.pause(pause)
    }

    /// Commits what is in flight and leaves the groups. Returns the failure that stopped it, if one did.
    pub fn finish(self) -> anyhow::Result<()> {
        self.threads.finish(SHUTDOWN_DEADLINE)
    }
}

/// The name that a process has if it listens on `address`.
pub fn instance_of(settings: &Settings, address: SocketAddr) -> String {
    let host = || format!("{}-{address}", gethostname::gethostname().to_string_lossy());
    settings.instance.clone().unwrap_or_else(host)
}

/// Answers HTTP and signals on a thread that lasts as long as the process.
struct Server {
    runtime: tokio::runtime::Runtime,
    listener: tokio::net::TcpListener,
}

impl Server {
    fn bind(listen: SocketAddr, threads: &Threads) -> anyhow::Result<Server> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind(listen));
        let listener = listener.with_context(|| format!("admin.listen: {listen} cannot be used"))?;
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (mut signals, threads) = (runtime.block_on(async { signal(kind) })?, threads.clone());
            runtime.spawn(async move {
                signals.recv().await;
                tracing::info!("stopping on a signal");
                threads.stop();
            });
        }
        Ok(Server { runtime, listener })
    }

    fn serve(self, site: Site) -> std::io::Result<()> {
        let Server { runtime, listener } = self;
        let server = http::serve(listener, site);
        std::thread::Builder::new().name("http".into()).spawn(move || runtime.block_on(server)).map(drop)
    }
}
