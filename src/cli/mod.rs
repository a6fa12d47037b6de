//! The command line. It only parses and prints.

mod code;
mod delegate;
mod diff;
mod explain;
mod fan_out;
mod inspect;
mod internal;
mod job_args;
mod jobs;
mod machine;
mod manual;
mod output;
mod project;
mod repo;
mod review;
mod run;
mod share;
mod store;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::engine::{ArgValueCandidates, CompletionCandidate};

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::delegate::pool::Edition;
use crate::harness::HarnessId;
use crate::model::project::Project;

const COMPLETE: &str = "ASP_COMPLETE";

/// Cargo for coding-agent setups: name what a task needs, and run it on any harness
#[derive(Parser)]
#[command(
    name = "asp",
    version,
    max_term_width = 110,
    after_help = "Examples:\n  asp init\n  asp add obra/superpowers\n  asp run dev"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    places: Places,
}

/// `asp run` by itself. Building the whole command tree would show in the warm path.
#[derive(Parser)]
struct RunOnly {
    #[command(flatten)]
    run: run::Run,
    #[command(flatten)]
    places: Places,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Common options")]
struct Places {
    /// The project's folder [default: the nearest with asp-targets.toml]
    #[arg(long, global = true, value_name = "DIR")]
    project: Option<PathBuf>,
    /// A registry checkout to use in place of the project's or your own
    #[arg(long, global = true, value_name = "DIR")]
    registry: Option<PathBuf>,
    /// Where asp keeps its store [default: $ASP_HOME, else ~/.asp]
    #[arg(long, global = true, value_name = "DIR")]
    asp_home: Option<PathBuf>,
    /// Act as if started in this folder
    #[arg(short = 'C', long, global = true, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Never touch the network
    #[arg(long, global = true)]
    offline: bool,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Init(project::Init),
    Install(project::Install),
    Add(project::Add),
    Remove(project::Remove),
    Upgrade(project::Upgrade),
    Outdated(diff::Outdated),
    Diff(diff::Diff),
    List(inspect::List),
    Explain(explain::Explain),
    Describe(inspect::Describe),
    Lint(inspect::Lint),
    Build(share::Build),
    Import(share::Import),
    Export(share::Export),
    Delegate(delegate::Delegate),
    Review(review::Review),
    AdversarialReview(review::AdversarialReview),
    Rescue(delegate::Rescue),
    /// Watch, read, cancel and apply delegated jobs
    #[command(subcommand, after_help = "Examples:\n  asp jobs status")]
    Jobs(jobs::Jobs),
    Setup(machine::Setup),
    Mcp(internal::Mcp),
    /// Chat with a pool of VS Code workspaces
    #[command(after_help = "Examples:\n  asp code provision --subagents 4")]
    Code(code::Pool),
    /// Chat with a pool of VS Code Insiders workspaces
    #[command(after_help = "Examples:\n  asp code-insiders provision --subagents 4")]
    CodeInsiders(code::Pool),
    /// Create and publish to a registry
    #[command(subcommand, after_help = "Examples:\n  asp repo status")]
    Repo(repo::Repo),
    /// Create and list the registry's spaces
    #[command(subcommand, after_help = "Examples:\n  asp spaces list")]
    Spaces(repo::Spaces),
    Path(repo::SpacePath),
    Verify(store::Verify),
    Gc(store::Gc),
    Doctor(machine::Doctor),
    Harnesses(machine::Harnesses),
    Completions(manual::Completions),
    Man(manual::Man),
    #[command(flatten)]
    Internal(internal::Internal),
}

/// Runs the `asp` command with this process's arguments.
#[must_use]
pub fn main() -> ExitCode {
    clap_complete::CompleteEnv::with_factory(Cli::command)
        .var(COMPLETE)
        .complete();
    let args: Vec<OsString> = std::env::args_os().collect();
    let cli = match quick_parse(&args).map_or_else(|| Cli::try_parse_from(&args), Ok) {
        Ok(cli) => cli,
        // As in the original, a usage error is 1 like any other.
        Err(error) => {
            if error.use_stderr() {
                document_failure(
                    &args,
                    &Error::unsorted(
                        error
                            .to_string()
                            .lines()
                            .next()
                            .unwrap_or_default()
                            .trim_start_matches("error: "),
                    ),
                );
            }
            return status(error.print().is_ok() && !error.use_stderr());
        }
    };
    match cli.places.context().and_then(|ctx| cli.command.run(ctx)) {
        Ok(_) if output::OUTPUT_FAILED.load(std::sync::atomic::Ordering::Relaxed) => {
            ExitCode::FAILURE
        }
        Ok(code) => code,
        Err(error) => {
            document_failure(&args, &error);
            output::error(error);
            ExitCode::FAILURE
        }
    }
}

/// With `--json`, the commands for jobs print one document however they fail, even on a bad flag.
fn document_failure(args: &[OsString], error: &Error) {
    let words = || {
        args.iter()
            .skip(1)
            .filter_map(|arg| arg.to_str())
            .take_while(|word| *word != "--")
    };
    if !words().any(|word| word == "--json") || output::has_printed() {
        return;
    }
    let document = match words().find(|word| Command::has_subcommand(word)) {
        Some("delegate" | "review" | "adversarial-review" | "rescue") => job_args::refusal(error),
        Some("jobs" | "code" | "code-insiders") => {
            serde_json::json!({ "success": false, "error": error.with_hints() })
        }
        _ => return,
    };
    output::answer(&format!("{document:#}"));
}

fn quick_parse(args: &[OsString]) -> Option<Cli> {
    match args.get(1)?.to_str()? {
        "run" => RunOnly::try_parse_from(&args[1..]).ok().map(|only| Cli {
            command: Command::Run(only.run),
            places: only.places,
        }),
        "hook" => internal::Internal::hook(&args[2..]).map(|hook| Cli {
            command: Command::Internal(hook),
            places: Places::default(),
        }),
        _ => None,
    }
}

impl Places {
    fn context(&self) -> Result<Context> {
        let mut ctx =
            Context::with_home(self.asp_home.as_deref())?.with_executable(std::env::current_exe()?);
        if let Some(dir) = &self.cwd {
            ctx = ctx.in_directory(dir);
            if !ctx.cwd.is_dir() {
                return Err(
                    Error::unsorted(format!("{} is not a folder", ctx.cwd.display()))
                        .hint("check the path after -C"),
                );
            }
        }
        ctx.project = self.project.as_ref().map(|dir| ctx.absolute(dir));
        ctx.registry = self.registry.as_ref().map(|dir| ctx.absolute(dir));
        ctx.offline = self.offline;
        ctx.attended = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        ctx.reporter = Arc::new(output::Console { warnings: true });
        Ok(ctx)
    }
}

impl Command {
    fn run(self, owned: Context) -> Result<ExitCode> {
        let ctx = &owned;
        match self {
            Self::Run(command) => command.run(owned),
            Self::Init(command) => command.run(ctx),
            Self::Install(command) => command.run(owned),
            Self::Add(command) => command.run(ctx),
            Self::Remove(command) => command.run(ctx),
            Self::Upgrade(command) => command.run(ctx),
            Self::Outdated(command) => command.run(ctx),
            Self::Diff(command) => command.run(ctx),
            Self::List(command) => command.run(ctx),
            Self::Explain(command) => command.run(ctx),
            Self::Describe(command) => command.run(ctx),
            Self::Lint(command) => command.run(ctx),
            Self::Build(command) => command.run(ctx),
            Self::Import(command) => command.run(ctx),
            Self::Export(command) => command.run(ctx),
            Self::Delegate(command) => command.run(ctx),
            Self::Review(command) => command.run(ctx),
            Self::AdversarialReview(command) => command.run(ctx),
            Self::Rescue(command) => command.run(ctx),
            Self::Jobs(command) => command.run(ctx),
            Self::Setup(command) => command.run(ctx),
            Self::Mcp(command) => command.run(ctx),
            Self::Code(command) => command.run(ctx, Edition::Stable),
            Self::CodeInsiders(command) => command.run(ctx, Edition::Insiders),
            Self::Repo(command) => command.run(ctx),
            Self::Spaces(command) => command.run(ctx),
            Self::Path(command) => command.run(ctx),
            Self::Verify(command) => command.run(ctx),
            Self::Gc(command) => command.run(ctx),
            Self::Doctor(command) => command.run(ctx),
            Self::Harnesses(command) => command.run(ctx),
            Self::Completions(command) => command.run(),
            Self::Man(command) => command.run(ctx),
            Self::Internal(command) => command.run(ctx),
        }
    }
}

/// Completes target names. Where they cannot be read there is nothing to offer.
fn targets() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let project = Context::from_env().and_then(|ctx| Project::or_defaults(&ctx));
        project
            .into_iter()
            .flat_map(|project| project.manifest.targets.into_keys())
            .map(CompletionCandidate::new)
            .collect()
    })
}

fn harnesses() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        HarnessId::all()
            .into_iter()
            .map(|id| CompletionCandidate::new(id.as_str()))
            .collect()
    })
}

/// A signal that Ctrl-C, SIGTERM and SIGHUP set, in place of ending this process.
fn on_signals() -> Result<crate::Cancel> {
    let cancel = crate::Cancel::new();
    crate::base::os::signals::set_flag_on_termination(&cancel.0)?;
    Ok(cancel)
}

fn status(is_success: bool) -> ExitCode {
    if is_success {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
