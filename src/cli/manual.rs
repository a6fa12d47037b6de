//! What is generated from the flags: completions, man pages and the reference in USAGE.md.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory};

use super::{COMPLETE, Cli, output};
use crate::base::context::Context;
use crate::base::error::{Error, Result};

/// Print the script that completes commands, flags and target names
#[derive(Args)]
#[command(
    after_help = "Examples:\n  asp completions bash\n\nIn ~/.bashrc or ~/.zshrc: source <(asp completions bash), or zsh"
)]
pub(super) struct Completions {
    /// Your shell
    #[arg(value_parser = ["bash", "zsh", "fish", "elvish", "powershell"])]
    shell: String,
}

impl Completions {
    pub fn run(self) -> Result<ExitCode> {
        let (shells, mut script) = (clap_complete::env::Shells::builtins(), Vec::new());
        let shell = shells.completer(&self.shell).ok_or_else(|| {
            Error::unsorted(format!("there are no completions for {}", self.shell))
        })?;
        shell.write_registration(COMPLETE, "asp", "asp", "asp", &mut script)?;
        output::raw(script);
        Ok(ExitCode::SUCCESS)
    }
}

/// Print the man page
#[derive(Args)]
#[command(after_help = "Examples:\n  asp man\n  asp man --output man1")]
pub(super) struct Man {
    /// Write a page for every command into this folder
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
}

impl Man {
    pub fn run(self, ctx: &Context) -> Result<ExitCode> {
        if let Some(dir) = self.output.map(|dir| ctx.absolute(&dir)) {
            fs_err::create_dir_all(&dir)?;
            clap_mangen::generate_to(Cli::command(), dir)?;
        } else {
            let mut page = Vec::new();
            clap_mangen::Man::new(Cli::command()).render(&mut page)?;
            output::raw(page);
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[cfg(test)]
mod tests {
    use clap::{Command, CommandFactory, Parser};

    use super::Cli;

    use crate::harness::HarnessId;

    /// Compares the end of a file, from `marker` on, with what the code gives. `UPDATE_DOCS=1` rewrites it.
    fn assert_generated(file: &str, marker: &str, generated: &str) {
        let path = format!("{}/{file}", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        let expected = format!(
            "{}{marker}{generated}",
            text.split_once(marker)
                .map_or(&*text, |(written, _)| written)
        );
        if crate::Context::from_env()
            .unwrap()
            .var("UPDATE_DOCS")
            .is_some()
        {
            fs_err::write(path, expected).unwrap();
        } else {
            assert!(
                text == expected,
                "{file} is out of date: run `UPDATE_DOCS=1 cargo test --lib manual`"
            );
        }
    }

    fn commands(command: &Command, path: &str) -> Vec<(String, Command)> {
        let below = command
            .get_subcommands()
            .filter(|sub| !sub.is_hide_set() && sub.get_name() != "help");
        [(path.to_owned(), command.clone())]
            .into_iter()
            .chain(below.flat_map(|sub| commands(sub, &format!("{path} {}", sub.get_name()))))
            .collect()
    }

    fn examples(command: &Command) -> Vec<String> {
        command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default()
            .lines()
            .filter(|line| line.starts_with("  asp "))
            .map(|line| line.trim().to_owned())
            .collect()
    }

    fn section(path: &str, command: &Command) -> String {
        let row = |arg: &clap::Arg| {
            let value = arg
                .get_value_names()
                .and_then(<[_]>::first)
                .map_or_else(|| arg.get_id().as_str().to_uppercase(), ToString::to_string);
            let flags = arg
                .get_short()
                .map(|short| format!("-{short}"))
                .into_iter()
                .chain(arg.get_long().map(|long| format!("--{long}")))
                .collect::<Vec<_>>()
                .join(", ");
            let name = if arg.get_action().takes_values() {
                format!(
                    "{flags}{} {value}",
                    if arg.is_last_set() { "--" } else { "" }
                )
            } else {
                flags
            };
            let mut help = arg.get_help().map(ToString::to_string).unwrap_or_default();
            let choices: Vec<String> = arg
                .get_possible_values()
                .iter()
                .map(|choice| choice.get_name().to_owned())
                .collect();
            if arg.get_action().takes_values() && !choices.is_empty() {
                help += &format!(": {}", choices.join(", "));
            }
            help.extend(
                arg.get_default_values()
                    .first()
                    .map(|default| format!(" [default: {}]", default.display())),
            );
            format!("| `{}` | {help} |\n", name.trim())
        };
        let rows: String = command
            .get_arguments()
            .filter(|arg| !arg.is_hide_set())
            .map(row)
            .collect();
        let table = if rows.is_empty() {
            String::new()
        } else {
            format!("| Argument | Meaning |\n|---|---|\n{rows}\n")
        };
        format!(
            "\n### `{path}`\n\n{}.\n\n{table}```\n{}\n```\n",
            command.get_about().unwrap(),
            examples(command).join("\n")
        )
    }

    #[test]
    fn the_command_reference_matches_the_flags() {
        Cli::command().debug_assert();
        // `code-insiders` has the commands of `code`.
        let all = commands(&Cli::command(), "asp")
            .into_iter()
            .filter(|(path, _)| !path.starts_with("asp code-insiders "));
        assert_generated(
            "USAGE.md",
            "<!-- Generated from the flags. -->\n",
            &all.map(|(path, command)| section(&path, &command))
                .collect::<String>(),
        );
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        for (path, command) in commands(&Cli::command(), "asp") {
            assert!(!examples(&command).is_empty(), "{path} has no example");
            for example in examples(&command) {
                assert!(
                    Cli::try_parse_from(shlex::split(&example).unwrap()).is_ok(),
                    "{example}"
                );
            }
        }
    }

    #[test]
    fn the_support_table_matches_the_adapters() {
        let table = |id: HarnessId| {
            let profile = id.adapter().profile();
            let rows: String = profile
                .notes
                .iter()
                .map(|note| {
                    format!(
                        "| {} | {} | {} |\n",
                        note.topic,
                        note.support.as_str(),
                        note.detail
                    )
                })
                .collect();
            format!(
                "\n### {} (`{id}`)\n\nTested: {}.\n\n| Part | Support | Detail |\n|---|---|---|\n{rows}",
                profile.name,
                profile.tested.join(" and ")
            )
        };
        let tables: String = HarnessId::all()
            .into_iter()
            .filter(|id| {
                id.base() == *id
                    || !std::ptr::eq(id.adapter().profile(), id.base().adapter().profile())
            })
            .map(table)
            .collect();
        assert_generated(
            "docs/harnesses.md",
            "<!-- Generated from the adapters' notes. -->\n",
            &tables,
        );
    }

    #[test]
    fn the_schemas_match_the_types() {
        use crate::model::{lock::Lock, space_manifest::SpaceManifest, targets::Manifest};
        let generator = || schemars::generate::SchemaSettings::draft07().into_generator();
        let schemas = [
            (
                "asp-targets",
                generator().into_root_schema_for::<Manifest>(),
            ),
            ("space", generator().into_root_schema_for::<SpaceManifest>()),
            ("asp-lock", generator().into_root_schema_for::<Lock>()),
            (
                "dist-tags",
                generator().into_root_schema_for::<crate::resolve::registry::dist_tags::DistTags>(),
            ),
        ];
        for (name, schema) in schemas {
            assert_generated(
                &format!("schemas/{name}.schema.json"),
                "",
                &crate::base::syntax::pretty(&schema).unwrap(),
            );
        }
    }
}
