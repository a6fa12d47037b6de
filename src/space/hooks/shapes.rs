//! Reads hooks in every shape that authors write.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{HOOKS_JSON, HOOKS_TOML, Handler, Hook, HookEvent, HookFormat};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::syntax::{self, JsonObject};
use crate::base::wording::choices;
use crate::base::{files, shell};
use crate::model::harness_name::HarnessName;
use crate::model::id::InnerPath;
use crate::model::rule::Tool;
use crate::space::document::{Document, Frontmatter};
use crate::space::{Contents, ROOT_VARIABLE, ReadFile, Space, plugin};

/// One entry of any shape: a group of handlers, a script, or a handler by itself.
#[derive(Deserialize)]
struct WrittenHook {
    event: Option<String>,
    matcher: Option<String>,
    hooks: Option<Vec<Handler>>,
    script: Option<String>,
    #[serde(default)]
    tools: Vec<String>,
    harness: Option<HarnessName>,
    /// Copilot's format has these three in place of `command`.
    bash: Option<String>,
    exec: Option<String>,
    powershell: Option<String>,
    #[serde(flatten)]
    handler: Handler,
}

#[derive(Deserialize)]
struct TomlFile {
    #[serde(default, alias = "hooks")]
    hook: Vec<WrittenHook>,
}

/// Reads a space's hooks: those of hooks.toml, or if it has none, those of its JSON files.
pub(in crate::space) fn gather(space: &Space, read: ReadFile, contents: &mut Contents) {
    contents.hooks = contents.tolerate(HOOKS_TOML, from_toml(space, read));
    if contents.hooks.is_empty() {
        gather_json(space, read, contents);
        remark_on_mistyped_events(contents);
    } else {
        drop_unknown_events(contents);
    }
}

fn from_toml(space: &Space, read: ReadFile) -> Result<Vec<Hook>> {
    let Some(text) = read(HOOKS_TOML)? else {
        return Ok(Vec::new());
    };
    let file = space.origin.join(HOOKS_TOML);
    let entries = syntax::toml::<TomlFile>(&file, &text)?.hook;
    convert(&space.dir, entries, |_| HookFormat::ClaudeCode)
        .map_err(|error| error.context(file.display()).near(&file, &text, "[[hook]]"))
}

/// hooks.toml is asp's own format, so an unknown event in it is a slip and not a newer event.
fn drop_unknown_events(contents: &mut Contents) {
    let is_unknown = |hook: &mut Hook| matches!(hook.event, HookEvent::Other(_));
    for hook in contents.hooks.extract_if(.., is_unknown) {
        let name = hook.event.to_string();
        let hint = choices(&name, HookEvent::KNOWN.map(|event| event.to_string()));
        contents.remarks.push(format!(
            "{HOOKS_TOML} has the unknown event `{name}`, which is left out; {hint}"
        ));
    }
}

fn gather_json(space: &Space, read: ReadFile, contents: &mut Contents) {
    let manifest = contents.plugin.file;
    // Only Copilot also looks at a plugin's top.
    let usual: &[&str] = match manifest {
        None | Some(plugin::MANIFEST | plugin::CODEX_MANIFEST | plugin::CURSOR_MANIFEST) => {
            &[HOOKS_JSON]
        }
        Some(_) => &[HOOKS_JSON, "hooks.json"],
    };
    for declaration in contents.plugin.declarations("hooks", usual) {
        let name = declaration.file();
        let parsed = declaration.text(read).and_then(|text| match text {
            Some(text) => HooksFile::parse(&space.dir, &space.origin.join(name), &text, manifest),
            None => Ok(HooksFile::default()),
        });
        let file = contents.tolerate(name, parsed);
        contents.hooks.extend(file.hooks);
        for remark in file.remarks {
            contents.remarks.push(format!("{name}: {remark}"));
        }
        if name == HOOKS_JSON {
            contents.hook_modules = file.modules;
        } else if !file.modules.is_empty() {
            contents.remarks.push(format!(
                "{name}: `modules` is left out; it counts only in {HOOKS_JSON}"
            ));
        }
    }
}

/// An unknown event in JSON is passed on, but one that is nearly a known event earns a remark.
fn remark_on_mistyped_events(contents: &mut Contents) {
    for hook in &contents.hooks {
        let HookEvent::Other(name) = &hook.event else {
            continue;
        };
        // A file with both kinds of names is not in Gemini's format.
        let shared = HookFormat::Gemini.event(name);
        if !contents.hooks.iter().any(|other| other.event == shared) {
            contents.remarks.push(format!(
                "its `{name}` hook never runs, because the file also has another format's events; \
                 call the event `{shared}`"
            ));
        }
        let is_close =
            |known: &HookEvent| strsim::damerau_levenshtein(&known.to_string(), name) <= 2;
        if let Some(known) = HookEvent::KNOWN.into_iter().find(is_close) {
            contents.remarks.push(format!(
                "no harness has the hook event `{name}`; did you mean `{known}`?"
            ));
        }
    }
}

