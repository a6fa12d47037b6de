//! Talking to a remote repository: logins, timeouts, and the wording of failures.

use std::fmt::Display;
use std::io;

use super::command::{Git, GitOutput};
use super::object::ObjectFormat;
use crate::base::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::model::url::GitUrl;

/// Matches the keys of git's configuration that decide how a URL is reached.
const CONNECTION_KEYS: &str =
    r"^(url|http|credential|protocol|ssh)\.|^core\.(sshcommand|gitproxy|askpass)$";

/// A key of git's configuration, and its value.
type Setting = (String, String);

/// The names of a remote's branches and tags, without `refs/heads/` and `refs/tags/`.
pub(crate) fn branches_and_tags(ctx: &Context, url: &GitUrl) -> Result<Vec<String>> {
    let listed = outside_checkout(ctx)
        .args(["ls-remote", "--heads", "--tags", "--", url.as_str()])
        .run_networked(&format!("Asking {url}"), Some(url))?
        .map_err(|stderr| unreachable(url, &stderr))?;
    // Each line is `ID<tab>refs/KIND/NAME`.
    let text = String::from_utf8_lossy(&listed);
    let names = text.lines().filter_map(|line| line.splitn(3, '/').nth(2));
    Ok(names.map(str::to_owned).collect())
}

/// `None` if the remote has no commit yet.
pub(super) fn object_format(ctx: &Context, url: &GitUrl) -> Result<Option<ObjectFormat>> {
    let listed = outside_checkout(ctx)
        .args(["ls-remote", "--heads", "--tags", "--", url.as_str()])
        .run_networked(&format!("Asking {url}"), Some(url))?
        .map_err(|stderr| unreachable(url, &stderr))?;
    let text = String::from_utf8_lossy(&listed);
    Ok(text.split('\t').next().and_then(ObjectFormat::of_id))
}

/// Runs `fetch` with `flags` that leave out history. A server of static files can only hand out all
/// of it, so there `fetch` runs again without them.
pub(super) fn fetch_shallow(
    flags: &[&str],
    fetch: impl Fn(&[&str]) -> Result<GitOutput>,
) -> Result<GitOutput> {
    match fetch(flags)? {
        Err(stderr) if stderr.contains("does not support shallow") => fetch(&[]),
        output => Ok(output),
    }
}

/// Whether a fetch has failed in a way that no other way of asking would mend.
pub(super) fn is_hopeless(stderr: &str) -> bool {
    let phrases = [
        "unable to access",
        "Could not read from remote",
        "' not found",
        "No space left",
    ];
    mentions(stderr, &phrases) || needs_login(stderr)
}

/// Whether a fetch may have failed because the two sides differ in a format or a capability. git has
/// other words for that with each protocol, so this rules out the failures that have another cause.
pub(super) fn may_be_mismatch(stderr: &str) -> bool {
    let refusals = [
        "couldn't find remote ref",
        "not our ref",
        "unadvertised object",
    ];
    !is_hopeless(stderr) && !mentions(stderr, &refusals)
}

/// Checks that a repository answers. `name` is what messages call it.
pub(crate) fn ping(ctx: &Context, url: &GitUrl, name: &str) -> Result<()> {
    outside_checkout(ctx)
        .args(["ls-remote", "--heads", "--", url.as_str()])
        .run_networked(&format!("Checking {name}"), Some(url))?
        .map_err(|stderr| unreachable(name, &stderr))?;
    Ok(())
}

/// A git that has only those of a checkout's settings that [`Git::run_networked`] gives it.
fn outside_checkout(ctx: &Context) -> Git<'_> {
    Git::new(ctx, &ctx.cwd).env("GIT_DIR", "/dev/null")
}

