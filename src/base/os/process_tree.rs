//! Finding and ending all the processes that a run started.
//!
//! Harnesses put their commands into sessions of their own, so a process group is not enough, and
//! a stored process id may have passed to another program. A run is therefore recognised by an
//! environment variable that all its processes inherit.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wording::abridged;

/// The variable that holds the id of the run that a process belongs to.
pub(crate) const MARKER: &str = "ASP_JOB_ID";
/// How often to look whether a process has ended.
pub(crate) const POLL: Duration = Duration::from_millis(20);
/// How long a process has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(3);

struct Process {
    id: u32,
    parent: u32,
    group: u32,
    has_marker: bool,
}

/// The living processes. `marker` is a `NAME=VALUE` pair to look for in their environments.
#[cfg(target_os = "linux")]
fn list_processes(marker: Option<&str>) -> Result<Vec<Process>> {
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
#[cfg(target_os = "linux")]
fn read_process(id: u32, marker: Option<&str>) -> Option<Process> {
    // The line is `ID (NAME) STATE PARENT GROUP ...`, and the name may hold any byte.
    let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
    let after_name = stat.rsplit(|byte| *byte == b')').next()?;
    let mut fields = std::str::from_utf8(after_name).ok()?.split_whitespace();
    if fields.next()? == "Z" {
        return None;
    }
    let parent = fields.next()?.parse().ok()?;
    let group = fields.next()?.parse().ok()?;
    let has_marker = marker.is_some_and(|marker| {
        // The environment of another user's process cannot be read, and it is not ours.
        let environment = std::fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
        environment
            .split(|byte| *byte == 0)
            .any(|pair| pair == marker.as_bytes())
    });
    Some(Process {
        id,
        parent,
        group,
        has_marker,
    })
}

#[cfg(not(target_os = "linux"))]
fn list_processes(marker: Option<&str>) -> Result<Vec<Process>> {
    let listing = std::process::Command::new("ps")
        .args(["-A", "-E", "-ww", "-o", "pid=,ppid=,pgid=,state=,command="])
        .env_remove(MARKER)
        .output()?;
    if !listing.status.success() {
        return Err(Error::new(
            ErrorKind::ProgramFailed,
            "`ps` could not list the processes",
        ));
    }
    let parse = |line: &str| {
        let mut words = line.split_whitespace();
        let id = words.next()?.parse().ok()?;
        let parent = words.next()?.parse().ok()?;
        let group = words.next()?.parse().ok()?;
        if words.next()?.starts_with('Z') {
            return None;
        }
        let has_marker = words.any(|word| Some(word) == marker);
        Some(Process {
            id,
            parent,
            group,
            has_marker,
        })
    };
    Ok(String::from_utf8_lossy(&listing.stdout)
        .lines()
        .filter_map(parse)
        .collect())
}

/// The living processes that belong to `run` or are `known`, with their descendants and the
/// members of the groups that they lead. This process is never among them.
fn find_tree(run: Option<&str>, known: &HashSet<u32>) -> Result<HashSet<u32>> {
    let marker = run.map(|run| format!("{MARKER}={run}"));
    let mut processes = list_processes(marker.as_deref())?;
    processes.retain(|process| process.id != std::process::id());

    let mut found = HashSet::new();
    for process in &processes {
        if process.has_marker || known.contains(&process.id) || known.contains(&process.group) {
            found.insert(process.id);
        }
    }
    loop {
        let count_before = found.len();
        for process in &processes {
            if found.contains(&process.parent) || found.contains(&process.group) {
                found.insert(process.id);
            }
        }
        if found.len() == count_before {
            return Ok(found);
        }
    }
}

fn send(processes: &HashSet<u32>, signal: Signal) {
    for id in processes {
        if let Some(pid) = i32::try_from(*id).ok().and_then(Pid::from_raw) {
            // The process may have ended by itself just now.
            let _already_gone = kill_process(pid, signal);
        }
    }
}

/// Kills a child that has not been waited for, and its descendants.
pub(crate) fn kill_tree(child: u32) -> Result<()> {
    send(&find_tree(None, &HashSet::from([child]))?, Signal::KILL);
    Ok(())
}

/// Asks every process of a run to end, then kills those that stay. Returns once none is left.
///
/// `child` must not have been waited for, or its id might be another program's.
pub(crate) fn end_run(run: &str, child: Option<u32>) -> Result<()> {
    let started = Instant::now();
    let mut remaining = find_tree(Some(run), &child.into_iter().collect())?;
    send(&remaining, Signal::TERM);
    while !remaining.is_empty() {
        if started.elapsed() > 4 * GRACE {
            let message = format!("these processes do not end: {}", abridged(remaining));
            return Err(Error::new(ErrorKind::ProgramFailed, message).hint("end them yourself"));
        }
        if started.elapsed() > GRACE {
            send(&remaining, Signal::KILL);
        }
        std::thread::sleep(POLL);
        remaining = find_tree(Some(run), &remaining)?;
    }
    Ok(())
}
