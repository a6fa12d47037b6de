//! `asp run`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Arg, Args, CommandFactory};

use super::{RunCli, args, input, output};
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wording::{abridged, choices};
use crate::delegate::jobs;
use crate::guard::Access;
use crate::harness::HarnessId;
use crate::launch::{Mode, Options, Resume};
use crate::model::filter::Pattern;
use crate::model::inherit::Inherit;
use crate::model::options::Scope;
use crate::ops::pipeline::prepare::Selection;
use crate::ops::run::{self, Relayed, RunOptions};
use crate::sandbox::Wish;

/// Start a harness with exactly one target's spaces
#[derive(Args)]
#[command(after_help = "Examples:
  asp run
  asp run \"Why does the build fail?\"
  asp run dev --continue --harness codex
  asp run dev --with obra/superpowers
  asp run space:agent-spaces-manager@stable")]
pub(super) struct RunArgs {
    /// Run this target, `space:` reference, space's folder or repository (URL or URL#NAME)
    /// [default: the target called `default`, or the only one]
    #[arg(add = args::target_names())]
    what: Option<String>,
    /// Print the answer to this prompt, then exit; one with spaces may stand first
    #[arg(allow_hyphen_values = true)]
    prompt: Option<String>,
    #[arg(long, value_name = "ID", add = args::harness_names())]
    #[arg(help = args::harness_help("Run on this harness"))]
    harness: Option<HarnessId>,
    /// Use this model, named as the harness names it; some want provider:model
    #[arg(long)]
    model: Option<String>,
    /// Set how hard the model reasons, such as low or high
    #[arg(long, value_parser = args::parse_effort)]
    effort: Option<String>,
    /// Use this login, of those that `asp login` lists [default: the target's, else the folder's]
    #[arg(long, value_name = "NAME")]
    login: Option<String>,
    /// Add a space, folder or repository for this run only
    #[arg(long, value_name = "REF_OR_URL")]
    with: Vec<String>,
    /// Keep the harness open after the prompt
    #[arg(long)]
    interactive: bool,
    /// Never open the harness's terminal interface; the prompt may then come on stdin
    #[arg(short = 'p', long, alias = "print", conflicts_with = "interactive")]
    no_interactive: bool,
    /// Continue the project's latest session
    #[arg(short, long = "continue", conflicts_with = "resume")]
    continues: bool,
    /// Continue this session or job; without an id, pick one from a list, or with a prompt take the
    /// project's latest, whatever its target was
    #[arg(long, value_name = "ID")]
    resume: Option<Option<String>>,
    /// Skip the harness's permission prompts; deny and ask rules and your restrictions still hold
    #[arg(long)]
    yolo: bool,
    #[command(flatten)]
    sandbox: args::SandboxArgs,
    /// Start in this permission mode (Claude Code only)
    #[arg(long, value_name = "MODE")]
    permission_mode: Option<String>,
    /// Use these settings in place of the spaces' allow rules, env and model (Claude Code only)
    #[arg(long, value_name = "FILE_OR_JSON")]
    settings: Option<String>,
    /// Also load the project's, your own and the local configuration of the harness
    #[arg(long)]
    inherit_all: bool,
    /// Also load the project's instructions, skills and settings
    #[arg(long)]
    inherit_project: bool,
    /// Also load your own configuration of the harness
    #[arg(long)]
    inherit_user: bool,
    /// Also load your uncommitted settings for this project
    #[arg(long)]
    inherit_local: bool,
    /// Also load one kind of a scope's configuration, such as project:instructions or user:hooks
    #[arg(long, value_name = "SCOPE[:KIND]", value_delimiter = ',')]
    inherit: Vec<Inherit>,
    /// Leave something out of this run, such as skill:heavy, mcp:github or plugin:NAME
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    without: Vec<Pattern>,
    /// Keep only your login and connection, and none of your restrictions and preferences
    #[arg(long)]
    pure: bool,
    /// Start in the current folder, and not in the project's root
    #[arg(long)]
    here: bool,
    /// Fail if the lock file would change
    #[arg(long)]
    locked: bool,
    /// Do the same as --locked: fetch what is pinned, and choose no new versions
    #[arg(long)]
    frozen: bool,
    /// Install the harness under ASP_HOME if it is missing, or of a version that the project does not support
    #[arg(long)]
    install_harness: bool,
    /// Show what would run, and leave the lock file alone
    #[arg(long)]
    dry_run: bool,
    /// Print only the command, as one line for a shell
    #[arg(long)]
    print_command: bool,
    /// Print no warnings
    #[arg(long)]
    no_warnings: bool,
    /// Has no effect, because whatever is up to date is always reused
    #[arg(long)]
    no_refresh: bool,
    /// Turn on the harness's own debug log for hooks (Claude Code only)
    #[arg(long)]
    debug: bool,
    /// Pass the rest of the line to the harness, in place of the arguments in the manifest
    #[arg(long, value_name = "ARG", num_args = 1.., allow_hyphen_values = true)]
    extra_args: Option<Vec<String>>,
    /// Pass these further arguments to the harness
    #[arg(last = true)]
    args: Vec<String>,
}