/// Reads hooks from JSON of any shape. `dir` is where the scripts that it names are sought.
pub(crate) fn from_json(dir: &Path, file: &Path, text: &str) -> Result<Vec<Hook>> {
    Ok(HooksFile::parse(dir, file, text, None)?.hooks)
}

/// Reads the hooks in the frontmatter of a skill, a command or an agent.
pub(crate) fn from_frontmatter(dir: &Path, file: &Path, text: &str) -> Result<Vec<Hook>> {
    let mut document = Document::parse(text);
    if document.frontmatter == Frontmatter::Loose {
        // The line that is not YAML is usually the description, so this key is read by itself.
        let text = files::plain_text(text);
        let mut lines = text.lines().skip_while(|line| !line.starts_with("hooks:"));
        let first = lines.next().unwrap_or_default();
        let is_inside = |line: &&str| line.is_empty() || line.starts_with([' ', '#']);
        let rest: Vec<&str> = lines.take_while(is_inside).collect();
        document = Document::parse(&format!("---\n{first}\n{}\n---\n", rest.join("\n")));
    }
    let table = json!({ "hooks": document.fields.get("hooks") });
    from_json(dir, file, &table.to_string())
}

#[derive(Default)]
struct HooksFile {
    hooks: Vec<Hook>,
    modules: Vec<String>,
    remarks: Vec<String>,
}

impl HooksFile {
    /// `manifest` is the path of the plugin's manifest, which hints at the format.
    fn parse(dir: &Path, file: &Path, text: &str, manifest: Option<&str>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Wrapped<T> {
            hooks: T,
        }
        #[derive(Deserialize)]
        struct WithModules {
            #[serde(default)]
            modules: Vec<String>,
        }
        // The text is parsed again for each shape, so that an error can point into it.
        let top: JsonObject = syntax::json(file, text)?;
        let mut entries = match top.get("hooks") {
            Some(Value::Array(_)) => syntax::json::<Wrapped<Vec<WrittenHook>>>(file, text)?.hooks,
            Some(_) => with_events(syntax::json::<Wrapped<_>>(file, text)?.hooks),
            None if top.contains_key("modules") => Vec::new(),
            None => with_events(syntax::json(file, text)?),
        };
        let mut remarks = Vec::new();
        if top.get("disableAllHooks") == Some(&Value::Bool(true)) {
            entries.clear();
            remarks.push("`disableAllHooks` switches its hooks off".to_owned());
        }
        for entry in entries.extract_if(.., |entry| entry.is_only_for_windows()) {
            let event = entry.event.unwrap_or_default();
            remarks.push(format!(
                "a `{event}` hook has only a PowerShell command, and is left out"
            ));
        }

        let events = entries.iter().filter_map(|entry| entry.event.as_deref());
        let is_gemini = HookFormat::is_gemini(events);
        // Cursor's files have a `version` and such names too, but another input.
        let is_versioned = top.contains_key("version") && manifest != Some(plugin::CURSOR_MANIFEST);
        let format_of = |entry: &WrittenHook| {
            if is_gemini {
                HookFormat::Gemini
            } else if entry.is_copilots(is_versioned) {
                HookFormat::Copilot
            } else if manifest == Some(plugin::CODEX_MANIFEST) {
                HookFormat::Codex
            } else {
                HookFormat::ClaudeCode
            }
        };
        Ok(Self {
            hooks: convert(dir, entries, format_of)
                .map_err(|error| error.context(file.display()))?,
            modules: syntax::json::<WithModules>(file, text)?.modules,
            remarks,
        })
    }
}

/// Gives each entry the event that it is listed under.
fn with_events(by_event: IndexMap<String, Vec<WrittenHook>>) -> Vec<WrittenHook> {
    let mut all = Vec::new();
    for (event, entries) in by_event {
        for mut entry in entries {
            entry.event = Some(event.clone());
            all.push(entry);
        }
    }
    all
}

fn convert(
    dir: &Path,
    entries: Vec<WrittenHook>,
    format_of: impl Fn(&WrittenHook) -> HookFormat,
) -> Result<Vec<Hook>> {
    let mut hooks = Vec::new();
    for mut entry in entries {
        let format = format_of(&entry);
        // In one of the original's shapes, `matcher` holds the event.
        let Some(event) = entry.event.take().or_else(|| entry.matcher.take()) else {
            return Err(Error::new(ErrorKind::InvalidFile, "a hook has no `event`")
                .hint("add one, such as `pre_tool_use`"));
        };
        let event = format.event(&event);
        let matcher = entry.matcher_for(&event);
        for mut handler in entry.handlers(dir) {
            handler.kind = handler.kind.trim().to_lowercase();
            format.normalize(&mut handler);
            let command = handler.command.as_deref().unwrap_or_default();
            if handler.is_command() && command.trim().is_empty() {
                let message = format!("a `{event}` hook has no `script` or `command`");
                return Err(
                    Error::new(ErrorKind::InvalidFile, message).hint("say what it should run")
                );
            }
            hooks.push(Hook {
                event: event.clone(),
                matcher: matcher.clone(),
                handler,
                format,
                only_on: entry.harness.clone(),
                named_script: entry.script.clone(),
            });
        }
    }
    Ok(hooks)
}

