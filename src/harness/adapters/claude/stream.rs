//! `claude -p --output-format stream-json`.

use serde::Deserialize;
use serde_json::Value;

use crate::harness::stream::{StreamEvent, StreamReader, Usage, detail_of, text_of};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    r#type: String,
    subtype: String,
    session_id: Option<String>,
    /// Set for what Claude Code's own subagents do.
    parent_tool_use_id: Option<String>,
    event: ApiEvent,
    message: Message,
    result: Option<String>,
    is_error: bool,
    num_turns: Option<u64>,
    /// The sum of the whole session.
    #[serde(rename = "modelUsage")]
    model_usage: indexmap::IndexMap<String, Tokens>,
    errors: Vec<String>,
    error: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiEvent {
    r#type: String,
    message: Message,
    delta: Delta,
    usage: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    text: Option<String>,
    stop_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    model: String,
    content: Vec<Block>,
    usage: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    r#type: String,
    text: String,
    #[serde(alias = "tool_use_id")]
    id: String,
    name: String,
    input: Value,
    content: Value,
    is_error: bool,
}

/// The aliases are the spelling of `modelUsage`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    #[serde(alias = "inputTokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "outputTokens")]
    output_tokens: Option<u64>,
    #[serde(alias = "cacheReadInputTokens")]
    cache_read_input_tokens: Option<u64>,
    #[serde(alias = "cacheCreationInputTokens")]
    cache_creation_input_tokens: Option<u64>,
}

impl Tokens {
    fn usage(self) -> Usage {
        let input = [
            self.input_tokens,
            self.cache_read_input_tokens,
            self.cache_creation_input_tokens,
        ];
        Usage {
            input_tokens: input.into_iter().flatten().fold(0, u64::saturating_add),
            output_tokens: self.output_tokens.unwrap_or(0),
            cached_input_tokens: self.cache_read_input_tokens.unwrap_or(0),
        }
    }
}

#[derive(Default)]
pub(super) struct Events {
    pub is_resumed: bool,
}

impl Events {
    /// A forked skill runs apart from the conversation, and reports only here.
    fn result_without_turns(&self, line: Line) -> Vec<StreamEvent> {
        let usage = line
            .model_usage
            .into_values()
            .filter(|_| !self.is_resumed)
            .map(|used| StreamEvent::Usage(used.usage()));
        usage
            .chain(line.result.map(StreamEvent::Message))
            .chain([StreamEvent::Done])
            .collect()
    }
}

impl StreamReader for Events {
    /// Only `/SPACE:NAME` is a command. `/login returns 500` is a task, and a space in front keeps it one.
    fn open(&mut self, task: String) -> Vec<StreamEvent> {
        let is_plain = task.starts_with('/')
            && task
                .split_whitespace()
                .next()
                .is_some_and(|word| !word.contains(':'));
        vec![
            StreamEvent::Send(if is_plain { format!(" {task}") } else { task }),
            StreamEvent::CloseInput,
        ]
    }

    fn read(&mut self, line: &[u8]) -> Vec<StreamEvent> {
        let Ok(line) = serde_json::from_slice::<Line>(line) else {
            return Vec::new();
        };
        let is_own = line.parent_tool_use_id.is_none();
        match (line.r#type.as_str(), line.subtype.as_str()) {
            ("system", "init") => line
                .session_id
                .map(StreamEvent::Session)
                .into_iter()
                .collect(),
            ("system", "api_retry") => {
                vec![StreamEvent::Warning(format!(
                    "retrying after {}",
                    line.error
                ))]
            }
            ("stream_event", _) => api_event(line.event, is_own),
            // An API error arrives dressed as a message of this model.
            ("assistant" | "user", _) if is_own && line.message.model != "<synthetic>" => line
                .message
                .content
                .into_iter()
                .filter_map(|block| block.signal(line.r#type == "assistant"))
                .collect(),
            ("result", "error_max_turns") => vec![StreamEvent::OutOfTurns, StreamEvent::Done],
            ("result", subtype) if line.is_error => {
                let cause = line
                    .result
                    .or(line.errors.into_iter().next())
                    .unwrap_or_else(|| subtype.to_owned());
                vec![StreamEvent::Failed(cause), StreamEvent::Done]
            }
            ("result", _) if line.num_turns == Some(0) => self.result_without_turns(line),
            ("result", _) => vec![StreamEvent::Done],
            _ => Vec::new(),
        }
    }
}

fn api_event(event: ApiEvent, is_own: bool) -> Vec<StreamEvent> {
    match event.r#type.as_str() {
        "message_start" => vec![StreamEvent::Usage(Usage {
            output_tokens: 0,
            ..event.message.usage.usage()
        })],
        "message_delta" => {
            let usage = StreamEvent::Usage(Usage {
                output_tokens: event.usage.output_tokens.unwrap_or(0),
                ..Usage::default()
            });
            let turn = StreamEvent::Turn {
                continues: event.delta.stop_reason.as_deref() == Some("tool_use"),
            };
            [usage].into_iter().chain(is_own.then_some(turn)).collect()
        }
        _ => event
            .delta
            .text
            .filter(|_| is_own)
            .map(StreamEvent::Text)
            .into_iter()
            .collect(),
    }
}

impl Block {
    fn signal(self, is_assistant: bool) -> Option<StreamEvent> {
        match self.r#type.as_str() {
            "text" if is_assistant => Some(StreamEvent::Message(self.text)),
            "tool_use" => Some(StreamEvent::ToolStart {
                id: self.id,
                name: self.name,
                detail: detail_of(&self.input),
            }),
            "tool_result" => Some(StreamEvent::ToolEnd {
                id: self.id,
                ok: !self.is_error,
                output: text_of(&self.content),
            }),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_a_recorded_run() {
        crate::harness::stream::assert_reads_recording(
            super::Events::default(),
            "claude",
            "It printed hello.",
            220,
            2,
        );
    }
}
