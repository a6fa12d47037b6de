//! What a run has said and spent so far, and whether it must stop.

use std::collections::HashSet;
use std::time::Instant;

use super::child::HarnessExit;
use super::{Budget, Event, Outcome, StopReason};
use crate::base::limits;
use crate::base::wording::variant_name;
use crate::harness::stream::{StreamEvent, Usage};

const MAX_SUMMARY_CHARS: usize = 200;
const MAX_DETAIL_CHARS: usize = 2000;

pub(super) struct Progress {
    budget: Budget,
    started_at: Instant,
    session_id: Option<String>,
    has_reported_start: bool,
    /// The last whole message, unless a tool call came after it.
    answer: String,
    /// The message that is being written.
    partial_message: String,
    /// All whole messages, for a run that ends without an answer.
    all_messages: String,
    usage: Option<Usage>,
    turns: u64,
    /// Whether the model's last response asked for another turn.
    wants_another_turn: bool,
    running_tools: HashSet<String>,
    failure: Option<String>,
    /// Whether the harness has said that it is finished.
    pub is_done: bool,
    /// Why asp ends the run early, if it does.
    pub stopped_for: Option<StopReason>,
}

impl Progress {
    pub fn new(budget: Budget, session_id: Option<String>) -> Self {
        Self {
            budget,
            started_at: Instant::now(),
            session_id,
            has_reported_start: false,
            answer: String::new(),
            partial_message: String::new(),
            all_messages: String::new(),
            usage: None,
            turns: 0,
            wants_another_turn: false,
            running_tools: HashSet::new(),
            failure: None,
            is_done: false,
            stopped_for: None,
        }
    }

    /// Records an event of the harness, and returns the public event for it, if there is one.
    pub fn apply(&mut self, event: StreamEvent) -> Option<Event> {
        match event {
            StreamEvent::Session(session_id) => {
                self.session_id = Some(session_id.clone());
                if !self.has_reported_start {
                    self.has_reported_start = true;
                    return Some(Event::Started { session_id });
                }
            }
            StreamEvent::Usage(more) => {
                let usage = self.usage.get_or_insert_default();
                *usage += more;
                return Some(Event::Usage { usage: *usage });
            }
            // The rest of a stopped run is only the harness's reaction to being stopped.
            _ if self.stopped_for.is_some() => {}
            StreamEvent::Text(text) => {
                append_up_to_limit(&mut self.partial_message, &text);
                return Some(Event::Text { text });
            }
            StreamEvent::Message(text) => return self.finish_message(text),
            StreamEvent::ToolStart { id, name, detail } => {
                self.running_tools.insert(id.clone());
                // What was said before a tool call is a remark, not the answer.
                self.answer.clear();
                let detail = detail.chars().take(MAX_DETAIL_CHARS).collect();
                return Some(Event::ToolStart { id, name, detail });
            }
            StreamEvent::ToolEnd { id, ok, output } => {
                self.running_tools.remove(&id);
                let summary = one_line(&output);
                return Some(Event::ToolEnd { id, ok, summary });
            }
            StreamEvent::Turn { continues } => {
                self.turns += 1;
                self.wants_another_turn = continues;
            }
            StreamEvent::Warning(message) => return Some(Event::Error { message }),
            StreamEvent::Failed(message) => self.failure = Some(message),
            StreamEvent::OutOfTurns => self.stopped_for = Some(StopReason::MaxTurns),
            StreamEvent::Done => self.is_done = true,
            StreamEvent::Send(_) | StreamEvent::CloseInput => {}
        }
        None
    }

    /// Returns the part of a whole message that has not been reported in fragments already.
    fn finish_message(&mut self, message: String) -> Option<Event> {
        if message.trim().is_empty() {
            return None;
        }
        let text = if self.partial_message.is_empty() {
            format!("{message}\n")
        } else {
            "\n".to_owned()
        };
        self.partial_message.clear();
        append_up_to_limit(&mut self.all_messages, &message);
        append_up_to_limit(&mut self.all_messages, "\n\n");
        self.answer = message;
        // A message after a failure shows that the harness has recovered.
        self.failure = None;
        Some(Event::Text { text })
    }

    /// Sets [`Self::stopped_for`] if the run must stop.
    ///
    /// Turn and token limits stop a run between two turns, so that its session can be resumed.
    pub fn check_limits(&mut self, is_cancelled: bool) {
        if self.is_done || self.stopped_for.is_some() {
            return;
        }
        let is_between_turns = self.wants_another_turn && self.running_tools.is_empty();
        self.stopped_for = if is_cancelled {
            Some(StopReason::Cancelled)
        } else {
            self.reached_limit(is_between_turns)
        };
        if let Some(reason) = self.stopped_for {
            tracing::debug!("stopping the run: {}", variant_name(reason));
        }
        // Each gap between turns is judged once. The next response counts its input tokens as it
        // begins, and that response may be the answer.
        if is_between_turns {
            self.wants_another_turn = false;
        }
    }

    fn reached_limit(&self, is_between_turns: bool) -> Option<StopReason> {
        if let Some(limit) = self.budget.timeout
            && self.started_at.elapsed() >= limit
        {
            return Some(StopReason::Timeout);
        }
        if let Some(limit) = self.budget.max_turns
            && (self.turns > limit || (self.turns == limit && is_between_turns))
        {
            return Some(StopReason::MaxTurns);
        }
        if let Some(limit) = self.budget.max_tokens
            && is_between_turns
            && self.usage.is_some_and(|usage| usage.total() >= limit)
        {
            return Some(StopReason::MaxTokens);
        }
        None
    }

    fn failure_cause(&self, exit: &HarnessExit) -> Option<String> {
        if self.stopped_for.is_some() {
            return None;
        }
        if let Some(failure) = &self.failure {
            return Some(failure.clone());
        }
        let has_ended_well = exit.status.success() || (exit.was_ended_by_asp && self.is_done);
        if !has_ended_well {
            return Some(format!("the harness ended with {}", exit.status));
        }
        if self.answer.is_empty() {
            return Some("the harness ended without an answer".to_owned());
        }
        None
    }

    pub fn into_outcome(self, exit: HarnessExit) -> Outcome {
        let cause = self.failure_cause(&exit);
        let stop_reason = match self.stopped_for {
            Some(reason) => reason,
            None if cause.is_some() => StopReason::Error,
            None => StopReason::Completed,
        };
        let text = if stop_reason == StopReason::Completed {
            self.answer
        } else {
            (self.all_messages + &self.partial_message)
                .trim_end()
                .to_owned()
        };
        Outcome {
            text,
            transcript: exit.transcript,
            usage: self.usage,
            turns: self.turns,
            stop_reason,
            session_id: self.session_id,
            error: cause.map(|cause| format!("{cause}\n{}", exit.stderr).trim_end().to_owned()),
            exit_code: exit.status.code(),
            duration: self.started_at.elapsed(),
        }
    }
}

/// Joins a text's words with single spaces, and cuts it to a short line.
pub(crate) fn one_line(text: &str) -> String {
    let words: Vec<&str> = text.split_whitespace().take(MAX_SUMMARY_CHARS).collect();
    let line = words.join(" ");
    match line.char_indices().nth(MAX_SUMMARY_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

fn append_up_to_limit(text: &mut String, more: &str) {
    let room = limits::ANSWER_BYTES.saturating_sub(text.len());
    text.push_str(&more[..more.floor_char_boundary(room)]);
}
