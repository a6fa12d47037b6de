//! The entries of a `marketplace.json`.

use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::discover::{Installable, Location};
use crate::base::error::Result;
use crate::base::invalid::Invalid;
use crate::base::syntax::{self, JsonObject};
use crate::model::id::{Id, InnerPath};
use crate::model::lock::Layout;
use crate::model::url::GitUrl;

/// In order of preference.
pub(super) const FILES: [&str; 5] = [
    ".claude-plugin/marketplace.json",
    ".github/plugin/marketplace.json",
    ".agents/plugins/marketplace.json",
    ".cursor-plugin/marketplace.json",
    "marketplace.json",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Marketplace {
    plugins: Vec<JsonObject>,
    metadata: Metadata,
    renames: JsonObject,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    plugin_root: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pointer {
    source: String,
    url: Option<String>,
    repo: Option<String>,
    path: Option<String>,
    #[serde(rename = "ref")]
    reference: Option<String>,
    sha: Option<String>,
}

pub(super) fn offers(base: &InnerPath, file: &Path, text: &str) -> Result<Vec<Installable>> {
    let market: Marketplace = syntax::json(file, text)?;
    let offer = |mut entry: JsonObject| {
        let name = entry.get("name").or(entry.get("id"))?.as_str()?.to_owned();
        let source = entry.shift_remove("source").unwrap_or(Value::Null);
        let location = locate(base, &market.metadata.plugin_root, source)
            .unwrap_or_else(|why| Location::Refused(crate::Error::from(why).to_string()));
        let former = market
            .renames
            .iter()
            .filter(|(_, new)| new.as_str() == Some(&name));
        Some(Installable {
            name: Id::derive(&name),
            aliases: former.map(|(old, _)| Id::derive(old)).collect(),
            layout: Layout::Plugin,
            description: entry
                .get("description")
                .and_then(Value::as_str)
                .map(str::to_owned),
            location,
            entry: Some(entry),
        })
    };
    Ok(market.plugins.iter().cloned().filter_map(offer).collect())
}

fn locate(base: &InnerPath, plugin_root: &str, source: Value) -> Result<Location, Invalid> {
    let refusal = |why: String| Invalid::new(why, "");
    let here = |path: &str| {
        let root = if path.starts_with('.') {
            ""
        } else {
            plugin_root
        };
        let inner = base.child(Path::new(root).join(path));
        inner
            .map(Location::Here)
            .ok_or_else(|| refusal(format!("its path `{path}` leaves the repository")))
    };
    let pointer: Pointer = match source {
        Value::String(path) => return here(&path),
        other => serde_json::from_value(other)
            .map_err(|_| refusal("it does not say where the plugin is".to_owned()))?,
    };
    let path = pointer.path.as_deref().unwrap_or(".");
    let url: GitUrl = match (pointer.source.as_str(), pointer.url.or(pointer.repo)) {
        ("local", _) => return here(path),
        ("command", _) => {
            return Err(refusal(
                "its source is a command, and asp runs nothing to get content".to_owned(),
            ));
        }
        ("url" | "git-subdir" | "github" | "git", Some(url)) if url.starts_with('.') => {
            return here(&format!("{url}/{path}"));
        }
        ("url" | "git-subdir" | "github" | "git", Some(url)) => {
            super::locator::expand_shorthand(&url).parse()?
        }
        (kind, _) => {
            return Err(refusal(format!(
                "its source is of the kind `{kind}`, and asp reads only git"
            )));
        }
    };
    // `ref` may be a branch that has moved on since the entry was reviewed.
    let reference = pointer
        .sha
        .or(pointer.reference)
        .map(|name| name.parse())
        .transpose()?;
    Ok(Location::Elsewhere {
        url,
        reference,
        path: path.parse()?,
    })
}
