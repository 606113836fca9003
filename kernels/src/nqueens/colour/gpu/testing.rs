//! A card for tests, used as it is or as if it were an old one.

use super::Module;
use super::launch::QUEUES_BYTES;
use crate::backend::cuda::{Card, Image};

/// With the code and the shared memory that the card gets in a run.
pub fn native<'a>(card: &'a Card, image: &Image) -> Module<'a> {
    Module::load(card, image).unwrap().0
}

/// With the code and the shared memory of a Pascal card.
pub fn pascal<'a>(card: &'a Card, image: &Image) -> Module<'a> {
    let ptx = Image {
        cubins: &[],
        ..*image
    };
    Module {
        block_bytes_max: 48 << 10,
        ..native(card, &ptx)
    }
}

/// With room for one warp's queues and no table.
pub fn without_table<'a>(card: &'a Card, image: &Image) -> Module<'a> {
    let module = native(card, image);
    let function = module.code.load_function("count_in_shared_memory").unwrap();
    let static_bytes = function.shared_size_bytes().unwrap().unsigned_abs();
    Module {
        block_bytes_max: static_bytes + QUEUES_BYTES,
        ..module
    }
}
