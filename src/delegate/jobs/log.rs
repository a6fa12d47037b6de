//! A job's readable log. A reader starts at its first byte, so a late one misses nothing.

use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use super::record::now;
use crate::Event;
use crate::base::error::Result;
use crate::base::files;
use crate::base::wording::variant_name;
use crate::delegate::subagent::one_line;

const LONGEST_WAIT: Duration = Duration::from_millis(200);
const LARGEST_PIECE: usize = 4096;

/// The line for an event that has one.
pub(crate) fn describe(event: &Event) -> Option<String> {
    Some(match event {
        Event::Started { session_id } => format!("session {session_id}"),
        Event::ToolStart { name, detail, .. } => {
            format!("> {name} {}", detail.replace('\n', " ⏎ "))
        }
        Event::ToolEnd { ok, summary, .. } => {
            format!("< {} {summary}", if *ok { "ok" } else { "failed" })
        }
        Event::Error { message } => format!("! {}", one_line(message)),
        Event::Finished { stop_reason } => format!("finished: {}", variant_name(stop_reason)),
        Event::Text { .. } | Event::Usage { .. } => return None,
    })
}

/// Joins fragments of text, so that writes are few and large.
pub(super) struct Log {
    file: fs_err::File,
    pending: String,
    waiting_since: Instant,
    is_mid_line: bool,
}

impl Log {
    pub fn open(path: &Path) -> Result<Self> {
        let file = fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(path)?;
        Ok(Self {
            file,
            pending: String::new(),
            waiting_since: Instant::now(),
            is_mid_line: false,
        })
    }

    fn push(&mut self, text: &str) {
        if self.pending.is_empty() {
            self.waiting_since = Instant::now();
        }
        for piece in text.split_inclusive('\n') {
            if !self.is_mid_line {
                self.pending += &format!("[{}] ", now());
            }
            self.pending += piece;
            self.is_mid_line = !piece.ends_with('\n');
        }
    }

    pub fn line(&mut self, line: &str) -> Result<()> {
        if self.is_mid_line {
            self.push("\n");
        }
        self.push(&format!("{line}\n"));
        self.flush()
    }

    /// `None` only lets time pass.
    pub fn observe(&mut self, event: Option<&Event>) -> Result<()> {
        if let Some(Event::Text { text }) = event {
            self.push(text);
        } else if let Some(line) = event.and_then(describe) {
            return self.line(&line);
        }
        if !self.is_mid_line
            || self.pending.len() >= LARGEST_PIECE
            || self.waiting_since.elapsed() >= LONGEST_WAIT
        {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self
            .file
            .write_all(std::mem::take(&mut self.pending).as_bytes())?)
    }
}

/// Hands over what was written since `offset`, in whole characters.
pub(crate) fn read_from(path: &Path, offset: &mut u64, mut sink: impl FnMut(&str)) -> Result<()> {
    let Some(mut file) = files::optional(fs_err::File::open(path))? else {
        return Ok(());
    };
    loop {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(*offset))?;
        Read::by_ref(&mut file)
            .take(1 << 16)
            .read_to_end(&mut bytes)?;
        let whole = std::str::from_utf8(&bytes)
            .err()
            .filter(|error| error.error_len().is_none())
            .map_or(bytes.len(), |error| error.valid_up_to());
        if whole == 0 {
            return Ok(());
        }
        sink(&String::from_utf8_lossy(&bytes[..whole]));
        *offset += whole as u64;
    }
}

/// The last lines, and how long ago the last was written.
pub(crate) fn tail(path: &Path, count: usize) -> Result<(Vec<String>, Duration)> {
    let Some(metadata) = files::optional(fs_err::metadata(path))? else {
        return Ok(Default::default());
    };
    let mut text = String::new();
    read_from(
        path,
        &mut metadata.len().saturating_sub(2 * LARGEST_PIECE as u64),
        |more| text += more,
    )?;
    let lines: Vec<String> = text
        .lines()
        .map(|line| one_line(line.split_once("Z] ").map_or(line, |(_, rest)| rest)))
        .filter(|line| !line.is_empty())
        .collect();
    Ok((
        lines[lines.len().saturating_sub(count)..].to_vec(),
        metadata.modified()?.elapsed().unwrap_or_default(),
    ))
}
