//! `asp run`.

use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;

use super::output;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::harness::HarnessId;
use crate::harness::launch::{Access, Mode, Options, Resume};
use crate::model::options::Scope;
use crate::ops::prepare::Selection;
use crate::ops::run::{self, Relayed, RunOptions};

/// Start a harness with exactly one target's spaces
#[derive(Args)]
#[command(after_help = "Examples:
  asp run dev
  asp run dev \"Why does the build fail?\" --harness codex
  asp run dev --with obra/superpowers
  asp run space:agent-spaces-manager@stable")]
pub(super) struct Run {
    /// A target, a `space:` reference, a space's folder, or a repository (URL or URL#NAME)
    #[arg(add = super::targets())]
    what: String,
    /// Print the answer to this and exit
    #[arg(allow_hyphen_values = true)]
    prompt: Option<String>,
    /// claude, codex, pi, pi-sdk or copilot [default: the target's, else claude]
    #[arg(long, value_name = "ID", add = super::harnesses())]
    harness: Option<HarnessId>,
    /// The model; provider:model for pi-sdk
    #[arg(long)]
    model: Option<String>,
    /// The reasoning effort, such as low or high
    #[arg(long, value_parser = super::job_args::effort)]
    effort: Option<String>,
    /// Add a space, folder or repository for this run only
    #[arg(long, value_name = "REF_OR_URL")]
    with: Vec<String>,
    /// Keep the harness open after the prompt
    #[arg(long)]
    interactive: bool,
    /// Never open the terminal UI; needs a prompt
    #[arg(long, conflicts_with = "interactive")]
    no_interactive: bool,
    /// Continue a session: this one, else one that you pick, or with a prompt the project's latest, of any target
    #[arg(long, value_name = "ID")]
    resume: Option<Option<String>>,
    /// Skip the harness's permission prompts; deny rules still hold
    #[arg(long)]
    yolo: bool,
    /// Claude Code's permission mode
    #[arg(long, value_name = "MODE")]
    permission_mode: Option<String>,
    /// Claude Code settings, in place of the spaces' permissions, env and model
    #[arg(long, value_name = "FILE_OR_JSON")]
    settings: Option<String>,
    /// Let in the project's, your own and the local configuration
    #[arg(long)]
    inherit_all: bool,
    /// Let in the project's instructions, skills and settings
    #[arg(long)]
    inherit_project: bool,
    /// Let in your own configuration of the harness
    #[arg(long)]
    inherit_user: bool,
    /// Let in your uncommitted settings for this project
    #[arg(long)]
    inherit_local: bool,
    /// Fail if the lock would change
    #[arg(long)]
    locked: bool,
    /// As --locked: fetch what is pinned, and resolve nothing
    #[arg(long)]
    frozen: bool,
    /// Install the harness under ASP_HOME if it is missing
    #[arg(long)]
    install_harness: bool,
    /// Show what would run, and leave the lock alone
    #[arg(long)]
    dry_run: bool,
    /// Print only the command, as one line for a shell
    #[arg(long)]
    print_command: bool,
    /// Print no warnings
    #[arg(long)]
    no_warnings: bool,
    /// Without effect: what is current is always reused
    #[arg(long)]
    no_refresh: bool,
    /// Turn on Claude Code's debug log for hooks
    #[arg(long)]
    debug: bool,
    /// Arguments for the harness, in place of `claude.args`; takes the rest of the line
    #[arg(long, value_name = "ARG", num_args = 1.., allow_hyphen_values = true)]
    extra_args: Option<Vec<String>>,
    /// Further arguments for the harness
    #[arg(last = true)]
    args: Vec<String>,
}

impl Run {
    pub fn run(self, mut ctx: Context) -> Result<ExitCode> {
        // A mistyped flag must not become a paid prompt.
        if let Some(flag) = self
            .prompt
            .as_ref()
            .filter(|text| text.starts_with("--") && !text.contains(char::is_whitespace))
        {
            let command = <super::RunOnly as clap::CommandFactory>::command();
            let known = command
                .get_arguments()
                .filter_map(clap::Arg::get_long)
                .map(|name| format!("--{name}"));
            return Err(Error::unsorted(format!("unknown flag `{flag}`"))
                .hint(crate::base::wording::choices(flag, known)));
        }
        ctx.reporter = Arc::new(output::Console {
            warnings: !self.no_warnings,
        });
        let (ctx, is_shown) = (&ctx, self.dry_run || self.print_command);
        let request = Selection {
            what: Some(self.what),
            with: self.with,
            harness: self.harness,
            locked: self.locked || self.frozen,
            dry_run: is_shown,
            ..Selection::default()
        };
        let flags = [self.inherit_project, self.inherit_user, self.inherit_local];
        let options = Options {
            mode: if self.no_interactive || (self.prompt.is_some() && !self.interactive) {
                Mode::Answer
            } else {
                Mode::Interactive
            },
            prompt: self.prompt,
            model: self.model,
            effort: self.effort,
            access: if self.yolo { Access::Yolo } else { Access::Ask },
            permission_mode: self.permission_mode,
            inherit: Scope::ALL
                .into_iter()
                .zip(flags)
                .filter(|(_, is_set)| *is_set || self.inherit_all)
                .map(|(scope, _)| scope)
                .collect(),
            settings: self.settings,
            resume: self
                .resume
                .map(|id| id.map_or(Resume::Any, Resume::Session)),
            debug: self.debug,
            extra_args: self.extra_args,
            trailing_args: self.args,
            ..Options::default()
        };
        let ready = run::plan(
            ctx,
            RunOptions {
                selection: request,
                launch: options,
                install_harness: self.install_harness,
            },
        )?;
        if !is_shown {
            return ready.start(ctx, &mut print_relayed);
        }
        if !self.print_command {
            output::aside(&format!(
                "Would start {} with {}:\n",
                ready.harness_name(),
                crate::base::wording::abridged(ready.plugins())
            ));
        }
        output::answer(&ready.shell_line(ctx));
        Ok(ExitCode::SUCCESS)
    }
}

fn print_relayed(relayed: Relayed) {
    match relayed {
        Relayed::Line(line) => output::raw([line, b"\n"].concat()),
        Relayed::Problem(text) => output::aside(&format!("{text}\n")),
        Relayed::Answer(text) => output::answer(text),
    }
}