impl WrittenHook {
    fn is_only_for_windows(&self) -> bool {
        self.powershell.is_some()
            && self.bash.is_none()
            && self.exec.is_none()
            && self.handler.command.is_none()
    }

    /// Copilot gives its own input only to an event that is written like `preToolUse`.
    fn is_copilots(&self, is_in_versioned_file: bool) -> bool {
        let event = self.event.as_deref().unwrap_or_default();
        let is_camel_case = event.starts_with(char::is_lowercase) && !event.contains('_');
        let is_flat = self.hooks.is_none() && self.script.is_none();
        let has_own_keys = self.bash.is_some() || self.exec.is_some();
        is_camel_case && is_flat && (has_own_keys || is_in_versioned_file)
    }

    /// An entry that names a script may list `tools` in place of a matcher.
    fn matcher_for(&self, event: &HookEvent) -> Option<String> {
        let names_a_script = self.hooks.is_none() && self.script.is_some();
        if self.matcher.is_some() || !names_a_script || !event.concerns_a_tool() {
            return self.matcher.clone();
        }
        if self.tools.is_empty() || self.tools.iter().any(|tool| tool == "*") {
            return Some("*".to_owned());
        }
        let tools: Vec<&str> = self
            .tools
            .iter()
            .map(|tool| Tool::capitalised(tool))
            .collect();
        Some(tools.join("|"))
    }

    fn handlers(&self, dir: &Path) -> Vec<Handler> {
        if let Some(handlers) = &self.hooks {
            return handlers.clone();
        }
        if let Some(script) = &self.script {
            let mut handler = Handler::running(script_command(dir, script));
            handler.timeout = self.handler.timeout.clone();
            return vec![handler];
        }
        let mut handler = self.handler.clone();
        if self.bash.is_some() {
            handler.command = self.bash.clone();
        } else if self.exec.is_some() {
            handler.command = self.exec.clone();
            handler.args.get_or_insert_default();
        }
        // Other formats have these keys, and a harness would refuse them in a handler.
        for key in ["blocking", "comment", "description"] {
            handler.rest.shift_remove(key);
        }
        vec![handler]
    }
}

/// `script` may be relative to the space or to `hooks/`, or be a shell command.
fn script_command(dir: &Path, script: &str) -> String {
    let relative = match script.strip_prefix(ROOT_VARIABLE) {
        Some(rest) => rest.trim_start_matches('/'),
        None => script,
    };
    let in_space = |path: &str| format!("\"{ROOT_VARIABLE}\"/{}", shell::quote(path));
    if let Some(path) = locate_script(dir, relative) {
        return in_space(&path);
    }
    if let Some((first, arguments)) = relative.split_once(char::is_whitespace) {
        return match locate_script(dir, first) {
            Some(path) => format!("{} {arguments}", in_space(&path)),
            None => script.to_owned(),
        };
    }
    // A path that does not exist is still taken for one, so that `lint` can report it.
    if relative.contains(['/', '.']) && !relative.starts_with('/') {
        return in_space(relative);
    }
    script.to_owned()
}

fn locate_script(dir: &Path, name: &str) -> Option<String> {
    for folder in ["", "hooks/", "hooks/scripts/"] {
        if let Ok(path) = format!("{folder}{name}").parse::<InnerPath>()
            && dir.join(&path).is_file()
        {
            return Some(path.to_string());
        }
    }
    None
}

#[cfg(test)]
mod properties {
    use super::*;
    use crate::base::properties::{seeded, text_of};
    use crate::space::servers;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn errors_name_their_file(text in text_of("{¦}¦[¦]¦\"¦:¦,¦=¦\"hooks\":¦\"verdict\":¦\"Stop\":¦\n<<<<<<<¦\u{a0}¦//¦1")) {
            let file = Path::new("the-file");
            let errors = [
                syntax::toml::<JsonObject>(file, &text).err(),
                syntax::jsonc::<JsonObject>(file, &text).err().map(crate::Error::without_snippet),
                from_json(file, file, &text).err(),
                servers::parse(file, &text).err(),
            ];
            for error in errors.iter().flatten() {
                let mut shown = String::new();
                miette::GraphicalReportHandler::new().render_report(&mut shown, error).unwrap();
                prop_assert!(shown.contains("the-file"));
            }
        }
    }
}
