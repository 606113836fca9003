//! `when: idle`: watches for other people's processes on an agent's GPUs.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::{Duration, Instant};

use hetmr_kernels::backend::cuda::Nvml;
use hetmr_kernels::command::process_tree;

const INTERVAL: Duration = Duration::from_millis(250);
/// A card that was busy must be free for this long, and for a random part of it again. So hetmr does
/// not slip in between someone's jobs, and two runs that cannot see each other's claim do not meet.
const QUIET: Duration = Duration::from_secs(4);

/// Calls `on_free` once the GPUs are free, and returns once someone else is on one again.
pub(super) fn watch(
    uuids: &[String],
    mut was_busy: bool,
    on_free: impl Fn(),
) -> Result<(), String> {
    let cards: Vec<_> = (uuids.iter().map(|it| Nvml::open(it))).collect::<Result<_, _>>()?;
    let processes = || {
        let lists: Result<Vec<_>, _> = cards.iter().map(Nvml::processes).collect();
        lists.map(|lists| lists.concat())
    };
    let random = crate::transport::random().map_err(|error| error.to_string())?;
    let (quiet, mut free_since) = (QUIET + QUIET * (random % 100) as u32 / 100, Instant::now());
    loop {
        let (is_free, is_due) = (
            processes()?.is_empty(),
            !was_busy || free_since.elapsed() >= quiet,
        );
        match (is_free && is_due)
            .then(|| uuids.iter().map(|it| claim(it)).collect::<Option<Vec<_>>>())
        {
            // They are held until this process has left the cards.
            Some(Some(claims)) => break std::mem::forget(claims),
            None if is_free => {}
            _ => (was_busy, free_since) = (true, Instant::now()),
        }
        std::thread::sleep(INTERVAL);
    }
    on_free();
    let mut suspects = Vec::new();
    loop {
        std::thread::sleep(INTERVAL);
        let mut others = processes()?;
        let own = rustix::process::getppid()
            .map(process_tree)
            .unwrap_or_default();
        others.retain(|&pid| own.iter().all(|it| it.as_raw_pid() as u32 != pid));
        // One of our own may have ended between the two lists, so it must be seen twice.
        if others.iter().any(|pid| suspects.contains(pid)) {
            return Ok(());
        }
        suspects = others;
    }
}

/// Only one process of any user can have a socket's name, and it is freed when that process ends. So
/// of several runs that wait for a card, one gets it.
fn claim(uuid: &str) -> Option<UnixDatagram> {
    let name = SocketAddr::from_abstract_name(format!("hetmr/gpu/{uuid}"));
    UnixDatagram::bind_addr(&name.ok()?).ok()
}
