//! Hooks in every shape that authors write, read into Claude Code's.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::permissions::tool_name;
use super::{Contents, ROOT_VARIABLE, ReadFile, Space};
use crate::error::{Error, Result, choices};
use crate::model::id::InnerPath;
use crate::model::options::HarnessId;
use crate::shell;
use crate::syntax::{self, JsonObject};

pub(crate) const HOOKS_JSON: &str = "hooks/hooks.json";
pub(crate) const HOOKS_TOML: &str = "hooks/hooks.toml";

/// The events that have a meaning beyond Claude Code. Any other name is passed on to it as it is.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Event {
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    PermissionRequest,
    Notification,
    UserPromptSubmit,
    SessionStart,
    SessionEnd,
    Stop,
    SubagentStart,
    SubagentStop,
    PreCompact,
    #[serde(untagged)]
    Other(String),
}

impl Event {
    const KNOWN: [Self; 12] = [
        Self::PreToolUse,
        Self::PostToolUse,
        Self::PostToolUseFailure,
        Self::PermissionRequest,
        Self::Notification,
        Self::UserPromptSubmit,
        Self::SessionStart,
        Self::SessionEnd,
        Self::Stop,
        Self::SubagentStart,
        Self::SubagentStop,
        Self::PreCompact,
    ];

    /// Reads `PreToolUse`, `preToolUse` and `pre_tool_use` alike, and Pi's and Copilot's own names.
    pub fn parse(name: &str) -> Self {
        match &*name.to_lowercase().replace(['_', '-'], "") {
            "toolcall" => Self::PreToolUse,
            "toolresult" => Self::PostToolUse,
            "userpromptsubmitted" => Self::UserPromptSubmit,
            "agentstop" => Self::Stop,
            "sessionshutdown" => Self::SessionEnd,
            plain => {
                Self::KNOWN.into_iter().find(|event| event.to_string().eq_ignore_ascii_case(plain)).unwrap_or(Self::Other(name.to_owned()))
            }
        }
    }

    pub fn concerns_a_tool(&self) -> bool {
        matches!(self, Self::PreToolUse | Self::PostToolUse | Self::PostToolUseFailure | Self::PermissionRequest)
    }
}

