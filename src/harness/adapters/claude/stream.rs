//! `claude -p --output-format stream-json`.

use serde::Deserialize;
use serde_json::Value;

use crate::harness::stream::{LineParser, StreamEvent, StreamReader, Usage, detail_of, text_of};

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

/// The `user` line is left out, because its content may also be plain text.
const NEEDED: [&str; 3] = ["assistant", "result", "stream_event"];

#[derive(Default)]
pub(super) struct Reader {
    parser: LineParser,
    is_resumed: bool,
}

impl Reader {
    pub fn new(is_resumed: bool) -> Self {
        Self {
            is_resumed,
            ..Self::default()
        }
    }

    fn result(&self, line: Line) -> Vec<StreamEvent> {
        let mut events = Vec::new();
        if line.subtype == "error_max_turns" {
            events.push(StreamEvent::OutOfTurns);
        } else if line.is_error {
            let cause = line.result.or(line.errors.into_iter().next());
            events.push(StreamEvent::Failed(cause.unwrap_or(line.subtype)));
        } else if line.num_turns == Some(0) {
            // In 2.1.358 a forked skill runs apart from the conversation, and reports only here.
            // The usage is that of the whole session, so it cannot be used after a resume.
            if !self.is_resumed {
                for tokens in line.model_usage.into_values() {
                    events.push(StreamEvent::Usage(tokens.usage()));
                }
            }
            events.extend(line.result.map(StreamEvent::Message));
        }
        events.push(StreamEvent::Done);
        events
    }
}

impl StreamReader for Reader {
    /// Only `/SPACE:NAME` is a command. `/login returns 500` is a task, and a space in front keeps
    /// it one.
    fn open(&mut self, mut task: String) -> Vec<StreamEvent> {
        let first_word = task.split_whitespace().next().unwrap_or_default();
        if task.starts_with('/') && !first_word.contains(':') {
            task.insert(0, ' ');
        }
        vec![StreamEvent::Send(task), StreamEvent::CloseInput]
    }

    fn read(&mut self, line: &[u8]) -> Vec<StreamEvent> {
        let line: Line = match self.parser.parse(line, &NEEDED) {
            Ok(line) => line,
            Err(events) => return events,
        };
        let is_main_agent = line.parent_tool_use_id.is_none();
        match (line.r#type.as_str(), line.subtype.as_str()) {
            ("system", "init") => Vec::from_iter(line.session_id.map(StreamEvent::Session)),
            ("system", "api_retry") => vec![StreamEvent::Warning(format!(
                "retrying after {}",
                line.error
            ))],
            ("stream_event", _) => api_event(line.event, is_main_agent),
            // In 2.1.358 an API error arrives as a message of the model `<synthetic>`.
            (role @ ("assistant" | "user"), _)
                if is_main_agent && line.message.model != "<synthetic>" =>
            {
                let blocks = line.message.content.into_iter();
                blocks
                    .filter_map(|block| block.event(role == "assistant"))
                    .collect()
            }
            ("result", _) => self.result(line),
            _ => Vec::new(),
        }
    }
}

/// A subagent's tokens count towards the budget, but its text and turns are not the job's.
fn api_event(event: ApiEvent, is_main_agent: bool) -> Vec<StreamEvent> {
    match event.r#type.as_str() {
        "message_start" => vec![StreamEvent::Usage(Usage {
            output_tokens: 0,
            ..event.message.usage.usage()
        })],
        "message_delta" => {
            let output_tokens = event.usage.output_tokens.unwrap_or(0);
            let mut events = vec![StreamEvent::Usage(Usage {
                output_tokens,
                ..Usage::default()
            })];
            if is_main_agent {
                let continues = event.delta.stop_reason.as_deref() == Some("tool_use");
                events.push(StreamEvent::Turn { continues });
            }
            events
        }
        _ if is_main_agent => Vec::from_iter(event.delta.text.map(StreamEvent::Text)),
        _ => Vec::new(),
    }
}

impl Block {
    fn event(self, is_assistant: bool) -> Option<StreamEvent> {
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
    use crate::harness::stream::{StreamEvent, StreamReader};

    #[test]
    fn a_line_in_a_new_shape_is_reported_by_its_place_and_not_quoted() {
        let mut reader = super::Reader::default();
        assert_eq!(reader.read(b"some banner"), []);
        let events = reader.read(br#"{"type":"result","num_turns":"SECRET"}"#);
        let [StreamEvent::Warning(warning)] = &events[..] else {
            panic!("{events:?}");
        };
        assert!(
            warning.contains("`result` event was not understood (line 2,"),
            "{warning}"
        );
        assert!(!warning.contains("SECRET"));
    }

    #[test]
    fn reads_a_recorded_run() {
        crate::harness::stream::assert_reads_recording(
            super::Reader::default(),
            "claude",
            "It printed hello.",
            220,
            2,
        );
    }
}
