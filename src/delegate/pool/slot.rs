//! One slot of the pool: a folder with a workspace file, custom agents and perhaps a lock.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::template::{self, WorkspaceTemplate};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::{digest, files};
use crate::delegate::jobs::id::JobId;
use crate::delegate::jobs::{self, claim};
use crate::space::document::Document;

const NAME_PREFIX: &str = "subagent-";
const AGENTS_FOLDER: &str = ".github/agents";

/// The custom agent that shows that a window is ready.
pub(super) const WAKEUP_AGENT: &str = "wakeup";
const WAKEUP_TEXT: &str = "---\ndescription: Shows that this window is ready\n---\n\
    Create the empty file that you are asked for, and do nothing else.\n";

/// A chat's own agent is named with this many hex digits.
const CHAT_AGENT_NAME_LENGTH: usize = 8;

/// A lock that names no job is stale at this age, because no chat takes so long.
const STALE_SECONDS: u64 = 3600;

#[derive(Debug, Clone)]
pub(super) struct Slot {
    pub number: u64,
    pub name: String,
    pub dir: PathBuf,
    pub lock: PathBuf,
}

#[derive(Debug, Serialize)]
pub(crate) struct SlotStatus {
    pub name: String,
    pub path: PathBuf,
    workspace: Option<PathBuf>,
    pub locked: bool,
    pub status: &'static str,
    pub job: Option<JobId>,
    pub age_seconds: Option<u64>,
    /// The slot is locked, and nothing is working in it as far as asp can tell.
    pub stale: bool,
}

impl Slot {
    pub fn new(root: &Path, number: u64, lock_name: &str) -> Self {
        let name = format!("{NAME_PREFIX}{number}");
        let dir = root.join(&name);
        let lock = dir.join(lock_name);
        Self {
            number,
            name,
            dir,
            lock,
        }
    }

    pub fn number_in(folder_name: &str) -> Option<u64> {
        folder_name.strip_prefix(NAME_PREFIX)?.parse().ok()
    }

    pub fn workspace_file(&self) -> PathBuf {
        self.dir.join(format!("{}.code-workspace", self.name))
    }

    fn agent_file(&self, name: &str) -> PathBuf {
        self.dir.join(AGENTS_FOLDER).join(format!("{name}.md"))
    }

    pub fn is_locked(&self) -> bool {
        self.lock.symlink_metadata().is_ok()
    }

    /// Frees the slot, and cancels the chat that has it.
    pub fn unlock(&self, ctx: &Context) -> Result<()> {
        let Some(owner) = claim::lock_owner(&self.lock)? else {
            return files::remove(&self.lock);
        };
        if let Err(error) = claim::cancel_owner(ctx, &owner) {
            ctx.warn(error.with_hints());
        }
        // The cancelled chat has let go, and another may have come since.
        if claim::lock_owner(&self.lock)? == Some(owner) {
            files::remove(&self.lock)?;
        }
        Ok(())
    }

    /// Writes the files that a window needs to open and to be woken.
    pub fn write_workspace(&self, template: Option<&WorkspaceTemplate>) -> Result<()> {
        files::replace(
            &self.workspace_file(),
            template::render(template, &self.dir)?,
        )?;
        files::replace(&self.agent_file(WAKEUP_AGENT), WAKEUP_TEXT)
    }

    /// Writes a custom agent for one chat, and returns its name.
    pub fn write_chat_agent(&self, text: &str) -> Result<String> {
        let name = digest::random()[..CHAT_AGENT_NAME_LENGTH].to_owned();
        // VS Code would know the agent by a `name` in its frontmatter, and not by its file's name.
        let mut document = Document::parse(text);
        if document.fields.shift_remove("name").is_some() {
            files::replace(&self.agent_file(&name), document.render())?;
        } else {
            files::replace(&self.agent_file(&name), text)?;
        }
        Ok(name)
    }

    /// Removes what [`Self::write_chat_agent`] wrote for earlier chats.
    pub fn remove_chat_agents(&self) -> Result<()> {
        for entry in files::children(&self.dir.join(AGENTS_FOLDER))? {
            let file = entry.path();
            let name = file.file_stem().unwrap_or_default().to_string_lossy();
            if name.len() == CHAT_AGENT_NAME_LENGTH && name.chars().all(|c| c.is_ascii_hexdigit()) {
                files::remove(&file)?;
            }
        }
        Ok(())
    }

    pub fn status(&self, ctx: &Context) -> Result<SlotStatus> {
        let job = claim::lock_owner(&self.lock)?;
        let age_seconds = match files::optional(fs_err::symlink_metadata(&self.lock))? {
            Some(lock) => Some(lock.modified()?.elapsed().unwrap_or_default().as_secs()),
            None => None,
        };
        let stale = match &job {
            Some(id) => !jobs::has_worker(ctx, id)?,
            None => age_seconds.is_some_and(|age| age > STALE_SECONDS),
        };
        let locked = age_seconds.is_some();
        Ok(SlotStatus {
            name: self.name.clone(),
            path: self.dir.clone(),
            workspace: Some(self.workspace_file()).filter(|file| file.exists()),
            locked,
            status: if locked { "locked" } else { "available" },
            job,
            age_seconds,
            stale,
        })
    }
}
