//! Codex's two transports: `app-server`, which reports each model call, and `exec --json`.

use std::io::{BufRead, BufReader};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::error::Result;
use crate::harness::generated_home;
use crate::harness::launch::Launch;
use crate::harness::stream::{StreamEvent, StreamReader, Usage, detail_of, text_of};

/// The transports spell the same things in different cases.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Item {
    id: String,
    r#type: String,
    text: String,
    command: Option<String>,
    server: Option<String>,
    tool: Option<String>,
    arguments: Value,
    changes: Vec<Value>,
    status: String,
    #[serde(alias = "aggregatedOutput")]
    aggregated_output: Option<String>,
    result: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    #[serde(alias = "inputTokens")]
    input_tokens: u64,
    #[serde(alias = "outputTokens")]
    output_tokens: u64,
    #[serde(alias = "cachedInputTokens")]
    cached_input_tokens: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Problem {
    message: String,
}

impl Tokens {
    fn usage(self) -> Usage {
        Usage {
            input_tokens: self.input_tokens,
            output_tokens: self.output_tokens,
            cached_input_tokens: self.cached_input_tokens,
        }
    }
}

impl Item {
    fn signal(self, is_complete: bool) -> Option<StreamEvent> {
        let (name, detail) = match &*self.r#type.replace('_', "").to_lowercase() {
            "agentmessage" => return is_complete.then_some(StreamEvent::Message(self.text)),
            "commandexecution" => ("Bash".to_owned(), self.command.unwrap_or_default()),
            "filechange" => (
                "Edit".to_owned(),
                self.changes
                    .iter()
                    .map(detail_of)
                    .collect::<Vec<_>>()
                    .join(", "),
            ),
            "mcptoolcall" => (
                format!(
                    "mcp__{}__{}",
                    self.server.unwrap_or_default(),
                    self.tool.unwrap_or_default()
                ),
                detail_of(&self.arguments),
            ),
            "collabtoolcall" | "collabagenttoolcall" | "dynamictoolcall" | "websearch" => {
                (self.tool.unwrap_or(self.r#type), String::new())
            }
            _ => return None,
        };
        Some(if is_complete {
            let output = self
                .aggregated_output
                .unwrap_or_else(|| text_of(&self.result["content"]));
            StreamEvent::ToolEnd {
                id: self.id,
                ok: !matches!(&*self.status, "failed" | "declined"),
                output,
            }
        } else {
            StreamEvent::ToolStart {
                id: self.id,
                name,
                detail,
            }
        })
    }
}

#[derive(Default)]
pub(super) struct Exec {
    used_before: Usage,
}

impl Exec {
    /// `exec` reports the sum of a whole session, whose file has the sum before this run.
    pub fn new(launch: &Launch) -> Result<Self> {
        let (mut exec, Some(id)) = (Self::default(), launch.session()) else {
            return Ok(Self::default());
        };
        let sessions = walkdir::WalkDir::new(generated_home::history(
            launch,
            generated_home::HISTORY_LINK,
        )?)
        .into_iter()
        .flatten();
        for file in sessions.filter(|file| {
            file.file_name()
                .to_string_lossy()
                .ends_with(&format!("{id}.jsonl"))
        }) {
            for line in BufReader::new(fs_err::File::open(file.path())?).split(b'\n') {
                let record: Value = serde_json::from_slice(&line?).unwrap_or_default();
                if let Some(total) = record.pointer("/payload/info/total_token_usage") {
                    exec.used_before = Tokens::deserialize(total)?.usage();
                }
            }
        }
        Ok(exec)
    }
}

impl StreamReader for Exec {
    fn read(&mut self, line: &[u8]) -> Vec<StreamEvent> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Line {
            r#type: String,
            thread_id: String,
            item: Item,
            usage: Tokens,
            error: Problem,
            message: String,
        }
        let line: Line = serde_json::from_slice(line).unwrap_or_default();
        match line.r#type.as_str() {
            "thread.started" => vec![StreamEvent::Session(line.thread_id)],
            kind @ ("item.started" | "item.completed") => line
                .item
                .signal(kind == "item.completed")
                .into_iter()
                .collect(),
            "turn.completed" => vec![
                StreamEvent::Usage(line.usage.usage().since(self.used_before)),
                StreamEvent::Done,
            ],
            "turn.failed" => vec![StreamEvent::Failed(line.error.message), StreamEvent::Done],
            "error" => vec![StreamEvent::Warning(line.message)],
            _ => Vec::new(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rpc {
    id: Value,
    method: Option<String>,
    params: Params,
    result: Params,
    error: Option<Problem>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params {
    thread_id: Option<String>,
    thread: Thing,
    turn: Thing,
    item: Item,
    delta: String,
    token_usage: TokenUsage,
    error: Option<Problem>,
}

/// A thread or a turn.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Thing {
    id: String,
    status: Value,
    error: Option<Problem>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenUsage {
    last: Tokens,
}

#[derive(Default)]
pub(super) struct AppServer {
    /// The request that starts or resumes the thread.
    opening: Value,
    task: String,
    thread: Option<String>,
    /// A resumed thread first repeats its old usage.
    is_under_way: bool,
    /// Whether the current model response had text and no tool call after it.
    ends_with_text: bool,
}

const INITIALIZE: u64 = 1;
const OPEN_THREAD: u64 = 2;
const START_TURN: u64 = 3;

fn send(message: &Value) -> StreamEvent {
    StreamEvent::Send(format!("{message}\n"))
}

impl AppServer {
    pub fn new(launch: &Launch) -> Self {
        let mut params = json!({
            "cwd": launch.cwd.to_string_lossy(),
            "approvalPolicy": "never",
            "sandbox": super::home::sandbox(launch),
        });
        if let Some(model) = launch.model(launch.target.codex.model.as_ref()) {
            params["model"] = json!(model);
        }
        if let Some(id) = launch.session() {
            params["threadId"] = json!(id);
        }
        let method = if launch.session().is_some() {
            "thread/resume"
        } else {
            "thread/start"
        };
        Self {
            opening: json!({ "id": OPEN_THREAD, "method": method, "params": params }),
            ..Self::default()
        }
    }

    fn response(&mut self, rpc: Rpc) -> Vec<StreamEvent> {
        if let Some(problem) = rpc.error {
            return vec![
                StreamEvent::Failed(problem.message),
                StreamEvent::Done,
                StreamEvent::CloseInput,
            ];
        }
        match rpc.id.as_u64() {
            Some(INITIALIZE) => vec![
                send(&json!({ "method": "initialized" })),
                send(&self.opening),
            ],
            Some(OPEN_THREAD) => {
                let thread = self.thread.insert(rpc.result.thread.id).clone();
                let params = json!({
                    "threadId": thread,
                    "input": [{ "type": "text", "text": std::mem::take(&mut self.task) }],
                });
                vec![
                    StreamEvent::Session(thread),
                    send(&json!({ "id": START_TURN, "method": "turn/start", "params": params })),
                ]
            }
            _ => Vec::new(),
        }
    }

    fn notification(&mut self, method: &str, params: Params) -> Vec<StreamEvent> {
        let is_own = params.thread_id.is_none() || params.thread_id == self.thread;
        match method {
            "thread/tokenUsage/updated" if self.is_under_way => {
                let turn = is_own.then(|| StreamEvent::Turn {
                    continues: !std::mem::take(&mut self.ends_with_text),
                });
                [StreamEvent::Usage(params.token_usage.last.usage())]
                    .into_iter()
                    .chain(turn)
                    .collect()
            }
            _ if !is_own => Vec::new(),
            "item/agentMessage/delta" => vec![StreamEvent::Text(params.delta)],
            "item/started" | "item/completed" => {
                self.is_under_way = true;
                let signal = params.item.signal(method == "item/completed");
                self.ends_with_text = signal.as_ref().map_or(self.ends_with_text, |signal| {
                    matches!(signal, StreamEvent::Message(_))
                });
                signal.into_iter().collect()
            }
            "error" => params
                .error
                .map(|problem| StreamEvent::Warning(problem.message))
                .into_iter()
                .collect(),
            "turn/completed" => {
                let cause = params.turn.error.map_or_else(
                    || format!("the turn ended as {}", params.turn.status),
                    |problem| problem.message,
                );
                (params.turn.status != "completed")
                    .then_some(StreamEvent::Failed(cause))
                    .into_iter()
                    .chain([StreamEvent::Done, StreamEvent::CloseInput])
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}

impl StreamReader for AppServer {
    fn open(&mut self, task: String) -> Vec<StreamEvent> {
        self.task = task;
        let client =
            json!({ "clientInfo": { "name": "asp", "version": env!("CARGO_PKG_VERSION") } });
        vec![send(
            &json!({ "id": INITIALIZE, "method": "initialize", "params": client }),
        )]
    }

    fn read(&mut self, line: &[u8]) -> Vec<StreamEvent> {
        let Ok(mut rpc) = serde_json::from_slice::<Rpc>(line) else {
            return Vec::new();
        };
        match rpc.method.take() {
            None => self.response(rpc),
            // A question that nobody answers would hang the run.
            Some(_) if !rpc.id.is_null() => {
                vec![send(
                    &json!({ "id": rpc.id, "error": { "code": -32601, "message": "nobody can be asked in a delegated run" } }),
                )]
            }
            Some(method) => self.notification(&method, rpc.params),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::harness::stream::assert_reads_recording;

    #[test]
    fn reads_recorded_runs_of_both_transports() {
        assert_reads_recording(
            super::AppServer::default(),
            "codex-app-server",
            "The file says hello.",
            220,
            2,
        );
        assert_reads_recording(
            super::Exec::default(),
            "codex-exec",
            "The file says hello.",
            220,
            0,
        );
    }
}
