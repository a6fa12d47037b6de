//! Every file and folder that some agent reads in a repository, gathered from the agents' and the
//! adapters' tables.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::{FOLDER, agents, bridge};
use crate::base::files;
use crate::harness::HarnessId;
use crate::launch::ambient::keys::Table;
use crate::launch::class::Class;
use crate::model::inherit::AmbientKind as Kind;
use crate::model::options::Scope;

/// What agents also read, though no run and no sync has to know of it.
const MORE: [(&str, Option<Kind>); 11] = [
    (".agents/plugins", None),
    (".codeiumignore", Some(Kind::Permissions)),
    (".cursorignore", Some(Kind::Permissions)),
    (".geminiignore", Some(Kind::Permissions)),
    (".github/chatmodes", Some(Kind::Agents)),
    (".github/copilot", None),
    (".github/workflows/copilot-setup-steps.yml", None),
    (".claude-plugin/marketplace.json", None),
    ("CONTEXT.md", Some(Kind::Instructions)),
    ("tui.json", None),
    ("tui.jsonc", None),
];

struct Place {
    /// In the spelling of [`files::folded`], since many machines ignore case.
    name: PathBuf,
    written: &'static str,
    /// `None` for settings, and for a folder of mixed content.
    kind: Option<Kind>,
    keys: Option<&'static Table>,
}

#[derive(Default)]
pub(crate) struct KnownPlaces {
    places: Vec<Place>,
    /// Every step of their paths. It rules out most of a large repository at once.
    steps: HashSet<OsString>,
}

/// What the tables say of one file.
#[derive(Clone, Default)]
pub(crate) struct Role {
    pub kind: Option<Kind>,
    /// The keys of the harness whose settings it may hold.
    pub keys: Option<&'static Table>,
    /// The folder in which an agent that reads it is started.
    pub start: PathBuf,
}

impl KnownPlaces {
    pub fn gather() -> Self {
        let mut all = Self::default();
        for harness in HarnessId::all() {
            let profile = harness.profile();
            for name in profile.project_files.iter().chain(profile.project_settings) {
                all.add(name, None, Some(harness.adapter().keys()));
            }
            for row in profile.files.iter().filter(|row| row.scope != Scope::User) {
                let kind = match row.class {
                    Class::Capability(kind) => kind,
                    _ => Kind::Permissions,
                };
                all.add_all(kind, row.names.iter().copied());
            }
        }
        for agent in &agents::ALL {
            let rules = agent.path_rules.iter().map(|place| place.0);
            let instructions = agent.instructions.iter().copied();
            all.add_all(Kind::Instructions, instructions.chain(rules));
            all.add_all(Kind::Skills, [agent.skills, agent.more_skills].concat());
            all.add_all(Kind::Commands, agent.commands.iter().map(|place| place.0));
            all.add_all(Kind::Agents, agent.agents.iter().map(|place| place.0));
            all.add_all(Kind::Hooks, agent.hooks.iter().map(|place| place.0));
            all.add_all(Kind::Mcp, agent.servers.iter().map(|place| place.0));
            for marker in agent.markers {
                // Such as `.cursorrules` and `.agents/rules`.
                let kind = marker.ends_with("rules").then_some(Kind::Instructions);
                all.add(marker, kind, None);
            }
        }
        all.add_all(Kind::Hooks, bridge::HOOK_FILES);
        for (name, kind) in MORE {
            all.add(name, kind, None);
        }
        all.add(FOLDER, None, None);
        all
    }

    fn add(&mut self, written: &'static str, kind: Option<Kind>, keys: Option<&'static Table>) {
        let name = files::folded(written);
        self.steps.extend(name.iter().map(OsStr::to_owned));
        self.places.push(Place {
            name,
            written,
            kind,
            keys,
        });
    }

    fn add_all(&mut self, kind: Kind, names: impl IntoIterator<Item = &'static str>) {
        for name in names {
            self.add(name, Some(kind), None);
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &'static Path> {
        self.places.iter().map(|place| Path::new(place.written))
    }

    /// Whether a link at `path` may stand for a folder that holds a place, as `.github` does.
    pub fn may_lead_to_one(&self, path: &Path) -> bool {
        let name = files::folded(path.file_name().unwrap_or_default());
        self.steps.contains(name.as_os_str())
    }

    /// The role of the file at `path`, if an agent reads it in the top folder or in one below.
    pub fn role_of(&self, path: &Path) -> Option<Role> {
        let folded = files::folded(path);
        let (mut rest, mut depth) = (folded.components(), 0);
        while !rest.as_path().as_os_str().is_empty() {
            let inner = rest.as_path();
            let mut places: Vec<&Place> = Vec::new();
            if inner
                .iter()
                .next()
                .is_some_and(|first| self.steps.contains(first))
            {
                places.extend(self.places.iter().filter(|it| inner.starts_with(&it.name)));
            }
            if !places.is_empty() {
                places.sort_by_key(|place| std::cmp::Reverse(place.name.as_os_str().len()));
                return Some(Role {
                    kind: places.iter().find_map(|place| place.kind),
                    keys: self.keys_for(inner),
                    start: path.components().take(depth).collect(),
                });
            }
            rest.next();
            depth += 1;
        }
        None
    }

    /// A harness's local settings lie beside its shared ones, and have the same keys.
    fn keys_for(&self, inner: &Path) -> Option<&'static Table> {
        let shared = PathBuf::from(inner.to_string_lossy().replace(".local.", "."));
        let mut places = self.places.iter().filter(|it| shared.starts_with(&it.name));
        places.find_map(|place| place.keys)
    }
}
