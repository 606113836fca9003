//! The arguments of the system's `ssh`.

use hetmr_schemas::launcher::Login;

use super::bootstrap::Hop;

/// ssh takes the first value that it is given for an option, so the plan cannot override this one.
const FIXED_OPTION: &str = "BatchMode=yes";
/// And it can these. An address that drops packets must not keep the next from being tried.
/// `RemoteCommand` came with OpenSSH 7.6. All unknown names are ignored, since a shorter list would
/// replace the user's own; those in the plan come earlier, and are still checked.
const DEFAULT_OPTIONS: [&str; 5] = [
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=4",
    "IgnoreUnknown=*",
    "RemoteCommand=none",
];
/// ssh has no exit code for a busy sshd, which drops logins at random. These are its words for a
/// connection that ends before the login, in versions 7 to 10.
const DROPPED: [&str; 3] = [
    "_exchange_identification",
    "Connection closed by",
    "Connection reset by",
];

pub(super) fn hop(login: Login) -> Hop {
    let mut words = vec!["ssh".to_owned(), format!("-o{FIXED_OPTION}")];
    words.extend(login.port.map(|port| format!("-p{port}")));
    // As scp does: those of the user's config are for their own login, which may hold their ports.
    let forwards = |option: &String| {
        let flags = ["-L", "-R", "-D"];
        flags.iter().any(|flag| option.starts_with(flag))
            || ["localforward", "remoteforward", "dynamicforward"]
                .iter()
                .any(|it| option.to_lowercase().contains(it))
    };
    if !login.options.iter().any(forwards) {
        words.push("-oClearAllForwardings=yes".into());
    }
    for option in login.options {
        let name = option.split_once('=').map(|(name, _)| name);
        let is_bare = name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric()));
        if is_bare && words.last().is_some_and(|last| last != "-o") {
            words.push("-o".into());
        }
        words.push(option);
    }
    words.extend(DEFAULT_OPTIONS.map(|option| format!("-o{option}")));
    // A terminal would mangle the stream.
    words.extend(["-T".into(), "--".into(), login.host]);
    Hop::runs_line(words)
}

/// Whether a login failed as it does at a busy sshd. A jump host that refuses it closes it too.
pub(super) fn was_busy(failure: &str) -> bool {
    DROPPED.iter().any(|words| failure.contains(words)) && !failure.contains("Permission denied")
}
