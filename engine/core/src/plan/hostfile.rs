//! MPI hostfiles, in the dialects of Open MPI, MPICH and batch systems. Only the names matter: a
//! machine gets one host, however many slots or lines it has.

use std::io::Read;
use std::path::Path;

use hetmr_kernels::text;
use hetmr_schemas::launcher::MACHINES_MAX;
use hetmr_schemas::node::Node;

use super::diagnostics::excerpt;
use crate::Error;

/// A batch system writes a line for each core.
const BYTES_MAX: u64 = 16 << 20;

/// Turns each `hostfile` into `hosts`, so that a run's own plan needs no other file. `place` tells
/// where a key stands in the plan.
pub(super) fn resolve(
    nodes: &mut [Node],
    folder: &Path,
    place: impl Fn(&str) -> String,
) -> Result<(), Error> {
    let nodes = nodes.iter_mut().enumerate();
    for (at, mpi) in nodes.filter_map(|(at, node)| Some((at, node.mpi.as_mut()?))) {
        let Some(path) = mpi.hostfile.take().map(|name| folder.join(name)) else {
            continue;
        };
        let mut bytes = Vec::new();
        std::fs::File::open(&path)
            .and_then(|file| file.take(BYTES_MAX + 1).read_to_end(&mut bytes))
            .map_err(|error| {
                let (place, path) = (place(&format!("nodes.{at}.mpi.hostfile")), path.display());
                Error::Input(format!("{place}: cannot read the hostfile {path}: {error}"))
            })?;
        let hosts = match bytes.len() as u64 > BYTES_MAX {
            true => Err(" is larger than 16 MiB, the limit for a hostfile".into()),
            false => parse(&text::decode(&bytes)),
        };
        mpi.hosts = hosts.map_err(|why| Error::Input(format!("{}{why}", path.display())))?;
    }
    Ok(())
}

/// The parts of `user@machine`, or of a machine's name alone.
pub fn user_and_machine(host: &str) -> (Option<&str>, &str) {
    (host.rsplit_once('@')).map_or((None, host), |(user, machine)| (Some(user), machine))
}

/// Whether this names one machine, and is safe among `mpirun`'s arguments.
pub(super) fn is_host(name: &str) -> bool {
    let fits = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
    name.len() <= 255
        && name.chars().all(fits)
        && name
            .split('@')
            .all(|part| !part.is_empty() && !part.starts_with('-'))
}

/// The reason for a failure follows the file's name.
fn parse(text: &str) -> Result<Vec<String>, String> {
    let (mut hosts, mut excluded) = (Vec::<String>::new(), Vec::new());
    for (at, line) in text.lines().enumerate() {
        let mistake = |why: String| format!(":{}: {why}", at + 1);
        let line = line.split('#').next().unwrap_or_default();
        let line = line.split("//").next().unwrap_or_default().trim();
        let (first, settings) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        if first.is_empty() {
            continue;
        }
        let settings = settings.replace('=', " = ");
        let settings: Vec<_> = settings.split_whitespace().collect();
        let (name, is_excluded) = first
            .strip_prefix('^')
            .map_or((first, false), |name| (name, true));
        let mut name = match name.split_once(':') {
            Some((name, slots))
                if slots
                    .split(':')
                    .next()
                    .is_some_and(|n| n.parse::<u32>().is_ok()) =>
            {
                name.to_owned()
            }
            _ => name.to_owned(),
        };
        let mut rest = &settings[..];
        while !rest.is_empty() {
            rest = match rest {
                ["port", "=", ..] => {
                    return Err(mistake("put the port in your ssh config, not here".into()));
                }
                [
                    "username" | "user" | "user_name" | "user-name",
                    "=",
                    user,
                    more @ ..,
                ] => {
                    name = format!("{user}@{name}");
                    more
                }
                [_, "=", _, more @ ..] => more,
                // Grid Engine's count is followed by a queue and a binding.
                [slots, ..] if slots.parse::<u32>().is_ok() => &[],
                _ => {
                    let word = excerpt(rest[0]);
                    return Err(mistake(format!(
                        "`{word}` is not a setting such as `slots=4`; write one machine per line"
                    )));
                }
            };
        }
        if !is_host(&name) {
            return Err(mistake(format!(
                "`{}` is not a machine's name or IPv4 address",
                excerpt(&name)
            )));
        }
        let (user, machine) = user_and_machine(&name);
        let listed = (hosts.iter_mut()).find(|host| user_and_machine(host).1 == machine);
        match listed {
            _ if is_excluded => excluded.push(machine.to_owned()),
            None => hosts.push(name),
            Some(host) if user.is_none() || *host == name => {}
            Some(host) if host == machine => *host = name,
            Some(host) => return Err(mistake(format!("this machine is already listed as {host}"))),
        }
        if hosts.len() > MACHINES_MAX {
            return Err(mistake(format!(
                "a node may have at most {MACHINES_MAX} machines"
            )));
        }
    }
    hosts.retain(|host| {
        !excluded
            .iter()
            .any(|machine| machine == user_and_machine(host).1)
    });
    match hosts.is_empty() {
        true => Err(" lists no machine".into()),
        false => Ok(hosts),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_dialect_gives_each_machine_once() {
        let file = "\u{feff}# the rack\r\n\r\na slots=4 max_slots = 8 # fast\r\n\tb:2\r\na\r\nc 8 all.q@c UNDEFINED\r\n\
            me@d cpu=2\r\ne username=you\r\n10.0.0.6:4 ifhn=f-ib\r\n// spare\r\ng\r\n^g\r\nh:2:ifhn=x";
        let hosts = parse(&text::decode(file.as_bytes())).unwrap();
        assert_eq!(hosts, ["a", "b", "c", "me@d", "you@e", "10.0.0.6", "h"]);
    }

    #[test]
    fn a_machine_is_one_with_or_without_its_user_and_is_excluded_wherever_it_is_listed() {
        let hosts = parse("^c\na\nme@a\nme@b\nb\nme@b\nme@c").unwrap();
        assert_eq!(hosts, ["me@a", "me@b"]);
        assert!(parse("me@a\nyou@a").unwrap_err().starts_with(":2: "));
    }

    #[test]
    fn a_mistake_has_its_line() {
        for bad in [
            "a,b",
            "-oProxyCommand",
            "a b",
            "$(x)",
            "n[1-4]",
            "a port=2",
            "a:x",
            "a slots=",
        ] {
            assert!(
                parse(&format!("ok\n{bad}"))
                    .unwrap_err()
                    .starts_with(":2: "),
                "{bad}"
            );
        }
        assert_eq!(parse("# none\n").unwrap_err(), " lists no machine");
    }
}
