//! Claims a slot, fills it, and sends its window the queries. The chat is then a job like any other.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::editor::Editor;
use super::template::{self, Template};
use super::{Claim, GiveUp, Pool, Slot, WAKEUP};
use crate::base::error::{Error, Result};
use crate::base::{digest, files, limits};
use crate::delegate::jobs::record::Kind;
use crate::delegate::jobs::start::NewJob;
use crate::delegate::jobs::worker::{ActiveJob, Ending};
use crate::delegate::subagent::{self, one_line};
use crate::harness::bundle::copy::{self, Leftovers};
use crate::model::project::Project;
use crate::ops::resolution::Resolution;
use crate::space::compose::Composition;
use crate::store::tree::Tree;
use crate::{Access, Cancel, StopReason, harness};

pub(crate) struct Request {
    pub queries: Vec<String>,
    /// A custom agent for the chat.
    pub prompt: Option<PathBuf>,
    pub template: Option<PathBuf>,
    pub attachments: Vec<PathBuf>,
    pub target: Option<String>,
    pub timeout: Duration,
    pub wake_timeout: Duration,
    pub dry_run: bool,
}

pub(crate) struct Dispatched {
    pub slot: String,
    pub responses: Vec<PathBuf>,
    /// `None` in a dry run.
    pub job: Option<ActiveJob>,
}

/// Everything that a dispatch reads, checked before a slot is taken.
struct Inputs<'a> {
    agent: Option<String>,
    template: Option<Template>,
    attachments: Vec<PathBuf>,
    target: Option<(Composition, Resolution<'a>)>,
}

/// The names of one chat's files in `messages/`.
struct Messages {
    stems: Vec<PathBuf>,
    orchestrator: PathBuf,
}

impl Messages {
    fn new(slot: &Slot, job: &str, count: usize) -> Self {
        let dir = slot.dir.join("messages");
        let stems = (0..count)
            .map(|index| {
                dir.join(if count == 1 {
                    job.to_owned()
                } else {
                    format!("{job}_{index}")
                })
            })
            .collect();
        Self {
            stems,
            orchestrator: dir.join(format!("{job}_orchestrator.md")),
        }
    }

    fn files(&self, suffix: &str) -> Vec<PathBuf> {
        self.stems
            .iter()
            .map(|stem| format!("{}_{suffix}", stem.display()).into())
            .collect()
    }
}

