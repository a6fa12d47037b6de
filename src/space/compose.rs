//! The spaces of a target, merged for one harness in terms that no harness owns.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use crate::base::error::{Error, Result};
use crate::base::parallel;
use crate::base::wording::choices;
use crate::model::filter::{Kind, Pattern};
use crate::model::id::Id;
use crate::model::options::HarnessId;
use crate::model::space_manifest::Permissions;
use crate::model::targets::Target;
use crate::space::servers::NamedServer;
use crate::space::{Contents, Space};

pub(crate) struct Composition {
    pub harness: HarnessId,
    /// In load order. Where two disagree, the later wins.
    pub members: Vec<Member>,
    /// What is not delivered as it was asked for.
    pub warnings: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub space: Space,
    /// Its plugin name, unless a later space has that.
    pub name: Id,
    /// What the target keeps of it.
    pub contents: Contents,
    /// Whether `only` or `except` took anything away.
    pub is_trimmed: bool,
}

impl Member {
    pub fn read(space: &Space) -> Result<Self> {
        Ok(Self {
            name: space.manifest().plugin_name().clone(),
            contents: space.contents()?,
            space: space.clone(),
            is_trimmed: false,
        })
    }

    pub fn id(&self) -> &str {
        self.space.key.name().rsplit('/').next().unwrap_or_default()
    }

    /// The kind and name of everything that `only` and `except` can pick.
    pub fn components(&self) -> Vec<(Kind, String)> {
        let contents = &self.contents;
        let lists = [
            (Kind::Skill, &contents.skills),
            (Kind::Command, &contents.commands),
            (Kind::Agent, &contents.agents),
            (Kind::Extension, &contents.extensions),
        ];
        let mut all: Vec<_> = lists
            .into_iter()
            .flat_map(|(kind, list)| list.iter().map(move |item| (kind, item.name.clone())))
            .collect();
        all.extend(
            contents
                .hooks
                .iter()
                .map(|hook| (Kind::Hook, hook.event.to_string())),
        );
        all.extend(
            contents
                .servers
                .iter()
                .map(|server| (Kind::Mcp, server.name.clone())),
        );
        all.extend(
            contents
                .instructions
                .first()
                .map(|_| (Kind::Instructions, self.id().to_owned())),
        );
        all
    }

    /// The skills without a name or description, each with its error.
    pub fn unusable_skills(&self) -> Vec<(&std::path::Path, Error)> {
        let check = |file: &std::path::Path| {
            let document = crate::space::document::Document::parse(&self.space.text(file)?);
            match ["name", "description"]
                .into_iter()
                .find(|key| document.text(key).is_none())
            {
                None => Ok(()),
                Some(key) => Err(Error::unsorted(format!(
                    "E208: {} has no `{key}` in its frontmatter",
                    self.space.origin.join(file).display()
                ))
                .hint("start the file with a `---` block that gives `name:` and `description:`")),
            }
        };
        let doubtful = self
            .contents
            .skills
            .iter()
            .filter(|skill| !skill.is_portable);
        doubtful
            .filter_map(|skill| Some((&*skill.file, check(&skill.file).err()?)))
            .collect()
    }

    fn retain(&mut self, keep: impl Fn(Kind, &str) -> bool) {
        self.is_trimmed = self
            .components()
            .iter()
            .any(|(kind, name)| !keep(*kind, name));
        let keeps_instructions = keep(Kind::Instructions, self.id());
        let contents = &mut self.contents;
        contents
            .skills
            .retain(|skill| keep(Kind::Skill, &skill.name));
        contents
            .commands
            .retain(|command| keep(Kind::Command, &command.name));
        contents
            .agents
            .retain(|agent| keep(Kind::Agent, &agent.name));
        contents
            .extensions
            .retain(|extension| keep(Kind::Extension, &extension.name));
        contents
            .hooks
            .retain(|hook| keep(Kind::Hook, &hook.event.to_string()));
        contents
            .servers
            .retain(|server| keep(Kind::Mcp, &server.name));
        contents.instructions.retain(|_| keeps_instructions);
    }
}

impl Composition {
    pub fn new(spaces: &[Space], target: &Target, harness: HarnessId) -> Result<Self> {
        Self::of(parallel::map(spaces, Member::read)?, target, harness)
    }

    pub fn of(members: Vec<Member>, target: &Target, harness: HarnessId) -> Result<Self> {
        let mut composition = Self {
            harness,
            members,
            warnings: Vec::new(),
        };
        composition.filter(target)?;
        composition.drop_undeliverable();
        composition.make_names_distinct();
        for member in &mut composition.members {
            member.contents.hooks.retain(|hook| hook.runs_on(harness));
        }
        Ok(composition)
    }

