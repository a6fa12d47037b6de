//! The system's table of processes.

use std::collections::HashMap;
use std::process::Command;
use std::time::Duration;

use super::{MARKER, POLL};
use crate::base::error::{Error, ErrorKind, Result};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Process {
    pub id: u32,
    pub parent: u32,
    pub group: u32,
    /// When it started, in no particular format. With the id, that names it for good.
    pub started: String,
    pub has_marker: bool,
}

/// Where the table comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    ProcFolder,
    Ps,
}

impl Source {
    pub const OF_THIS_SYSTEM: Self = if cfg!(target_os = "linux") {
        Self::ProcFolder
    } else {
        Self::Ps
    };

    /// How long to wait before reading the table again.
    pub fn pause(self) -> Duration {
        match self {
            Self::ProcFolder => POLL,
            Self::Ps => 10 * POLL,
        }
    }

    /// The living processes. `marker` is a `NAME=VALUE` pair to look for in their environments.
    pub fn list(self, marker: Option<&str>) -> Result<Vec<Process>> {
        match self {
            Self::ProcFolder => from_proc_folder(marker),
            Self::Ps => from_ps(marker),
        }
    }
}

fn from_proc_folder(marker: Option<&str>) -> Result<Vec<Process>> {
    let mut processes = Vec::new();
    for entry in fs_err::read_dir("/proc")? {
        let name = entry?.file_name();
        if let Some(id) = name.to_str().and_then(|name| name.parse().ok()) {
            processes.extend(read_process(id, marker));
        }
    }
    Ok(processes)
}

/// `None` if the process has ended, even while it was being read.
fn read_process(id: u32, marker: Option<&str>) -> Option<Process> {
    // The line is `ID (NAME) STATE PARENT GROUP ...`, and the name may hold any byte.
    let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    let mut fields = std::str::from_utf8(after_name).ok()?.split_whitespace();
    if fields.next()? == "Z" {
        return None;
    }
    let has_marker = marker.is_some_and(|marker| {
        // The environment of another user's process cannot be read, and it is not ours.
        let environment = std::fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
        environment
            .split(|byte| *byte == 0)
            .any(|pair| pair == marker.as_bytes())
    });
    Some(Process {
        id,
        parent: fields.next()?.parse().ok()?,
        group: fields.next()?.parse().ok()?,
        started: fields.nth(16)?.to_owned(),
        has_marker,
    })
}

/// `options` are in BSD's style, which `ps` takes on macOS and on Linux.
fn ps(options: &str, columns: &[&str]) -> Result<String> {
    let mut command = Command::new("/bin/ps");
    command.arg(options).env_remove(MARKER).env("LC_ALL", "C");
    for column in columns {
        command.args(["-o", &format!("{column}=")]);
    }
    let failed = |cause: &dyn std::fmt::Display| {
        let message = format!("`ps` could not list the processes: {cause}");
        Error::new(ErrorKind::ProgramFailed, message)
    };
    let listing = command.output().map_err(|error| failed(&error))?;
    if !listing.status.success() {
        return Err(failed(&String::from_utf8_lossy(&listing.stderr).trim()));
    }
    Ok(String::from_utf8_lossy(&listing.stdout).into_owned())
}

fn from_ps(marker: Option<&str>) -> Result<Vec<Process>> {
    let marked = match marker {
        Some(marker) => marked_by_ps(marker)?,
        None => Vec::new(),
    };
    let parse = |line: &str| {
        let mut words = line.split_whitespace();
        let id = words.next()?.parse().ok()?;
        Some(Process {
            id,
            parent: words.next()?.parse().ok()?,
            group: words.next()?.parse().ok()?,
            started: match words.next()? {
                state if state.starts_with('Z') => return None,
                _ => words.collect(),
            },
            has_marker: marked.contains(&id),
        })
    };
    let listing = ps("ax", &["pid", "ppid", "pgid", "state", "lstart"])?;
    Ok(listing.lines().filter_map(parse).collect())
}

/// `ps` prints arguments and environment as one text. So the marker is in the environment if it is
/// there more often than among the arguments alone.
fn marked_by_ps(marker: &str) -> Result<Vec<u32>> {
    let mentions = |options| -> Result<HashMap<u32, usize>> {
        let count = |line: &str| {
            let mut words = line.split_whitespace();
            let id = words.next()?.parse().ok()?;
            Some((id, words.filter(|word| *word == marker).count()))
        };
        let listing = ps(options, &["pid", "command"])?;
        Ok(listing.lines().filter_map(count).collect())
    };
    let mut with_environment = mentions("axeww")?;
    with_environment.retain(|_, count| *count > 0);
    if !with_environment.is_empty() {
        let without = mentions("axww")?;
        with_environment.retain(|id, count| without.get(id).is_some_and(|fewer| fewer < count));
    }
    Ok(with_environment.into_keys().collect())
}
