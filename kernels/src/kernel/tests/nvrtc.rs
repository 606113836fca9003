//! What can be known of the GPU's code without a GPU. `.ci/run` runs these.

use super::super::gpu::compiler::run;
use super::super::program::GPU;
use super::sources::{assert_tells, wrong_sources};
use super::{Case, faults, inputs, refusal, statistics, values};
use crate::Error;
use crate::backend::cuda::{Nvrtc, Target, nvrtc_libraries};
use crate::environment::Environment;

fn for_card(capability: [u32; 2], driver: i32) -> Result<(Nvrtc, Target), Error> {
    Nvrtc::for_card(&nvrtc_libraries(Environment::OWN), capability, driver)
}

fn compile(case: &Case, target: Target) -> Result<Vec<u8>, Error> {
    let (kernel, (nvrtc, _)) = (case.kernel()?, for_card([9, 0], 99_000)?);
    let program = kernel.program(None)?;
    let text = program.text(&GPU);
    Ok(run(&program, &text, &nvrtc, target)?.0)
}

#[test]
#[ignore = "needs NVRTC"]
fn every_kernel_of_these_tests_compiles_for_old_and_new_cards() {
    let oldest = [[6, 0], [7, 5]]
        .into_iter()
        .find_map(|card| for_card(card, 99_000).ok());
    let oldest = oldest.unwrap().1;
    for case in [
        values::every_reducer(),
        values::too_large_to_share(),
        values::random_streams(),
        faults::unfit_values(),
        faults::unruly(None),
        inputs::well_provided(),
        statistics::every_statistic(),
        statistics::cached_points(serde_json::json!(["1"])),
    ] {
        for target in [oldest, Target::Cubin(90)] {
            let cubin = compile(&case, target).unwrap_or_else(|error| panic!("{error}"));
            let has = |name: &str| cubin.windows(name.len()).any(|it| it == name.as_bytes());
            assert!(has("\x7fELF") && has("\0hetmr_sweep\0") && has("\0hetmr_describe\0"));
            assert!(case.keys.work.inputs.is_empty() || has("\0hetmr_arrays\0"));
        }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn plain_arithmetic_is_not_fused_and_counts_are_in_shared_memory() {
    let keys = serde_json::json!({"reduce": {"x": "sum", "bins": "sum"}});
    let body = "out.x = rng.normal() * item + 1; out.bins.add(rng.below(256));";
    let ptx = compile(
        &Case::of("double x; Counts<256> bins;", body, keys),
        Target::Ptx(90),
    );
    let ptx = String::from_utf8(ptx.unwrap()).unwrap();
    // Without `.rn` the assembler would be free to fuse them.
    assert!(ptx.contains("mul.rn.f64") && !ptx.contains("mul.f64") && !ptx.contains("fma."));
    assert!(ptx.contains("atom.shared.add.u32") && !ptx.contains(".local"));
}

#[test]
#[ignore = "needs NVRTC"]
fn the_examples_keep_all_in_registers() {
    let file = |name| std::fs::read(format!("{}/../plans/{name}", env!("CARGO_MANIFEST_DIR")));
    for (source, field) in [
        ("pi.cu", "hits"),
        ("histogram.cu", "bins"),
        ("scatter.cu", "scatter"),
    ] {
        let keys = serde_json::json!({"params": {"radius": "1.0"}, "reduce": {field: "sum"}});
        let case =
            Case::new(file(source).unwrap(), keys).input("factor.csv", file("factor.csv").unwrap());
        let ptx = String::from_utf8(compile(&case, Target::Ptx(90)).unwrap()).unwrap();
        assert!(
            ptx.contains(".entry hetmr_sweep") && !ptx.contains(".local"),
            "{source}"
        );
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn its_errors_point_at_the_users_line() {
    for (case, expected) in wrong_sources() {
        let told = refusal(compile(&case, Target::Cubin(90)));
        assert_tells(&told, &expected);
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn the_code_suits_the_card_and_the_driver() {
    let target = |card, driver| for_card(card, driver).map(|(_, target)| target);
    assert_eq!(target([8, 6], 13_000).unwrap(), Target::Cubin(86));
    // NVRTC 12.8 knows 10.1, which is a Tegra, and not 10.3.
    assert!(matches!(
        target([10, 3], 13_000),
        Ok(Target::Cubin(100 | 103) | Target::Ptx(90))
    ));
    assert!(matches!(target([99, 0], 99_000), Ok(Target::Ptx(90..))));
    for (card, driver, lack) in [
        ([3, 0], 99_000, "so old a card"),
        ([9, 0], 11_080, "newer than"),
    ] {
        assert!(target(card, driver).unwrap_err().to_string().contains(lack));
    }
}
