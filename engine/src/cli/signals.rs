//! Turns signals into requests to stop.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;

use crate::{Command, Controller};

/// Signals that come closer together than this count as one.
const REPEAT_GAP: Duration = Duration::from_secs(1);

/// Whether Ctrl-C has been pressed.
pub static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// From now on, signals stop the run and no longer end the process.
pub fn forward_to(run: Controller) -> io::Result<()> {
    // Under nohup, a closed terminal is not meant to stop the run.
    // SAFETY: ignoring a signal installs no handler.
    let is_under_nohup = unsafe { libc::signal(SIGHUP, libc::SIG_IGN) } == libc::SIG_IGN;
    let hangup = (!is_under_nohup).then_some(SIGHUP);
    let mut signals = Signals::new([SIGINT, SIGTERM].into_iter().chain(hangup))?;
    std::thread::Builder::new().spawn(move || {
        let mut first = None;
        for signal in &mut signals {
            // A second Ctrl-C does not wait for `grace` or `on_end`. The journal is safe at any time.
            if first.get_or_insert_with(Instant::now).elapsed() > REPEAT_GAP && signal == SIGINT {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
            INTERRUPTED.fetch_or(signal == SIGINT, Ordering::SeqCst);
            let reason = match signal {
                SIGINT => "Ctrl-C was pressed",
                _ => "it was sent SIGTERM or SIGHUP",
            };
            let _ = run.send(Command::Stop(reason.into()));
        }
    })?;
    Ok(())
}

/// With a handler, a limit on file size is a failed write like a full disk, and not a crash.
pub fn survive_file_size_limit() -> io::Result<()> {
    signal_hook::flag::register(SIGXFSZ, Arc::default()).map(drop)
}
