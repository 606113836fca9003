//! The plans, commands and links that the manual and `--help` show.

use std::fs;
use std::path::{Path, PathBuf};

use crate::audit::{files, lay_out};
use crate::sandbox::{Sandbox, binary, project};

/// Each page's path and text.
fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(project("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths = docs.chain([project("README.md").into()]);
    (paths.filter(|path| path.extension().is_some_and(|end| end == "md")))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

/// The code blocks of one language.
fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Runs lines of shell in which `hetmr` is this build.
fn shell(sandbox: &Sandbox, lines: &str) -> crate::sandbox::Ended {
    let mut bash = sandbox.command("bash".as_ref());
    let path = format!(
        "{}:{}",
        binary().parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    sandbox
        .spawn(
            bash.args(["-ec", lines])
                .env("PATH", path)
                .env("GIT_CONFIG_GLOBAL", "/dev/null"),
        )
        .wait()
}

/// Asserts that the arguments of each `hetmr` in `text` are accepted, and says how many there were.
fn parse_commands(sandbox: &Sandbox, text: &str) -> usize {
    let commands = text
        .lines()
        .flat_map(|line| line.split(['|', '>', '&', '#']));
    let commands = commands
        .filter_map(|command| Some(command.trim().split_at(command.trim().find("hetmr ")?)));
    let commands =
        commands.filter(|(before, _)| before.split_whitespace().all(|word| word.contains('=')));
    // Arguments are read in order, so help comes only if those before it were sound.
    commands
        .map(|(_, command)| shell(sandbox, &format!("{command} --help")).exits(0))
        .count()
}

#[test]
fn every_plan_is_valid() {
    let sandbox = Sandbox::new("");
    lay_out(&files(Path::new(&project("plans"))), &sandbox.path("plans"));
    shell(
        &sandbox,
        "cd plans; mkdir data videos; touch {album,embed,score,split,train}.py requirements.txt; echo a > sentences.txt; touch data/a.csv videos/a.mp4",
    )
    .exits(0);
    let mut checked = 0;
    for (path, page) in pages() {
        for block in blocks(&page, "yaml").filter(|block| !block.contains("cargo install")) {
            let plan = match block.starts_with("nodes:") || block.starts_with("on_end:") {
                true => format!("{block}\nproblem: {{kind: nqueens, size: 8}}"),
                false => block.into(),
            };
            let name = format!("plans/{}.yaml", path.file_name().unwrap().display());
            sandbox.write(&name, plan);
            let said = sandbox.run(&format!("check {name}")).exits(0).err;
            assert!(said.lines().all(|line| line.contains(": read ")), "{said}");
            checked += 1;
        }
    }
    assert!(checked >= 6);
}

#[test]
fn the_tutorial_gives_the_answer_and_digest_that_it_shows() {
    let page = fs::read_to_string(project("docs/tutorial.md")).unwrap();
    let sandbox = Sandbox::new("");
    sandbox.write("album.py", blocks(&page, "python").next().unwrap());
    sandbox.write("album.yaml", blocks(&page, "yaml").next().unwrap());
    let printed = sandbox.run("run album.yaml").exits(0).out;
    for start in ["album is complete", "digest"] {
        let shown = blocks(&page, "text").find(|block| block.starts_with(start));
        assert!(printed.contains(shown.unwrap()), "{printed}");
    }
}

#[test]
fn every_command_is_accepted_and_every_help_has_an_example() {
    let sandbox = Sandbox::new("");
    let pages = pages();
    let shown = pages.iter().flat_map(|(_, page)| blocks(page, "sh"));
    assert!(
        shown
            .map(|block| parse_commands(&sandbox, block))
            .sum::<usize>()
            >= 10
    );

    let help = sandbox.run("--help").exits(0).out;
    let groups = help.split_once("Commands:").unwrap().1;
    let lines = groups.split_once("Options:").unwrap().0.lines();
    let listed = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let (table, man) = (
        fs::read_to_string(project("docs/cli.md")).unwrap(),
        sandbox.run("man").exits(0).out,
    );
    for name in listed.filter(|name| *name != "help") {
        let help = sandbox.run(&format!("{name} --help")).exits(0).out;
        assert!(
            parse_commands(&sandbox, help.split_once("Example").expect(name).1) > 0,
            "{name}"
        );
        assert!(
            table.contains(&format!("`hetmr {name}")) && man.contains(&format!(".SS {name}\n")),
            "{name}"
        );
    }
}

#[test]
fn bash_completes_commands_and_their_flags() {
    let script = r#"source <(hetmr completions bash)
        complete_line() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _hetmr hetmr "${!#}" x; echo "${COMPREPLY[*]}"; }
        complete_line hetmr dev; complete_line hetmr verify --rec"#;
    assert_eq!(
        shell(&Sandbox::new(""), script).exits(0).out,
        "devices\n--recompute\n"
    );
}

#[test]
fn the_workflows_pass_a_comment_and_fail_a_broken_script() {
    let page = fs::read_to_string(project("docs/ci.md")).unwrap();
    let workflows: Vec<_> = blocks(&page, "yaml").collect();
    assert_eq!(workflows.len(), 2);
    for workflow in workflows {
        serde_yaml::from_str::<serde_yaml::Mapping>(workflow).unwrap();
        let lines = workflow.lines().map(|line| {
            line.trim_start_matches([' ', '-'])
                .trim_start_matches("run: ")
        });
        let lines: Vec<_> = lines.filter(|line| line.starts_with("hetmr ")).collect();
        let sandbox = Sandbox::new("");
        sandbox.write("small.yaml", "problem: {kind: command, run: [python3, train.py], inputs: [train.py], reduce: {loss: sum}}");
        sandbox.write("train.py", "print('{\"loss\": %s}' % (1 / 4))\n");
        let commit = "hetmr run small.yaml --anonymous --out golden
            git init -q; git add small.yaml train.py; git -c user.name=a -c user.email=a@example.org commit -qm first
            git update-ref refs/remotes/origin/main HEAD";
        shell(&sandbox, commit).exits(0);
        let variables = "GITHUB_BASE_REF=main CI_MERGE_REQUEST_DIFF_BASE_SHA=$(git rev-parse HEAD)";
        let ci = || shell(&sandbox, &format!("{variables}\n{}", lines.join("\n")));

        sandbox.edit("train.py", "print", "# A quarter.\nprint");
        ci().exits(0).prints("agrees with that of golden");
        assert!(
            sandbox
                .read("diff.md")
                .starts_with("### The answer can change")
        );
        sandbox.edit("train.py", "1 / 4", "1 // 4");
        ci().exits(1).says("loss was 0.25 and is now 0");
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches(['#', ' '])
            .chars()
            .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (path, page) in pages() {
        let links = page
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let has_heading = |text: String| {
                text.lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            let is_there = target.exists()
                && (heading.is_empty() || fs::read_to_string(target).is_ok_and(has_heading));
            assert!(is_there, "{}: {link}", path.display());
        }
    }
}

#[test]
fn the_reference_of_keys_has_not_drifted() {
    let printed = Sandbox::new("").run("schema --markdown").exits(0).out;
    let stored = fs::read_to_string(project("docs/keys.md")).unwrap();
    assert!(
        printed == stored,
        "run `hetmr schema --markdown > docs/keys.md`"
    );
}
