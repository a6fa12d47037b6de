//! `--help` of every command.

use super::transcript::Transcript;
use crate::support::World;

/// The names in the "Commands" section of a help text.
fn subcommands(help: &str) -> Vec<&str> {
    help.lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect()
}

fn record_with_subcommands(transcript: &mut Transcript, command: &str) {
    let help = transcript.asp(&format!("{command} --help")).ok().stdout;
    for name in subcommands(&help) {
        record_with_subcommands(transcript, &format!("{command} {name}"));
    }
}

#[test]
fn every_command() {
    let world = World::bare();
    let mut transcript = Transcript::new(&world);
    let help = transcript.asp("--help").ok().stdout;
    transcript.assert_matches("help/asp");
    for name in subcommands(&help) {
        let mut transcript = Transcript::new(&world);
        record_with_subcommands(&mut transcript, name);
        transcript.assert_matches(&format!("help/{name}"));
    }
}
