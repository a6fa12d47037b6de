//! Finding and ending the processes that a run started.
//!
//! Harnesses put their commands into sessions of their own, so a process group is not enough, and
//! a stored process id may have passed to another program. A run is therefore known by a variable
//! that all its processes inherit.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::base::error::Result;

pub(crate) const MARKER: &str = "ASP_JOB_ID";
const GRACE: Duration = Duration::from_secs(3);
pub(crate) const POLL: Duration = Duration::from_millis(20);

struct Process {
    id: u32,
    parent: u32,
    group: u32,
    is_marked: bool,
}

/// Processes that end or belong to others while they are read are passed over.
#[cfg(target_os = "linux")]
fn all(marker: &str) -> Result<Vec<Process>> {
    let read = |id: u32| {
        let stat = std::fs::read(format!("/proc/{id}/stat")).ok()?;
        let mut fields = std::str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?)
            .ok()?
            .split_whitespace();
        fields.next().filter(|state| *state != "Z")?;
        let (parent, group) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
        let environment = std::fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
        Some(Process {
            id,
            parent,
            group,
            is_marked: environment
                .split(|byte| *byte == 0)
                .any(|pair| pair == marker.as_bytes()),
        })
    };
    Ok(fs_err::read_dir("/proc")?
        .flatten()
        .filter_map(|entry| read(entry.file_name().to_str()?.parse().ok()?))
        .collect())
}

#[cfg(not(target_os = "linux"))]
fn all(marker: &str) -> Result<Vec<Process>> {
    let listing = std::process::Command::new("ps")
        .args(["-A", "-E", "-ww", "-o", "pid=,ppid=,pgid=,state=,command="])
        .env_remove(MARKER)
        .output()?;
    let read = |line: &str| {
        let mut words = line.split_whitespace();
        let (id, parent, group) = (
            words.next()?.parse().ok()?,
            words.next()?.parse().ok()?,
            words.next()?.parse().ok()?,
        );
        words.next().filter(|state| !state.starts_with('Z'))?;
        Some(Process {
            id,
            parent,
            group,
            is_marked: words.any(|word| word == marker),
        })
    };
    Ok(String::from_utf8_lossy(&listing.stdout)
        .lines()
        .filter_map(read)
        .collect())
}

/// The living processes that are marked or `known`, with their descendants and the groups that they lead, but not this one.
fn family(run: &str, known: &HashSet<u32>) -> Result<HashSet<u32>> {
    let mut all = all(&format!("{MARKER}={run}"))?;
    all.retain(|process| process.id != std::process::id());
    let mut found: HashSet<u32> = all
        .iter()
        .filter(|p| p.is_marked || known.contains(&p.id) || known.contains(&p.group))
        .map(|process| process.id)
        .collect();
    loop {
        let is_kin =
            |process: &&Process| found.contains(&process.parent) || found.contains(&process.group);
        let children: Vec<u32> = all
            .iter()
            .filter(is_kin)
            .filter(|p| !found.contains(&p.id))
            .map(|p| p.id)
            .collect();
        if children.is_empty() {
            return Ok(found);
        }
        found.extend(children);
    }
}

fn signal(processes: &HashSet<u32>, signal: Signal) {
    for pid in processes
        .iter()
        .filter_map(|id| Pid::from_raw(i32::try_from(*id).ok()?))
    {
        // It may have ended by itself just now.
        let _gone = kill_process(pid, signal);
    }
}

/// The signals that ask this process to end.
pub(crate) fn ending_signals() -> impl Iterator<Item = i32> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
    [SIGINT, SIGTERM]
        .into_iter()
        .chain((!ignores_hangups()).then_some(SIGHUP))
}

/// Whether this process was started by `nohup`. Only Linux tells without unsafe code.
fn ignores_hangups() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask & 1 == 1)
}

/// Ends a child that has not been waited for, and its descendants.
pub(crate) fn kill_tree(child: u32) -> Result<()> {
    signal(&family("", &HashSet::from([child]))?, Signal::KILL);
    Ok(())
}

/// Asks every process of a run to end, then makes it. Returns once none is left.
///
/// `child` must not have been waited for, or its id might be another program's.
pub(crate) fn end_run(run: &str, child: Option<u32>) -> Result<()> {
    let started = Instant::now();
    let mut left = family(run, &child.into_iter().collect())?;
    signal(&left, Signal::TERM);
    while !left.is_empty() {
        if started.elapsed() > 4 * GRACE {
            return Err(crate::Error::new(format!(
                "these processes do not end: {}",
                crate::base::error::abridged(left)
            ))
            .advise("end them yourself"));
        }
        if started.elapsed() > GRACE {
            signal(&left, Signal::KILL);
        }
        std::thread::sleep(POLL);
        left = family(run, &left)?;
    }
    Ok(())
}
