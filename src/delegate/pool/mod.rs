//! A pool of VS Code workspaces, each of which takes one chat at a time.
//!
//! The layout is that of the `subagent` tool, so an existing pool works as it is.

pub(crate) mod chat;
mod editor;
mod template;

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::StopReason;
use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::locks::{FileLock, Sharing};
use crate::base::wording::choices;
use crate::delegate::jobs;
use crate::delegate::jobs::claim::{self, Claim};
use editor::Editor;

const WAKEUP: &str = ".github/agents/wakeup.md";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Edition {
    Stable,
    Insiders,
}

impl Edition {
    pub fn program(self) -> &'static str {
        if self == Self::Stable {
            "code"
        } else {
            "code-insiders"
        }
    }
}

/// Asked while a chat waits: whether it should stop, and why.
type GiveUp<'a> = &'a dyn Fn() -> Option<StopReason>;

pub(crate) struct Pool<'a> {
    ctx: &'a Context,
    edition: Edition,
    pub root: PathBuf,
    lock_name: String,
}

#[derive(Debug, Clone)]
pub(crate) struct Slot {
    number: u64,
    pub name: String,
    pub dir: PathBuf,
    pub lock: PathBuf,
}

impl Slot {
    pub fn workspace(&self) -> PathBuf {
        self.dir.join(format!("{}.code-workspace", self.name))
    }

    fn is_locked(&self) -> bool {
        self.lock.symlink_metadata().is_ok()
    }

