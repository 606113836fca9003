//! Versions and configs of ssh, and other ways to a shell.

use std::net::{TcpListener, TcpStream};

use crate::fixtures::*;
use crate::lab::*;
use crate::sandbox::{Sandbox, eventually};

on_a_cluster! {
    a_busy_sshd_is_tried_again_by_old_and_new_clients,
    the_users_own_forwardings_and_remote_command_are_left_out,
    any_command_that_gives_a_shell_reaches_a_machine,
}

fn a_busy_sshd_is_tried_again_by_old_and_new_clients() {
    sh(r#""$CLUSTER/on" lab1 /usr/sbin/sshd -f "$CLUSTER/sshd_config" -p 23 -o MaxStartups=1"#);
    let sandbox = Sandbox::new(&sleeping(
        10,
        &SSH.replace("lab1", "{host: lab1, port: 23}"),
    ));
    let config = shared("ssh_config");
    sandbox.edit(
        "p.yaml",
        "port: 23",
        &format!("port: 23, options: [-F, {}]", config.display()),
    );
    for path in ["/usr/bin:/bin".into(), path_with("openssh10")] {
        let occupant = eventually("sshd", || TcpStream::connect("lab1:23").ok());
        let engine = sandbox.spawn(sandbox.hetmr("run p.yaml -v").env("PATH", path));
        await_words(&engine, "trying again in 1 s");
        drop(occupant);
        engine.wait().exits(0);
    }
}

fn the_users_own_forwardings_and_remote_command_are_left_out() {
    let _own_login = TcpListener::bind("127.0.0.1:8888").unwrap();
    sh(
        r#"printf '%s\n' 'LocalForward 127.0.0.1:8888 localhost:8888' 'ExitOnForwardFailure yes' \
        'RemoteCommand tmux' 'IgnoreUnknown UseKeychain' 'UseKeychain yes' >>"$CLUSTER/ssh_config""#,
    );
    let sandbox = Sandbox::new(&sleeping(10, SSH));
    sandbox.run("run p.yaml").exits(0);

    // To OpenSSH 7.4, `RemoteCommand` is as unknown as this name is.
    sh(
        r#"sed /RemoteCommand/d "$CLUSTER/ssh_config" >"$CLUSTER/old"; cat "$CLUSTER/old" >"$CLUSTER/ssh_config""#,
    );
    script(
        &sandbox.path("bin/ssh"),
        r#"exec bash -c 'exec /usr/bin/ssh "${@/RemoteCommand/Later}"' - "$@""#,
    );
    let path = format!("{}:/usr/bin:/bin", sandbox.path("bin").display());
    sandbox
        .spawn(sandbox.hetmr("run p.yaml").env("PATH", path))
        .wait()
        .exits(0);

    sandbox.edit("p.yaml", "lab1", "{host: lab1, options: [Compresion=yes]}");
    sandbox
        .run("run p.yaml")
        .exits(2)
        .says("Bad configuration option: compresion");
}

fn any_command_that_gives_a_shell_reaches_a_machine() {
    let nodes = [
        "{name: a, exec: [ssh, -T, lab1], gpus: none, cpus: 1}",
        "{name: b, ssh: lab2, exec: [ssh, lab3, sh], gpus: none, cpus: 1}",
        "{name: c, exec: [ssh, lab2, sh], slurm: {args: [-w, lab2]}, gpus: none, cpus: 1}",
    ];
    let sandbox = with_inputs(&nodes.join(", "));
    sandbox.write("p.yaml", sandbox.read("p.yaml") + WAIT_FOR_ALL);
    let summary = sandbox.run("run p.yaml --out r --json").exits(0).json();
    assert_eq!(workers(&summary), ["a-cpu", "b-cpu", "c-lab2-cpu"]);
    assert_eq!(
        sandbox.json("r/agents/b-cpu.json")["processes"][0]["host"],
        "lab3"
    );
    assert_as_local(&sandbox, "r");
    await_nothing_left();
}
