//! Keeps the loading and unloading of code apart from running kernels.
//!
//! The driver does either only once the card is idle, and while it waits, no other thread's call
//! gets through: not even the copy that tells a kernel to stop. So stages that share a card wait
//! here instead, where cancels and timeouts still work.

use std::sync::{PoisonError, RwLock, RwLockWriteGuard, TryLockError, TryLockResult};

use hetmr_schemas::batch::BatchOutput;

use super::lane::POLL;
use crate::{Cancel, Error, Mapper, Opened};

/// An agent has one card. Each batch shares this, and whatever loads or unloads has it alone.
static CARD: RwLock<()> = RwLock::new(());

/// Calls `open` while no batch runs. The mappers that it gives are also dropped at such a time.
pub(crate) fn open_when_idle(
    open: impl FnOnce() -> Result<Opened, Error>,
) -> Result<Opened, Error> {
    let _alone = alone();
    let mut opened = open()?;
    let guard = |mapper| Box::new(Guarded(Some(mapper))) as Box<dyn Mapper>;
    opened.mappers = opened.mappers.into_iter().map(guard).collect();
    Ok(opened)
}

/// Takes a lock that guards no data. Unlike blocking on it, this heeds `cancel`.
pub(crate) fn await_turn<Guard>(
    try_lock: impl Fn() -> TryLockResult<Guard>,
    cancel: &Cancel,
) -> Result<Guard, Error> {
    loop {
        match try_lock() {
            Ok(guard) => return Ok(guard),
            Err(TryLockError::Poisoned(guard)) => return Ok(guard.into_inner()),
            Err(TryLockError::WouldBlock) => cancel.check()?,
        }
        std::thread::sleep(POLL);
    }
}

fn alone() -> RwLockWriteGuard<'static, ()> {
    CARD.write().unwrap_or_else(PoisonError::into_inner)
}

/// `None` only while it is dropped.
struct Guarded(Option<Box<dyn Mapper>>);

impl Mapper for Guarded {
    fn map(
        &mut self,
        segments: &[u64],
        attempt: u32,
        cancel: &Cancel,
    ) -> Result<BatchOutput, Error> {
        let _shared = await_turn(|| CARD.try_read(), cancel)?;
        (self.0.as_mut().ok_or(Error::Cancelled)?).map(segments, attempt, cancel)
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        let _alone = alone();
        self.0 = None;
    }
}