impl<'a> Pool<'a> {
    fn inputs(&self, request: &Request) -> Result<Inputs<'a>> {
        let ctx = self.ctx;
        if request.queries.iter().any(|query| query.trim().is_empty()) {
            return Err(Error::unsorted("a query is empty").hint("say what the agent should do"));
        }
        let existing = |kind: &str, path: &Path| {
            Some(ctx.absolute(path))
                .filter(|path| path.exists())
                .ok_or_else(|| {
                    Error::unsorted(format!("the {kind} {} does not exist", path.display()))
                        .hint("check the path")
                })
        };
        let compose = |name: &String| {
            let project = Project::or_defaults(ctx)?;
            let (target, resolution) = (
                project.target(name)?,
                Resolution::as_locked(ctx, &project, std::slice::from_ref(name))?,
            );
            let composition = Composition::new(
                &resolution.spaces(name)?,
                &target,
                harness::editor_workspace::harness(),
            )?;
            composition
                .validate()?
                .iter()
                .for_each(|warning| ctx.warn(warning));
            Ok::<_, Error>((composition, resolution))
        };
        Ok(Inputs {
            agent: request
                .prompt
                .as_deref()
                .map(|file| {
                    files::read_text(&existing("prompt file", file)?, limits::DOCUMENT_BYTES)
                })
                .transpose()?
                .flatten(),
            template: request
                .template
                .as_deref()
                .map(|file| Template::read(&ctx.absolute(file)))
                .transpose()?,
            attachments: request
                .attachments
                .iter()
                .map(|file| existing("attachment", file))
                .collect::<Result<_>>()?,
            target: request.target.as_ref().map(compose).transpose()?,
        })
    }

    pub fn chat(&self, request: &Request, cancel: &Cancel) -> Result<Dispatched> {
        subagent::check_depth(self.ctx)?;
        subagent::check_access(self.ctx, Access::Edit)?;
        let (started, inputs, slots) = (Instant::now(), self.inputs(request)?, self.slots()?);
        if slots.is_empty() {
            return Err(self.empty());
        }
        let editor = (!request.dry_run)
            .then(|| Editor::find(self.ctx, self.edition))
            .transpose()?;
        if editor.is_some() && slots.iter().all(Slot::is_locked) {
            // Reading a job whose worker has died finishes it, which frees its slot.
            crate::delegate::jobs::all(self.ctx)?;
        }
        let mut job = NewJob::new(self.ctx, Kind::Chat)?;
        let id = job.record.id.clone();
        for slot in slots.iter().filter(|slot| !slot.is_locked()) {
            let messages = Messages::new(slot, &id, request.queries.len());
            let dispatched = |job| Dispatched {
                slot: slot.name.clone(),
                responses: messages.files("res.md"),
                job,
            };
            let Some(editor) = &editor else {
                return Ok(dispatched(None));
            };
            let Some(claim) = Claim::take(slot, &id, messages.files("res.md"))? else {
                continue;
            };
            let record = &mut job.record;
            (record.title, record.slot) =
                (one_line(&request.queries.join(" | ")), Some(claim.clone()));
            (
                record.task.prompt,
                record.task.target,
                record.task.budget.timeout,
            ) = (
                request.queries.join("\n\n"),
                request.target.clone(),
                Some(request.timeout),
            );
            let active = job
                .publish()
                .or_else(|error| claim.release(&id).and(Err(error)))?;
            let give_up = || {
                let is_cancelled = cancel.is_cancelled() || active.is_cancelled();
                is_cancelled
                    .then_some(StopReason::Cancelled)
                    .or((started.elapsed() > request.timeout).then_some(StopReason::Timeout))
            };
            let filled = self.fill(slot, inputs, request, &messages);
            return match filled
                .and_then(|chat| self.send(editor, slot, &chat, request.wake_timeout, &give_up))
            {
                Ok(None) => Ok(dispatched(Some(active))),
                Ok(Some(reason)) => {
                    active.finish(self.ctx, Ending::Reached(reason, String::new()))?;
                    let why = if reason == StopReason::Timeout {
                        "its --timeout ran out"
                    } else {
                        "it was cancelled"
                    };
                    Err(Error::unsorted(format!(
                        "the chat was not sent to {}, because {why}",
                        slot.name
                    )))
                }
                Err(error) => active
                    .finish(self.ctx, Ending::Failed(error.clone()))
                    .and(Err(error)),
            };
        }
        Err(
            Error::unsorted(format!("no free subagent: all {} are locked", slots.len()))
                .hint(self.provision_advice()),
        )
    }

    /// Clears what the last chat left, and writes this one's files.
    fn fill(
        &self,
        slot: &Slot,
        mut inputs: Inputs,
        request: &Request,
        messages: &Messages,
    ) -> Result<Chat> {
        self.clear(slot, &inputs.attachments)?;
        slot.furnish(&template::workspace(inputs.template.as_ref(), &slot.dir)?)?;
        let furnishing = inputs.target.map(|(composition, _store)| {
            harness::editor_workspace::files(&composition, &slot.dir, &self.ctx.executable()?)
                .map(|made| (made, _store))
        });
        let furnishing = furnishing.transpose()?;
        let (tree, warnings) = furnishing
            .as_ref()
            .map_or((Tree::default(), Vec::new()), |(made, _)| made.clone());
        warnings.iter().for_each(|warning| self.ctx.warn(warning));
        copy::write(&tree, &slot.dir, Leftovers::Remove)?;

        let mut mode = "agent".to_owned();
        if let Some(text) = inputs.agent {
            mode = digest::random()[..8].to_owned();
            // VS Code would know the agent by a `name` in it rather than by its file.
            let mut document = crate::space::document::Document::parse(&text);
            let text = if document.fields.shift_remove("name").is_some() {
                document.render()
            } else {
                text
            };
            files::replace(&slot.dir.join(format!(".github/agents/{mode}.md")), text)?;
        }
        let (requests, responses) = (messages.files("req.md"), messages.files("res.md"));
        for (((query, file), draft), response) in request
            .queries
            .iter()
            .zip(&requests)
            .zip(messages.files("res.tmp.md"))
            .zip(&responses)
        {
            let steps = format!(
                "1. Write your whole answer to the file `{}`.\n2. When it is complete, rename that file to `{}`.",
                draft.display(),
                response.display()
            );
            files::replace(
                file,
                format!(
                    "This request is for the workspace {}.\n\n# Task\n\n{query}\n\n# When you are done\n\n{steps}\n",
                    slot.name
                ),
            )?;
        }
        let entry = match &requests[..] {
            [only] => only.clone(),
            several => {
                let list: String = several
                    .iter()
                    .zip(&responses)
                    .map(|(file, response)| {
                        format!(
                            "- `{}`, answered in `{}`\n",
                            file.display(),
                            response.display()
                        )
                    })
                    .collect();
                let brief = "Do not read the request files below. Hand each path to a subagent of its own, and tell it to follow that file.";
                files::replace(
                    &messages.orchestrator,
                    format!(
                        "This request is for the workspace {}.\n\n{brief}\n\n{list}\nYou are done when every answer exists.\n",
                        slot.name
                    ),
                )?;
                messages.orchestrator.clone()
            }
        };
        let line = format!("Follow the instructions in {}", entry.display());
        inputs.attachments.push(entry);
        Ok(Chat {
            mode,
            attachments: inputs.attachments,
            line,
        })
    }

    /// An earlier answer may be among the `attachments`.
    fn clear(&self, slot: &Slot, attachments: &[PathBuf]) -> Result<()> {
        let agents = files::children(&slot.dir.join(".github/agents"))?
            .into_iter()
            .map(|entry| entry.path());
        let is_prompt = |file: &PathBuf| {
            file.file_stem()
                .and_then(|stem| stem.to_str())
                .is_some_and(|stem| stem.len() == 8 && stem.bytes().all(|b| b.is_ascii_hexdigit()))
        };
        agents
            .filter(|file| !file.ends_with(WAKEUP) && is_prompt(file))
            .try_for_each(|file| files::remove(&file))?;
        let mut messages = files::children(&slot.dir.join("messages"))?;
        messages.retain(|entry| !attachments.contains(&entry.path()));
        // An agent may have freed the slot itself, before its job took the answer.
        let is_awaited = |name: &str| {
            name.split_once('_').map_or(Ok(false), |(job, _)| {
                crate::delegate::jobs::has_worker(self.ctx, job)
            })
        };
        messages.iter().try_for_each(|entry| {
            if is_awaited(&entry.file_name().to_string_lossy())? {
                Ok(())
            } else {
                files::remove(&entry.path())
            }
        })
    }

    /// Returns why it gave up, if it did.
    fn send(
        &self,
        editor: &Editor,
        slot: &Slot,
        chat: &Chat,
        wake_timeout: Duration,
        give_up: GiveUp,
    ) -> Result<Option<StopReason>> {
        if !editor.has_window(slot) {
            let _activity = self.ctx.reporter.activity(&format!("Waking {}", slot.name));
            match self.focus(give_up)? {
                Ok(_focus) => editor.wake(slot)?,
                Err(reason) => return Ok(Some(reason)),
            }
            editor.await_waking(slot, wake_timeout, give_up)?;
        }
        let _focus = match self.focus(give_up)? {
            Ok(focus) => focus,
            Err(reason) => return Ok(Some(reason)),
        };
        // Also after a wake-up, during which another window may have had the focus.
        editor.open(&slot.workspace())?;
        editor
            .chat(&chat.mode, &chat.attachments, &chat.line)
            .map(|()| None)
    }
}

struct Chat {
    mode: String,
    attachments: Vec<PathBuf>,
    /// Points at the request file. No query is ever on a command line.
    line: String,
}
