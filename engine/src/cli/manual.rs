//! What hetmr can say of itself: schemas, completions and the man page.

use std::io::{self, Write};

use crate::schemas::json_schema::FORMATS;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use super::args::Cli;

/// The headings of `hetmr --help`. Any other command comes under the last.
const GROUPS: [(&str, &[&str]); 5] = [
    (
        "Commands",
        &["init", "try", "run", "resume", "show", "table", "report"],
    ),
    (
        "For a live run",
        &[
            "ls", "watch", "logs", "apply", "drain", "undrain", "stop", "clean",
        ],
    ),
    (
        "To check and compare",
        &["check", "plan", "diff", "verify", "reproduce"],
    ),
    ("For machines", &["devices", "agent"]),
    ("Other", &[]),
];

/// The command line, with its commands in groups, which clap cannot do by itself.
pub fn grouped() -> clap::Command {
    let all = Cli::command();
    let style = all.get_styles().get_header();
    let place = |command: &clap::Command| {
        let of = |(group, (_, names)): (usize, &(_, &[&str]))| {
            Some((
                group,
                names.iter().position(|name| *name == command.get_name())?,
            ))
        };
        GROUPS
            .iter()
            .enumerate()
            .find_map(of)
            .unwrap_or((GROUPS.len() - 1, 0))
    };
    let mut shown = Vec::from_iter(all.get_subcommands().filter(|it| !it.is_hide_set()));
    shown.sort_by_key(|command| place(command));
    let mut text = String::from("{about}\n\n{usage-heading} {usage}\n");
    for group in shown.chunk_by(|x, y| place(x).0 == place(y).0) {
        text += &format!("\n{style}{}:{style:#}\n", GROUPS[place(group[0]).0].0);
        for command in group {
            let about = command
                .get_about()
                .map(ToString::to_string)
                .unwrap_or_default();
            let first_sentence = about.split(". ").next().unwrap_or_default();
            text += &format!("  {:<12} {first_sentence}\n", command.get_name());
        }
    }
    text += &format!("\n{style}Options:{style:#}\n{{options}}{{after-help}}");
    all.help_template(text)
}

pub fn schema(format: &str) -> String {
    let schemas = FORMATS.iter().filter(|(name, _)| *name == format);
    schemas
        .map(|(_, schema)| format!("{:#}\n", schema()))
        .collect()
}

pub fn completions(shell: Shell) -> String {
    // The generators offer hidden commands too.
    let all = Cli::command();
    let shown = all
        .get_subcommands()
        .filter(|command| !command.is_hide_set());
    let mut command = clap::Command::new("hetmr")
        .version(crate::BUILD)
        .subcommands(shown);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "hetmr", &mut script);
    String::from_utf8_lossy(&script).into()
}

/// One page, in roff, with a section for each command.
pub fn man_page() -> io::Result<String> {
    let mut all = Cli::command().disable_help_subcommand(true);
    all.build();
    let (top, mut page) = (
        Man::new(all.clone()).source(format!("hetmr {}", crate::BUILD)),
        Vec::new(),
    );
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    page.write_all(
        without_heading(
            |text| top.render_extra_section(text),
            ".SH DESCRIPTION\n.nf",
        )?
        .as_bytes(),
    )?;
    writeln!(page, ".fi\n.SH COMMANDS")?;
    for command in all
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
    {
        let (man, title) = (
            Man::new(command.clone()),
            format!(".SS {}", command.get_name()),
        );
        let parts = [
            without_heading(|text| man.render_synopsis_section(text), &title)?,
            without_heading(|text| man.render_description_section(text), ".PP")?,
            without_heading(|text| man.render_options_section(text), "")?,
            without_heading(|text| man.render_extra_section(text), ".PP\n.nf")?,
        ];
        writeln!(page, "{}.fi", parts.concat())?;
    }
    Ok(String::from_utf8_lossy(&page).into())
}

/// A section, with `request` in the place of its heading.
fn without_heading(
    render: impl Fn(&mut dyn Write) -> io::Result<()>,
    request: &str,
) -> io::Result<String> {
    let mut text = Vec::new();
    render(&mut text)?;
    let text = String::from_utf8_lossy(&text);
    let body = text
        .lines()
        .skip_while(|line| !line.starts_with(".SH"))
        .skip(1);
    Ok(request
        .lines()
        .chain(body)
        .flat_map(|line| [line, "\n"])
        .collect())
}