    fn filter(&mut self, target: &Target) -> Result<()> {
        let matches = |pattern: &Pattern, spaces: &[String; 2], kind, name: &str| {
            spaces
                .iter()
                .any(|space| pattern.matches(kind, space, name))
        };
        let names = |member: &Member| [member.id().to_owned(), member.name.to_string()];
        for pattern in target.only.iter().chain(&target.except) {
            let components = || {
                self.members.iter().flat_map(|member| {
                    member
                        .components()
                        .into_iter()
                        .map(move |component| (member, component))
                })
            };
            if !components()
                .any(|(member, (kind, name))| matches(pattern, &names(member), kind, &name))
            {
                let known: indexmap::IndexSet<String> = components()
                    .map(|(_, (kind, name))| format!("{}:{name}", kind.as_str()))
                    .collect();
                return Err(Error::unsorted(format!(
                    "the pattern `{pattern}` matches nothing in this target"
                ))
                .hint(choices(&pattern.to_string(), known)));
            }
        }
        for member in &mut self.members {
            let spaces = names(member);
            member.retain(|kind, name| {
                let any = |patterns: &[Pattern]| {
                    patterns
                        .iter()
                        .any(|pattern| matches(pattern, &spaces, kind, name))
                };
                let is_limited = target.only.iter().any(|pattern| pattern.kind == kind);
                (!is_limited || any(&target.only)) && !any(&target.except)
            });
        }
        Ok(())
    }

    fn drop_undeliverable(&mut self) {
        let last: HashMap<String, _> = self
            .members
            .iter()
            .map(|m| (m.space.key.name().to_owned(), m.space.key.clone()))
            .collect();
        self.members.retain(|Member { space, .. }| {
            let (key, winner) = (&space.key, &last[space.key.name()]);
            let warning = if key != winner {
                format!("W205: {key} and {winner} are two versions of one space; only the later is delivered")
            } else if !space.manifest().supports(self.harness) {
                format!("{} does not list {} in `harness.supports`, and is left out", key.name(), self.harness)
            } else {
                return true;
            };
            self.warnings.push(warning);
            false
        });
    }

    /// Claude Code would silently mix two plugins of one name.
    fn make_names_distinct(&mut self) {
        let mut taken: HashSet<Id> = self
            .members
            .iter()
            .map(|member| member.name.clone())
            .collect();
        let mut claimed = HashSet::new();
        for member in self
            .members
            .iter_mut()
            .rev()
            .filter(|member| !claimed.insert(member.name.clone()))
        {
            let distinct =
                Id::derive(member.space.key.name()).distinct(|name| taken.contains(name));
            self.warnings.push(format!(
                "W205: several spaces have the plugin name `{}`; {} is delivered as `{distinct}`",
                member.name, member.space.key
            ));
            taken.insert(distinct.clone());
            member.name = distinct;
        }
    }

    /// Refuses what its user can correct and must not run without. Returns what is only worth a warning.
    pub fn admit(&self) -> Result<Vec<String>> {
        let remarks: Vec<Vec<String>> = parallel::map(&self.members, |member| {
            let Member {
                space, contents, ..
            } = member;
            if let Some(name) = space
                .manifest()
                .settings
                .env
                .keys()
                .find(|name| !crate::base::shell::is_name(name))
            {
                return Err(Error::unsorted(format!(
                    "{}: `{name}` in `settings.env` is not a variable's name",
                    space.key
                ))
                .hint("use letters, digits and `_`"));
            }
            let mut remarks = [space.left_out.clone(), contents.remarks.clone()].concat();
            for error in contents
                .faults
                .iter()
                .map(|fault| fault.error.clone())
                .chain(member.unusable_skills().into_iter().map(|(_, error)| error))
            {
                if !space.identity.is_foreign {
                    return Err(error);
                }
                remarks.push(error.to_string());
            }
            Ok(remarks
                .into_iter()
                .map(|remark| format!("{}: {remark}", space.key.name()))
                .collect())
        })?;
        Ok([self.warnings.clone(), remarks.concat()].concat())
    }

    pub fn permissions(&self) -> Permissions {
        let mut all = Permissions::default();
        for member in &self.members {
            all.extend(&member.contents.permissions);
        }
        all
    }

    /// Each variable with its value and the space that sets it last.
    pub fn env(&self) -> IndexMap<&String, (&Member, &String)> {
        let sets = self.members.iter().flat_map(|member| {
            member
                .space
                .manifest()
                .settings
                .env
                .iter()
                .map(move |(name, value)| (name, (member, value)))
        });
        sets.collect()
    }

    pub fn model(&self) -> Option<(&Member, &String)> {
        self.members
            .iter()
            .rev()
            .find_map(|member| Some((member, member.space.manifest().settings.model.as_ref()?)))
    }

    /// Each server with the position of its space. A later server replaces one of its name whole.
    pub fn servers(
        &self,
        wanted: impl Fn(&NamedServer) -> bool,
    ) -> IndexMap<&String, (usize, &NamedServer)> {
        let all = self.members.iter().enumerate().flat_map(|(index, member)| {
            member
                .contents
                .servers
                .iter()
                .map(move |server| (index, server))
        });
        all.filter(|(_, server)| wanted(server))
            .map(|(index, server)| (&server.name, (index, server)))
            .collect()
    }
}
