//! Choosing among a workload's vector paths at run time.

use crate::Error;
use crate::environment::Environment;

/// Forces a path, for benchmarks.
const VARIABLE: &str = "HETMR_SIMD";
const NAMES: [&str; 3] = ["avx512", "avx2", "portable"];

/// Of this processor's paths, fastest first, the one that `HETMR_SIMD` names; or else the first.
pub(crate) fn choose<P>(paths: Vec<P>, name_of: fn(&P) -> &'static str) -> Result<P, Error> {
    let forced = Environment::OWN.get(VARIABLE).unwrap_or_default();
    named(&forced.to_string_lossy(), paths, name_of)
}

fn named<P>(name: &str, paths: Vec<P>, name_of: fn(&P) -> &'static str) -> Result<P, Error> {
    let names: Vec<_> = paths.iter().map(name_of).collect();
    let is_chosen = |path: &P| name.is_empty() || name_of(path) == name;
    paths.into_iter().find(is_chosen).ok_or_else(|| {
        let fault = match NAMES.contains(&name) {
            true => "needs instructions that this processor lacks",
            false => "names no vector path",
        };
        let names = names.join(" or ");
        Error::Unsupported(format!("{VARIABLE}={name} {fault}; here it can be {names}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_its_path_or_is_refused_with_the_choices() {
        let choose = |name| {
            named(name, vec!["avx2", "portable"], |path| path)
                .map_or_else(|error| error.to_string(), String::from)
        };
        assert_eq!([choose(""), choose("portable")], ["avx2", "portable"]);
        assert!(choose("avx512").contains("this processor lacks"));
        assert_eq!(
            choose("sse9"),
            "HETMR_SIMD=sse9 names no vector path; here it can be avx2 or portable"
        );
    }
}