impl Git<'_> {
    /// Runs a command that talks to a remote. It asks for a password only if somebody can answer.
    ///
    /// `url` is the remote's address, unless the repository's own configuration has it.
    pub(super) fn run_networked(mut self, label: &str, url: Option<&GitUrl>) -> Result<GitOutput> {
        let ctx = self.ctx;
        let mut settings = Vec::new();
        let mut has_ssh_setting = None;
        if let Some(url) = url {
            if let Some(of_project) = project_settings(ctx, url)? {
                has_ssh_setting = Some(of_project.iter().any(|(key, _)| key == "core.sshcommand"));
                settings = self.missing_settings(of_project)?;
            }
            if url.has_credentials() {
                // git swaps the public URL for the one with the credentials.
                let key = format!("url.{}.insteadOf", url.with_credentials());
                settings.push((key, url.as_str().to_owned()));
            }
        }
        self = self.with_settings(&settings);
        // git has no timeout of its own for a transfer that has stalled.
        if ctx.var("GIT_HTTP_LOW_SPEED_TIME").is_none() {
            self = self
                .env("GIT_HTTP_LOW_SPEED_LIMIT", "1")
                .env("GIT_HTTP_LOW_SPEED_TIME", "60");
        }

        // The first try never prompts, because the progress display would draw over the prompt.
        let mut without_prompts = self
            .clone()
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GCM_INTERACTIVE", "never");
        let may_use_ssh = !url.is_some_and(GitUrl::is_local);
        if may_use_ssh && !self.has_custom_ssh_command(has_ssh_setting)? {
            without_prompts = without_prompts.env("GIT_SSH_COMMAND", "ssh -o BatchMode=yes");
        }
        let activity = ctx.reporter.activity(label);
        let mut output = without_prompts.try_run()?;
        drop(activity);

        if ctx.attended && output.as_ref().is_err_and(|stderr| needs_login(stderr)) {
            let _pause = ctx.reporter.pause();
            output = self.try_run()?;
        }
        match url {
            Some(url) => Ok(output.map_err(|stderr| url.redact(&stderr))),
            None => Ok(output),
        }
    }

    /// The `settings` that git lacks where this command runs.
    fn missing_settings(&self, mut settings: Vec<Setting>) -> Result<Vec<Setting>> {
        if !settings.is_empty() {
            // A header that is set twice would be sent twice.
            let present = connection_settings(self.without_arguments())?;
            settings.retain(|setting| !present.contains(setting));
        }
        Ok(settings)
    }

    /// Passes `settings` in the environment, so that a token reaches neither the command line nor a
    /// configuration file.
    fn with_settings(mut self, settings: &[Setting]) -> Self {
        // The user's own settings in the environment keep their numbers.
        let mut count: usize = match self.ctx.var("GIT_CONFIG_COUNT") {
            Some(count) => count.parse().unwrap_or(0),
            None => 0,
        };
        for (key, value) in settings {
            self = self
                .env(&format!("GIT_CONFIG_KEY_{count}"), key)
                .env(&format!("GIT_CONFIG_VALUE_{count}"), value);
            count += 1;
        }
        self.env("GIT_CONFIG_COUNT", count.to_string())
    }

    /// `has_setting` spares asking git, if its settings have been read already.
    fn has_custom_ssh_command(&self, has_setting: Option<bool>) -> Result<bool> {
        if self.ctx.var("GIT_SSH_COMMAND").is_some() || self.ctx.var("GIT_SSH").is_some() {
            return Ok(true);
        }
        if let Some(known) = has_setting {
            return Ok(known);
        }
        let setting = Git::new(self.ctx, &self.dir)
            .args(["config", "core.sshCommand"])
            .stdout_if_ok()?;
        Ok(setting.is_some())
    }
}

/// The connection settings, such as `url.X.insteadOf`, that git has in the user's project. With them,
/// asp reaches what `git ls-remote` reaches there. `None` outside a checkout.
fn project_settings(ctx: &Context, url: &GitUrl) -> Result<Option<Vec<Setting>>> {
    let start = ctx.absolute(ctx.project.as_deref().unwrap_or(&ctx.cwd));
    let Some(top) = files::checkout_root(&start) else {
        return Ok(None);
    };
    let git = Git::new(ctx, top);
    let mut settings = connection_settings(git.clone())?;
    // `actions/checkout` sets the job's token for the whole host. Another repository refuses it,
    // and git then tries no other login.
    if settings.iter().any(is_login_for_whole_host) {
        let own = listed_settings(git, &["--local", "--includes"], r"^(http|remote)\.")?;
        let is_its_remote = own.iter().any(|(key, value)| {
            let is_address = key.starts_with("remote.") && key.ends_with(".url");
            is_address && value.parse().is_ok_and(|it| url.is_same_repository(&it))
        });
        if !is_its_remote {
            settings.retain(|it| !(is_login_for_whole_host(it) && own.contains(it)));
        }
    }
    Ok(Some(settings))
}

/// Whether it is an `Authorization` header whose key names no path.
fn is_login_for_whole_host((key, value): &Setting) -> bool {
    key.strip_suffix(".extraheader").is_some_and(|scope| {
        let address = scope.split_once("://").map_or("", |(_, rest)| rest);
        !address.trim_end_matches('/').contains('/')
            && value.to_lowercase().starts_with("authorization:")
    })
}

fn connection_settings(git: Git) -> Result<Vec<Setting>> {
    listed_settings(git, &[], CONNECTION_KEYS)
}

fn listed_settings(git: Git, flags: &[&str], keys: &str) -> Result<Vec<Setting>> {
    let listed = git
        .arg("config")
        .args(flags)
        .args(["--null", "--get-regexp", keys])
        .try_run()?;
    // git fails if no key matches. A checkout that it cannot read has no settings to give either.
    let listed = listed.unwrap_or_default();
    let mut settings = Vec::new();
    for entry in String::from_utf8_lossy(&listed).split_terminator('\0') {
        // A key without a value is a switch that is on.
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        settings.push((key.to_owned(), value.to_owned()));
    }
    Ok(settings)
}

/// The error for a failed [`Git::run_networked`].
pub(super) fn unreachable(remote: impl Display, stderr: &str) -> Error {
    if stderr.contains("No space left on device") {
        let source = io::Error::new(io::ErrorKind::StorageFull, stderr);
        return Error::from(source).context(format!("cannot fetch {remote}"));
    }
    let error = Error::new(
        ErrorKind::Network,
        format!("cannot reach {remote}: {stderr}"),
    );
    if needs_login(stderr) {
        error.hint(
            "git needs a login for it: set up a credential helper or an SSH key, \
             and check with `git ls-remote URL`",
        )
    } else {
        error.hint("check the URL and your connection with `git ls-remote URL`")
    }
}

/// Whether git's message has any of `phrases`.
pub(super) fn mentions(stderr: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| stderr.contains(phrase))
}

fn needs_login(stderr: &str) -> bool {
    let phrases = [
        "could not read Username",
        "could not read Password",
        "Authentication failed",
        "Permission denied (",
        "Host key verification",
    ];
    mentions(stderr, &phrases)
}
