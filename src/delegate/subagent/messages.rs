//! A run's conversation, in one shape on every harness.

use std::io::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::error::Result;

/// One step of a run's conversation. In JSON, `role` is `user`, `assistant` or `tool`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    tag = "role",
    rename_all = "lowercase",
    rename_all_fields = "camelCase"
)]
#[non_exhaustive]
pub enum Message {
    /// The task, or a later message to the agent.
    #[non_exhaustive]
    User { text: String },
    /// What the agent said, or a call that it made.
    #[non_exhaustive]
    Assistant {
        /// For a call, its command or its file.
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        call: Option<ToolCall>,
    },
    /// The result of a call.
    #[non_exhaustive]
    Tool {
        text: String,
        call_id: String,
        ok: bool,
    },
}

/// A call of a tool. Its name and its input are the harness's own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub input: Value,
}

/// Where a run's messages go.
pub(super) enum MessageSink {
    File(fs_err::File),
    Memory(Vec<Message>),
}

impl MessageSink {
    pub fn new(file: Option<&Path>) -> Result<Self> {
        Ok(match file {
            Some(file) => Self::File(fs_err::File::create(file)?),
            None => Self::Memory(Vec::new()),
        })
    }

    pub fn add(&mut self, message: Message) -> Result<()> {
        match self {
            Self::File(file) => {
                file.write_all((serde_json::to_string(&message)? + "\n").as_bytes())?
            }
            Self::Memory(messages) => messages.push(message),
        }
        Ok(())
    }

    pub fn into_messages(self) -> Vec<Message> {
        match self {
            Self::File(_) => Vec::new(),
            Self::Memory(messages) => messages,
        }
    }
}
