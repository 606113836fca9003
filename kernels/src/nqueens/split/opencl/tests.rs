//! The kernel against the CPU's, segment by segment.

use super::*;
use crate::backend::opencl::testing;
use crate::nqueens::colour::cpu::{Limits, Path};
use crate::nqueens::split::cpu::CpuCounter;

fn on_cpu(cut: &Arc<Cut>) -> impl Counter + use<> {
    CpuCounter::new(
        Arc::clone(cut),
        Path::chosen().unwrap(),
        Limits::fastest(cut.size()),
    )
}

/// Compares every segment of a board, or `count` that are spread over it, and then all at once.
fn agrees(context: &Context, size: u32, count: u64, change: impl Fn(Layout) -> Layout) {
    let (cut, cancel) = (Arc::new(Cut::new(size)), Cancel::default());
    let layout = change(Layout::fit(&cut, context));
    let mut device = OpenclCounter::open_as(&cut, layout, context)
        .unwrap()
        .0
        .remove(0);
    let (mut cpu, mut sum) = (on_cpu(&cut), 0);
    let step = cut.segments().div_ceil(count);
    let segments = Vec::from_iter((step / 2..cut.segments()).step_by(step as usize));
    for &segment in &segments {
        let value = cpu.count(&[segment], &cancel).unwrap();
        let found = device.count(&[segment], &cancel).unwrap();
        assert_eq!(found, value, "segment {segment} of {size} with {layout:?}");
        sum += value;
    }
    assert_eq!(device.count(&segments, &cancel).unwrap(), sum, "{size}");
}

#[test]
fn every_segment_up_to_16_equals_the_cpus() {
    if let Some(context) = testing::context() {
        (1..=16).for_each(|size| agrees(&context, size, u64::MAX, |layout| layout));
    }
}

#[test]
fn the_tables_of_large_boards_give_the_same_values() {
    let large = |layout| Layout {
        is_doubled: false,
        is_table_local: false,
        ..layout
    };
    if let Some(context) = testing::context() {
        for size in [1, 2, 9, 12, 13, 14] {
            agrees(&context, size, u64::MAX, large);
        }
    }
}

#[test]
fn a_counter_that_wraps_is_an_error() {
    let Some(context) = testing::context() else {
        return;
    };
    // No known board wraps 16 bits, so this build keeps only the lowest of them.
    let narrow = SOURCE.replace("uint counts = *word;", "uint counts = *word & 0x10001;");
    let cut = Arc::new(Cut::new(12));
    let layout = Layout::fit(&cut, &context);
    let program = context.build(&narrow, &layout.options()).unwrap();
    let mut counter =
        OpenclCounter::new(&cut, layout, &Sets::of(&cut), &context, &program).unwrap();
    let counted = counter.count(&Vec::from_iter(0..cut.segments()), &Cancel::default());
    assert!(matches!(counted, Err(Error::Overflow)), "{counted:?}");
}

#[test]
#[ignore = "needs a GPU"]
fn sampled_segments_of_large_boards_equal_the_cpus() {
    let context = testing::gpu();
    for (size, count) in [
        (19, 20),
        (22, 10),
        (23, 4),
        (24, 2),
        (25, 1),
        (28, 1),
        (29, 1),
    ] {
        agrees(&context, size, count, |layout| layout);
    }
}
