//! Gives a `Stop` hook in Claude Code's format a transcript in that format.
//!
//! Such a hook often reads the last answer from the file, and cannot read another harness's.

use std::io::Write;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempPath};

use crate::base::error::Result;
use crate::base::{files, limits};
use crate::guard::{HookDialect, Payload};

/// How long a harness gets to catch up with its transcript.
const LONGEST_WAIT: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(20);

/// What the user or the agent said, without tool calls.
pub(crate) struct Message {
    role: &'static str,
    text: String,
}

impl Message {
    /// `content` is a text, or a list of blocks of which some have a `text`.
    pub fn new(role: &str, content: &Value) -> Option<Self> {
        let role = ["user", "assistant"]
            .into_iter()
            .find(|known| *known == role)?;
        let blocks = content.as_array().into_iter().flatten();
        let texts = blocks.filter_map(|block| block["text"].as_str());
        let texts: Vec<&str> = texts.chain(content.as_str()).collect();
        let text = texts.join("\n");
        (!text.is_empty()).then_some(Self { role, text })
    }

    fn line(&self) -> Value {
        let content = match self.role {
            "user" => json!(self.text),
            _ => json!([{ "type": "text", "text": self.text }]),
        };
        json!({ "type": self.role, "message": { "role": self.role, "content": content } })
    }
}

/// A private file with the messages of the transcript `native`, which lasts until it is dropped.
/// `None` if there is no such transcript.
pub(super) fn translated(
    native: &Path,
    dialect: &dyn HookDialect,
    payload: &Payload,
) -> Result<Option<TempPath>> {
    let mark = dialect.transcript_mark(payload);
    let start = Instant::now();
    let bytes = loop {
        // Even the file may come late.
        let bytes = files::read_bytes(native, limits::WORK_BYTES)?;
        let text = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default());
        if mark.as_ref().is_none_or(|mark| text.contains(mark)) || start.elapsed() > LONGEST_WAIT {
            break bytes;
        }
        thread::sleep(PAUSE);
    };
    let Some(bytes) = bytes else {
        return Ok(None);
    };
    let mut text = String::new();
    for line in bytes.split(|byte| *byte == b'\n') {
        // The harness may still be writing the last line.
        if let Ok(entry) = serde_json::from_slice(line)
            && let Some(message) = dialect.message_in(&entry)
        {
            text += &format!("{}\n", message.line());
        }
    }
    let mut file = NamedTempFile::with_suffix(".jsonl")?;
    file.write_all(text.as_bytes())?;
    Ok(Some(file.into_temp_path()))
}