    fn furnish(&self, workspace: &str) -> Result<()> {
        files::replace(&self.workspace(), workspace)?;
        files::replace(
            &self.dir.join(WAKEUP),
            "---\ndescription: Shows that this window is ready\n---\nCreate the empty file that you are asked for, and do nothing else.\n",
        )
    }
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Provisioned {
    pub created: Vec<PathBuf>,
    pub kept: Vec<PathBuf>,
    pub locked: Vec<PathBuf>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Listed {
    pub name: String,
    pub path: PathBuf,
    workspace: Option<PathBuf>,
    pub locked: bool,
    pub status: &'static str,
    pub job: Option<String>,
    pub age_seconds: Option<u64>,
    /// Locked, with nothing working on it as far as asp can tell.
    pub stale: bool,
}

impl<'a> Pool<'a> {
    pub fn new(
        ctx: &'a Context,
        edition: Edition,
        root: Option<&Path>,
        lock_name: &str,
    ) -> Result<Self> {
        if Path::new(lock_name)
            .file_name()
            .is_none_or(|name| name != lock_name)
        {
            return Err(Error::unsorted(format!("`{lock_name}` is not a file name"))
                .hint("give --lock-name a name without `/`"));
        }
        let usual = if edition == Edition::Stable {
            ".subagent/vscode-agents"
        } else {
            ".subagent/vscode-insiders-agents"
        };
        let root = root.map_or_else(
            || Ok::<_, Error>(ctx.user_home()?.join(usual)),
            |root| Ok(ctx.absolute(root)),
        )?;
        Ok(Self {
            ctx,
            edition,
            root,
            lock_name: lock_name.to_owned(),
        })
    }

    fn slot(&self, number: u64) -> Slot {
        let name = format!("subagent-{number}");
        Slot {
            number,
            dir: self.root.join(&name),
            lock: self.root.join(&name).join(&self.lock_name),
            name,
        }
    }

    /// From the lowest number up.
    fn slots(&self) -> Result<Vec<Slot>> {
        let numbers = files::children(&self.root)?
            .into_iter()
            .filter_map(|entry| {
                entry
                    .file_name()
                    .to_str()?
                    .strip_prefix("subagent-")?
                    .parse()
                    .ok()
            });
        let numbers: std::collections::BTreeSet<u64> = numbers.collect();
        Ok(numbers
            .into_iter()
            .map(|number| self.slot(number))
            .filter(|slot| slot.dir.is_dir())
            .collect())
    }

    pub fn empty(&self) -> Error {
        Error::unsorted(format!("there is no subagent in {}", self.root.display()))
            .hint(self.provision_advice())
    }

    fn provision_advice(&self) -> String {
        format!(
            "run `asp {} provision --subagents N` for N free ones",
            self.edition.program()
        )
    }

    fn exclusive(&self) -> Result<FileLock> {
        self.ctx
            .lock_path(&self.root, Sharing::Exclusive, "the pool")
    }

    /// Held from focusing a window to sending it a chat, since `code chat` goes to the last active one of any pool.
    fn focus(&self, give_up: GiveUp) -> Result<Result<FileLock, StopReason>> {
        let file = self.ctx.lock_folder(self.edition.program())?;
        loop {
            if let Some(reason) = give_up() {
                return Ok(Err(reason));
            }
            if let Some(lock) = FileLock::try_acquire(&file, Sharing::Exclusive)? {
                return Ok(Ok(lock));
            }
            std::thread::sleep(crate::base::os::process_tree::POLL / 4);
        }
    }

    /// Makes sure that `count` slots are free.
    pub fn provision(&self, count: usize, force: bool, dry_run: bool) -> Result<Provisioned> {
        let _lock = (!dry_run)
            .then(|| {
                fs_err::create_dir_all(&self.root)
                    .map_err(Error::from)
                    .and_then(|()| self.exclusive())
            })
            .transpose()?;
        let (slots, mut report) = (self.slots()?, Provisioned::default());
        let next = slots.last().map_or(1, |last| last.number.saturating_add(1));
        for slot in slots
            .into_iter()
            .chain((next..u64::MAX).map(|number| self.slot(number)))
        {
            if report.created.len() + report.kept.len() == count {
                break;
            }
            if slot.is_locked() && !force {
                report.locked.push(slot.dir);
                continue;
            }
            let is_new = force || !slot.dir.exists();
            if !dry_run && (is_new || !slot.workspace().exists()) {
                slot.furnish(&template::workspace(None, &slot.dir)?)?;
                files::remove(&slot.lock)?;
            }
            if is_new {
                &mut report.created
            } else {
                &mut report.kept
            }
            .push(slot.dir);
        }
        Ok(report)
    }

    /// Opens the first workspaces, and returns them.
    pub fn warmup(&self, count: usize, dry_run: bool) -> Result<Vec<PathBuf>> {
        let workspaces: Vec<PathBuf> = self
            .slots()?
            .iter()
            .map(Slot::workspace)
            .filter(|file| file.exists())
            .take(count)
            .collect();
        if workspaces.is_empty() {
            return Err(self.empty());
        }
        if !dry_run {
            let (editor, _focus) = (Editor::find(self.ctx, self.edition)?, self.focus(&|| None)?);
            workspaces.iter().try_for_each(|file| editor.open(file))?;
        }
        Ok(workspaces)
    }

    pub fn list(&self) -> Result<Vec<Listed>> {
        /// A lock of the other tool names no owner. No chat takes this long.
        const OWNERLESS_SECONDS: u64 = 3600;
        let one = |slot: Slot| {
            let (job, metadata) = (
                claim::owner(&slot.lock)?,
                files::optional(fs_err::symlink_metadata(&slot.lock))?,
            );
            let age_seconds = metadata
                .as_ref()
                .map(std::fs::Metadata::modified)
                .transpose()?
                .map(|time| time.elapsed().unwrap_or_default().as_secs());
            let stale = job.as_deref().map_or(
                Ok(age_seconds.is_some_and(|age| age > OWNERLESS_SECONDS)),
                |id| jobs::has_worker(self.ctx, id).map(|has| !has),
            )?;
            let (locked, workspace) = (
                metadata.is_some(),
                Some(slot.workspace()).filter(|file| file.exists()),
            );
            Ok(Listed {
                name: slot.name,
                path: slot.dir,
                workspace,
                locked,
                status: if locked { "locked" } else { "available" },
                job,
                age_seconds,
                stale,
            })
        };
        self.slots()?.into_iter().map(one).collect()
    }

    /// Frees the named slot, or all. Returns those that were locked.
    pub fn unlock(&self, name: Option<&str>, dry_run: bool) -> Result<Vec<PathBuf>> {
        let slots = self.slots()?;
        if !self.root.is_dir() {
            return Err(self.empty());
        }
        let is_meant = |slot: &&Slot| {
            name.is_none_or(|name| slot.name == name || slot.number.to_string() == name)
        };
        if let Some(name) = name.filter(|_| !slots.iter().any(|slot| is_meant(&slot))) {
            return Err(Error::unsorted(format!("there is no subagent `{name}`"))
                .hint(choices(name, slots.iter().map(|slot| &slot.name))));
        }
        let locked = slots
            .iter()
            .filter(is_meant)
            .filter(|slot| slot.is_locked());
        locked
            .map(|slot| {
                if dry_run {
                    Ok(())
                } else {
                    files::remove(&slot.lock)
                }
                .map(|()| slot.dir.clone())
            })
            .collect()
    }
}
