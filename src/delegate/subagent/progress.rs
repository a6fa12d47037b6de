//! What a run has said and spent so far, and whether that is the end of it.

use std::collections::HashSet;
use std::time::Duration;

use super::child::Exit;
use super::{Budget, Event, Outcome, StopReason};
use crate::harness::stream::{StreamEvent, Usage};

const LINE: usize = 200;

#[derive(Default)]
pub(super) struct Progress {
    budget: Budget,
    session: Option<String>,
    has_started: bool,
    /// The last whole message, and the one being written.
    answer: String,
    writing: String,
    /// The start of all that was said, for a run that gives no answer.
    said: String,
    usage: Option<Usage>,
    turns: u64,
    /// Whether the last response asked for another.
    continues: bool,
    running_tools: HashSet<String>,
    failure: Option<String>,
    pub is_done: bool,
    /// Why asp ends the run.
    pub stop: Option<StopReason>,
}

/// A text on one short line.
pub(crate) fn one_line(text: &str) -> String {
    let mut words = text
        .split_whitespace()
        .flat_map(|word| [" ", word])
        .skip(1)
        .flat_map(str::chars);
    let line: String = words.by_ref().take(LINE).collect();
    if words.next().is_some() {
        line + "…"
    } else {
        line
    }
}

fn append(text: &mut String, more: &str) {
    text.push_str(
        &more[..more
            .floor_char_boundary(crate::base::limits::ANSWER_BYTES.saturating_sub(text.len()))],
    );
}

impl Progress {
    pub fn new(budget: Budget, session: Option<String>) -> Self {
        Self {
            budget,
            session,
            ..Self::default()
        }
    }

    pub fn apply(&mut self, signal: StreamEvent) -> Option<Event> {
        match signal {
            StreamEvent::Session(session_id) => {
                self.session = Some(session_id.clone());
                return (!std::mem::replace(&mut self.has_started, true))
                    .then_some(Event::Started { session_id });
            }
            StreamEvent::Usage(more) => {
                *self.usage.get_or_insert_default() += more;
                return self.usage.map(|usage| Event::Usage { usage });
            }
            // The rest of a stopped run is the harness's reaction to being stopped.
            _ if self.stop.is_some() => {}
            StreamEvent::Text(text) => {
                append(&mut self.writing, &text);
                return Some(Event::Text { text });
            }
            StreamEvent::Message(text) if text.trim().is_empty() => {}
            StreamEvent::Message(text) => {
                let was_streamed = !std::mem::take(&mut self.writing).is_empty();
                let unseen = if was_streamed {
                    "\n".to_owned()
                } else {
                    format!("{text}\n")
                };
                append(&mut self.said, &text);
                append(&mut self.said, "\n\n");
                (self.answer, self.failure) = (text, None);
                return Some(Event::Text { text: unseen });
            }
            StreamEvent::ToolStart { id, name, detail } => {
                self.running_tools.insert(id.clone());
                // What was said before a tool call is not the answer.
                self.answer.clear();
                return Some(Event::ToolStart {
                    id,
                    name,
                    detail: detail.chars().take(10 * LINE).collect(),
                });
            }
            StreamEvent::ToolEnd { id, ok, output } => {
                self.running_tools.remove(&id);
                return Some(Event::ToolEnd {
                    id,
                    ok,
                    summary: one_line(&output),
                });
            }
            StreamEvent::Turn { continues } => {
                (self.turns, self.continues) = (self.turns + 1, continues)
            }
            StreamEvent::Warning(message) => return Some(Event::Error { message }),
            StreamEvent::Failed(message) => self.failure = Some(message),
            StreamEvent::OutOfTurns => self.stop = Some(StopReason::MaxTurns),
            StreamEvent::Done => self.is_done = true,
            StreamEvent::Send(_) | StreamEvent::CloseInput => {}
        }
        None
    }

    /// A budget stops a run between turns, so that the session is left whole.
    pub fn check(&mut self, is_cancelled: bool, elapsed: Duration) {
        if self.is_done || self.stop.is_some() {
            return;
        }
        let wants_more = self.continues && self.running_tools.is_empty();
        let spent = self.usage.map_or(0, |usage| usage.total());
        self.stop = if is_cancelled {
            Some(StopReason::Cancelled)
        } else if self.budget.timeout.is_some_and(|limit| elapsed >= limit) {
            Some(StopReason::Timeout)
        } else if self
            .budget
            .max_turns
            .is_some_and(|limit| self.turns > limit || (self.turns == limit && wants_more))
        {
            Some(StopReason::MaxTurns)
        } else {
            self.budget
                .max_tokens
                .filter(|limit| spent >= *limit && wants_more)
                .map(|_| StopReason::MaxTokens)
        };
        // Input tokens are counted as a response begins, and that response may be the answer.
        self.continues &= !wants_more;
    }

    pub fn outcome(self, exit: Exit, duration: Duration) -> Outcome {
        let has_exited_well = exit.status.success() || (exit.was_ended && self.is_done);
        let cause = match self.failure {
            _ if self.stop.is_some() => None,
            Some(failure) => Some(failure),
            None if !has_exited_well => Some(format!("the harness ended with {}", exit.status)),
            None => self
                .answer
                .is_empty()
                .then(|| "the harness ended without an answer".to_owned()),
        };
        let stop_reason = self.stop.unwrap_or(if cause.is_some() {
            StopReason::Error
        } else {
            StopReason::Completed
        });
        Outcome {
            text: if stop_reason == StopReason::Completed {
                self.answer
            } else {
                (self.said + &self.writing).trim_end().to_owned()
            },
            transcript: exit.transcript,
            usage: self.usage,
            turns: self.turns,
            stop_reason,
            session_id: self.session,
            error: cause.map(|cause| format!("{cause}\n{}", exit.stderr).trim_end().to_owned()),
            exit_code: exit.status.code(),
            duration,
        }
    }
}