impl std::fmt::Display for Event {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Other(name) => f.write_str(name),
            known => write!(f, "{known:?}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Hook {
    pub event: Event,
    pub matcher: Option<String>,
    pub handler: Handler,
    /// The one harness that it is meant for.
    pub only_on: Option<HarnessId>,
    /// A script as hooks.toml or the short JSON shape names it.
    pub named_script: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Handler {
    #[serde(rename = "type", default = "command_kind")]
    pub kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Present when `command` is a program to start without a shell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Vec<String>>,
    /// In seconds.
    #[serde(alias = "timeoutSec", skip_serializing_if = "Option::is_none")]
    pub timeout: Option<serde_json::Number>,
    /// A permission rule that the tool call must match.
    #[serde(rename = "if", skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    #[serde(flatten)]
    pub rest: JsonObject,
}

fn command_kind() -> String {
    "command".to_owned()
}

impl Handler {
    pub fn running(command: String) -> Self {
        Self { kind: command_kind(), command: Some(command), ..Self::default() }
    }
}

/// Claude Code's shape: handlers grouped by event, then by matcher.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct HookTable {
    #[serde(default)]
    pub hooks: IndexMap<String, Vec<HookGroup>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct HookGroup {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matcher: Option<String>,
    pub hooks: Vec<Handler>,
}

impl HookTable {
    pub fn add(&mut self, event: &Event, matcher: Option<&str>, handler: Handler) {
        let groups = self.hooks.entry(event.to_string()).or_default();
        match groups.iter_mut().find(|group| group.matcher.as_deref() == matcher) {
            Some(group) => group.hooks.push(handler),
            None => groups.push(HookGroup { matcher: matcher.map(str::to_owned), hooks: vec![handler] }),
        }
    }
}

impl Hook {
    pub fn runs_on(&self, harness: HarnessId) -> bool {
        self.only_on.is_none_or(|only| only.base() == harness.base())
    }

    /// The files of its own space that the command names, and whether it starts each directly.
    pub fn scripts(&self) -> Vec<(InnerPath, bool)> {
        let script = shell::Script::parse(self.handler.command.as_deref().unwrap_or_default());
        let own = |word: &str| {
            let inner = word.strip_prefix(ROOT_VARIABLE).or_else(|| word.strip_prefix("$CLAUDE_PLUGIN_ROOT"))?.strip_prefix('/')?;
            inner.parse().ok().filter(|_| !inner.contains(['$', '*', '?']))
        };
        let words = script.commands.iter().flat_map(|words| words.iter().enumerate());
        words.filter_map(|(position, word)| Some((own(word)?, position == 0))).collect()
    }

    /// What it does, on one line.
    pub fn action(&self) -> String {
        match (&self.handler.command, &self.handler.args) {
            (Some(command), Some(args)) => format!("{command} {}", args.join(" ")),
            (Some(command), None) => command.clone(),
            _ => format!("{} {}", self.handler.kind, Value::from(self.handler.rest.clone())),
        }
    }
}

/// One entry of any shape: a group of handlers, a script, or a handler by itself.
#[derive(Deserialize)]
struct Written {
    event: Option<String>,
    matcher: Option<String>,
    hooks: Option<Vec<Handler>>,
    script: Option<String>,
    #[serde(default)]
    tools: Vec<String>,
    harness: Option<HarnessId>,
    /// Copilot's word for `command`.
    bash: Option<String>,
    #[serde(flatten)]
    handler: Handler,
}

#[derive(Deserialize)]
struct TomlFile {
    #[serde(default, alias = "hooks")]
    hook: Vec<Written>,
}

pub(super) fn gather(space: &Space, read: ReadFile, contents: &mut Contents) {
    let from_toml = read(HOOKS_TOML).and_then(|text| {
        let Some(text) = text else { return Ok(Vec::new()) };
        let file = space.origin.join(HOOKS_TOML);
        let entries = syntax::toml::<TomlFile>(&file, &text)?.hook.into_iter().map(|entry| (None, entry));
        convert(&space.dir, entries).map_err(|error| error.context(file.display()).near(&file, &text, "[[hook]]"))
    });
    contents.hooks = contents.tolerate(HOOKS_TOML, from_toml);
    if !contents.hooks.is_empty() {
        // Unlike JSON, this file cannot be meant for a newer Claude Code, so an odd name is a slip.
        for hook in contents.hooks.extract_if(.., |hook| matches!(hook.event, Event::Other(_))) {
            let advice = choices(&hook.event.to_string(), Event::KNOWN.map(|event| event.to_string()));
            contents.remarks.push(format!("{HOOKS_TOML} has the unknown event `{}`, which is left out; {advice}", hook.event));
        }
        return;
    }
    let declared: Vec<Value> = contents.plugin.values("hooks").cloned().collect();
    let mut paths = vec![PathBuf::from(HOOKS_JSON)];
    paths.extend(declared.iter().filter_map(|path| Some(path.as_str()?.parse::<InnerPath>().ok()?.to_path_buf())));
    let mut texts: Vec<(PathBuf, Result<Option<String>>)> = Vec::new();
    for path in indexmap::IndexSet::<PathBuf>::from_iter(paths) {
        let text = read(&path.to_string_lossy());
        texts.push((path, text));
    }
    let inline = declared.iter().filter(|value| value.is_object());
    texts.extend(inline.map(|value| (PathBuf::from(super::plugin::MANIFEST), Ok(Some(format!("{value:#}"))))));
    for (path, text) in texts {
        let hooks = text.and_then(|text| text.map_or(Ok(Vec::new()), |text| from_json(&space.dir, &space.origin.join(&path), &text)));
        let hooks = contents.tolerate(path, hooks);
        contents.hooks.extend(hooks);
    }
    for name in contents.hooks.iter().filter(|hook| matches!(hook.event, Event::Other(_))).map(|hook| hook.event.to_string()) {
        let slip = Event::KNOWN.into_iter().find(|known| strsim::damerau_levenshtein(&known.to_string(), &name) <= 2);
        contents.remarks.extend(slip.map(|known| format!("no harness has the hook event `{name}`; did you mean `{known}`?")));
    }
}

/// Reads hooks from JSON of any shape. `dir` is where the scripts that it names are sought.
pub(crate) fn from_json(dir: &Path, file: &Path, text: &str) -> Result<Vec<Hook>> {
    #[derive(Deserialize)]
    struct Wrapped<T> {
        hooks: T,
    }
    type ByEvent = IndexMap<String, Vec<Written>>;
    let by_event = |events: ByEvent| {
        events.into_iter().flat_map(|(event, entries)| entries.into_iter().map(move |entry| (Some(event.clone()), entry))).collect()
    };
    let entries: Vec<_> = match syntax::json::<JsonObject>(file, text)?.get("hooks") {
        Some(Value::Array(_)) => syntax::json::<Wrapped<Vec<Written>>>(file, text)?.hooks.into_iter().map(|entry| (None, entry)).collect(),
        Some(_) => by_event(syntax::json::<Wrapped<ByEvent>>(file, text)?.hooks),
        None => by_event(syntax::json(file, text)?),
    };
    convert(dir, entries).map_err(|error| error.context(file.display()))
}

fn convert(dir: &Path, entries: impl IntoIterator<Item = (Option<String>, Written)>) -> Result<Vec<Hook>> {
    let mut hooks = Vec::new();
    for (under, mut entry) in entries {
        // In the original's third shape, `matcher` holds the event.
        let event = (under.or(entry.event).or_else(|| entry.matcher.take()))
            .ok_or_else(|| Error::new("a hook has no `event`").advise("add one, such as `pre_tool_use`"))?;
        let event = Event::parse(&event);
        let mut matcher = entry.matcher;
        entry.handler.rest.retain(|key, _| !matches!(key.as_str(), "blocking" | "powershell" | "comment" | "description"));
        let handlers = match (entry.hooks, &entry.script) {
            (Some(handlers), _) => handlers,
            (None, Some(script)) => {
                let is_any = entry.tools.is_empty() || entry.tools.iter().any(|tool| tool == "*");
                let tools =
                    if is_any { "*".to_owned() } else { entry.tools.iter().map(|tool| tool_name(tool)).collect::<Vec<_>>().join("|") };
                matcher = matcher.or(event.concerns_a_tool().then_some(tools));
                vec![Handler { timeout: entry.handler.timeout, ..Handler::running(script_command(dir, script)) }]
            }
            (None, None) => vec![Handler { command: entry.bash.or(entry.handler.command), ..entry.handler }],
        };
        for mut handler in handlers {
            handler.kind = handler.kind.trim().to_lowercase();
            if handler.kind == command_kind() && handler.command.as_deref().is_none_or(|command| command.trim().is_empty()) {
                return Err(Error::new(format!("a `{event}` hook has no `script` or `command`")).advise("say what it should run"));
            }
            hooks.push(Hook {
                event: event.clone(),
                matcher: matcher.clone(),
                handler,
                only_on: entry.harness,
                named_script: entry.script.clone(),
            });
        }
    }
    Ok(hooks)
}

/// `script` may be relative to the space or to `hooks/`, or be a shell command.
fn script_command(dir: &Path, script: &str) -> String {
    let relative = script.strip_prefix(ROOT_VARIABLE).map_or(script, |rest| rest.trim_start_matches('/'));
    let locate = |name: &str| {
        let mut candidates =
            ["", "hooks/", "hooks/scripts/"].into_iter().filter_map(|folder| format!("{folder}{name}").parse::<InnerPath>().ok());
        candidates.find(|path| dir.join(path).is_file()).map(|path| path.to_string())
    };
    let rooted = |path: &str| format!("\"{ROOT_VARIABLE}\"/{}", shell::quote(path));
    if let Some(path) = locate(relative) {
        return rooted(&path);
    }
    match relative.split_once(char::is_whitespace) {
        Some((first, rest)) => locate(first).map_or_else(|| script.to_owned(), |path| format!("{} {rest}", rooted(&path))),
        None if relative.contains(['/', '.']) && !relative.starts_with('/') => rooted(relative),
        None => script.to_owned(),
    }
}