impl RunArgs {
    pub fn run(mut self, mut ctx: Context) -> Result<ExitCode> {
        self.refuse_flag_as_prompt()?;
        if self.prompt.is_none() {
            let expects = self.no_interactive || self.continues;
            self.prompt = self
                .what
                .take_if(|what| run::is_prompt(&ctx, what, expects));
        }
        // With arguments for the harness, stdin may carry a protocol of its own.
        let is_bare = self.args.is_empty() && self.extra_args.is_none();
        if self.no_interactive && self.prompt.is_none() && is_bare && !io::stdin().is_terminal() {
            self.prompt = Some(input::read_stdin()?).filter(|text| !text.trim().is_empty());
        }
        if self.no_warnings {
            ctx.reporter = Arc::new(output::Console { warnings: false });
        }
        let is_dry_run = self.dry_run || self.print_command;
        ctx.repeats_warnings |= is_dry_run;
        let (mut directory, mut sandbox) = (None, Wish::Unstated);
        if let Some(Some(id)) = &self.resume
            && let Some(session) = jobs::session::find(&ctx, id, self.harness)?
        {
            self.resume = Some(Some(session.id));
            self.harness = Some(session.harness);
            self.what = self.what.or(session.target);
            self.login = self.login.or(Some(session.login));
            (directory, sandbox) = (session.directory, session.sandbox);
        }
        let what = match &self.what {
            Some(what) => what.clone(),
            None => run::default_target(&ctx, &ask_which)?,
        };
        let selection = Selection {
            what: Some(what),
            pure: self.pure,
            inherit: self.launch_options().inherit,
            with: self.with.clone(),
            without: self.without.clone(),
            harness: self.harness,
            locked: self.locked || self.frozen,
            dry_run: is_dry_run,
            here: self.here,
            ..Selection::default()
        };
        let options = RunOptions {
            selection,
            launch: self.launch_options(),
            install_harness: self.install_harness,
            directory,
            login: self.login.clone(),
            sandbox: self.sandbox.choice().map_or(sandbox, Wish::from),
            was_confined: (sandbox != Wish::Unstated).then_some(sandbox == Wish::BestEffort),
        };
        let ready = run::plan(&ctx, options).map_err(|error| match error.kind() {
            ErrorKind::UnknownTarget if self.prompt.is_none() => {
                error.hint("if it is a prompt, put -p before it")
            }
            _ => error,
        })?;
        if !is_dry_run {
            return ready.start(&ctx, &mut print_relayed);
        }
        if !self.print_command {
            let spaces = match ready.spaces().next() {
                Some(_) => abridged(ready.spaces()),
                None => "no spaces".to_owned(),
            };
            output::note(format!(
                "Would start {} with {spaces}:",
                ready.harness_name()
            ));
        }
        output::answer(&ready.shell_line(&ctx));
        Ok(ExitCode::SUCCESS)
    }

    /// A prompt may start with a hyphen, so a mistyped flag would otherwise go to the model.
    fn refuse_flag_as_prompt(&self) -> Result<()> {
        let Some(prompt) = &self.prompt else {
            return Ok(());
        };
        if !prompt.starts_with("--") || prompt.contains(char::is_whitespace) {
            return Ok(());
        }
        let command = RunCli::command();
        let flags = command.get_arguments().filter_map(Arg::get_long);
        let hint = choices(prompt, flags.map(|name| format!("--{name}")));
        Err(Error::new(ErrorKind::Usage, format!("unknown flag `{prompt}`")).hint(hint))
    }

    fn launch_options(&self) -> Options {
        let mode = if self.no_interactive || (self.prompt.is_some() && !self.interactive) {
            Mode::Answer
        } else {
            Mode::Interactive
        };
        let resume = match &self.resume {
            None => self.continues.then_some(Resume::Latest),
            Some(None) => Some(Resume::Any),
            Some(Some(id)) => Some(Resume::Session(id.clone())),
        };
        let mut inherit = self.inherit.clone();
        for scope in Scope::ALL {
            if self.inherits(scope) {
                inherit.push(Inherit::whole(scope));
            }
        }
        Options {
            mode,
            prompt: self.prompt.clone(),
            model: self.model.clone(),
            effort: self.effort.clone(),
            access: if self.yolo { Access::Yolo } else { Access::Ask },
            permission_mode: self.permission_mode.clone(),
            inherit,
            pure: self.pure,
            settings: self.settings.clone(),
            resume,
            debug: self.debug,
            extra_args: self.extra_args.clone(),
            trailing_args: self.args.clone(),
            ..Options::default()
        }
    }

    fn inherits(&self, scope: Scope) -> bool {
        let has_own_flag = match scope {
            Scope::Project => self.inherit_project,
            Scope::User => self.inherit_user,
            Scope::Local => self.inherit_local,
        };
        has_own_flag || self.inherit_all
    }
}

pub(super) fn ask_which(targets: &[String]) -> Result<String> {
    for (index, name) in targets.iter().enumerate() {
        output::note(format!("{:>3} {name}", index + 1));
    }
    let reply = input::ask("Which target? Give its number or name: ")?;
    let by_number = reply
        .parse()
        .ok()
        .and_then(|number: usize| targets.get(number.checked_sub(1)?));
    let chosen = targets.iter().find(|name| **name == reply).or(by_number);
    chosen.cloned().ok_or_else(|| {
        Error::new(ErrorKind::Cancelled, "no target was chosen").hint(choices(&reply, targets))
    })
}

pub(super) fn print_relayed(relayed: Relayed) {
    match relayed {
        Relayed::Line(line) => output::raw([line, b"\n"].concat()),
        Relayed::Problem(text) => output::note(text),
        Relayed::Answer(text) => output::answer(text),
    }
}
