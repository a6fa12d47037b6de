//! The team's spaces and their servers' packages as a CycloneDX 1.6 bill of materials.
//!
//! It has no date, and its serial number is a hash of the rest, so the same lock always gives the same file.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use crate::base::digest;
use crate::base::sarif::path_as_uri;
use crate::model::lock::Layout;
use crate::model::package::{Ecosystem, Requirement, pypi_name};
use crate::model::project::Project;
use crate::ops::pipeline::team::{TeamSpace, TeamTarget};
use crate::space::document::Document;
use crate::space::grants::Grant;
use crate::space::launchers;

/// No key of a space and no package's address has this form.
const PROJECT_REF: &str = "project";

/// CycloneDX refuses an `id` that is not on the SPDX list, so any other licence is given by name.
const COMMON_LICENCES: [&str; 12] = [
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "CC-BY-4.0",
    "CC0-1.0",
    "GPL-3.0-only",
    "GPL-3.0-or-later",
    "ISC",
    "MIT",
    "MPL-2.0",
    "Unlicense",
];

/// `is_complete` says whether `targets` are all of the project's.
pub(super) fn document(
    project: &Project,
    targets: &IndexMap<String, TeamTarget>,
    is_complete: bool,
) -> Value {
    let mut components: IndexMap<String, Value> = IndexMap::new();
    let mut needs: IndexMap<String, IndexSet<String>> = IndexMap::new();
    let spaces = || targets.values().flat_map(|target| &target.spaces);
    let keys: IndexSet<_> = spaces().map(|space| &space.member.space.key).collect();
    needs.insert(
        PROJECT_REF.to_owned(),
        keys.iter().map(ToString::to_string).collect(),
    );
    for space in spaces() {
        let key = space.member.space.key.to_string();
        components.insert(key.clone(), space_component(space));
        let needed = needs.entry(key).or_default();
        let deps = space.locked.deps.spaces.iter();
        needed.extend(
            deps.filter(|dep| keys.contains(dep))
                .map(ToString::to_string),
        );
        for package in space.grants.iter().flat_map(packages) {
            needed.insert(purl(&package));
            components
                .entry(purl(&package))
                .or_insert(package_component(&package));
        }
        let installed = space.server_packages().into_iter().flat_map(|locked| {
            let all = locked.dependencies.hashes.iter();
            all.map(|(dependency, hashes)| (dependency.package(locked.set.ecosystem), hashes))
        });
        for (package, hashes) in installed {
            needed.insert(purl(&package));
            let component = components.entry(purl(&package)).or_insert_with(|| {
                let mut component = package_component(&package);
                component["type"] = "library".into();
                component
            });
            component["hashes"] = hashes.each().filter_map(hash_entry).collect();
        }
    }
    let dependencies: Vec<Value> = needs
        .iter()
        .map(|(name, needed)| json!({ "ref": name, "dependsOn": needed }))
        .collect();
    let name = project.root.file_name().unwrap_or_default();
    let tool =
        json!({ "type": "application", "name": "asp", "version": env!("CARGO_PKG_VERSION") });
    let mut bill = json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": { "components": [tool] },
            "component": {
                "type": "application",
                "bom-ref": PROJECT_REF,
                "name": name.to_string_lossy(),
            },
        },
        "components": components.into_values().collect::<Vec<_>>(),
        "dependencies": dependencies,
    });
    if !is_complete {
        bill["compositions"] = json!([{ "aggregate": "incomplete", "assemblies": [PROJECT_REF] }]);
    }
    bill["serialNumber"] = serial_number(&bill).into();
    bill
}

/// A UUID of version 8, which is the one for a hash of one's own choice.
fn serial_number(bill: &Value) -> String {
    let hash = digest::sha256(bill.to_string());
    let [a, b, c, d, e] = [0..8, 8..12, 12..15, 15..18, 18..30].map(|range| &hash[range]);
    format!("urn:uuid:{a}-{b}-8{c}-8{d}-{e}")
}

fn space_component(space: &TeamSpace) -> Value {
    let (locked, key) = (&space.locked, &space.member.space.key);
    let mut properties = vec![
        json!({ "name": "asp:commit", "value": locked.commit }),
        json!({ "name": "asp:path", "value": locked.path }),
    ];
    let mut component = json!({
        "type": "library",
        "bom-ref": key,
        "name": key.name(),
        "version": locked.label(),
    });
    // Content that is not pinned has a word in place of its hash.
    if let Some(hash) = locked.integrity.as_str().strip_prefix("sha256:")
        && hash.len() == 64
    {
        component["hashes"] = json!([{ "alg": "SHA-256", "content": hash }]);
    }
    if let Some(licence) = licence(space) {
        component["licenses"] = json!([licence_choice(&licence)]);
    }
    if let Some(address) = &space.address {
        properties.push(json!({ "name": "asp:address", "value": address }));
        component["externalReferences"] = json!([{ "type": "vcs", "url": as_uri(address) }]);
    }
    component["properties"] = properties.into();
    component
}

/// The licence that a space declares, in its manifest or, if it is one skill, in the frontmatter.
fn licence(space: &TeamSpace) -> Option<String> {
    let member = &space.member;
    let in_manifest = member.space.manifest().plugin.license.as_ref();
    let declared = in_manifest.map(|text| text.as_str());
    if let Some(text) = declared.or(member.contents.plugin.text("license")) {
        return Some(text.to_owned());
    }
    if space.locked.source.as_ref()?.layout != Layout::Skill {
        return None;
    }
    // Lint reports a skill that cannot be read.
    let text = member.space.text_of(member.contents.skills.first()?).ok()?;
    Document::parse(&text).text("license")
}

fn licence_choice(text: &str) -> Value {
    let is_common = |word: &str| COMMON_LICENCES.contains(&word);
    let mut operands = text.split(" OR ").flat_map(|part| part.split(" AND "));
    if is_common(text) {
        json!({ "license": { "id": text } })
    } else if operands.all(is_common) {
        json!({ "expression": text })
    } else {
        json!({ "license": { "name": text } })
    }
}

/// git also takes `user@host:path` and plain paths, which are no URIs.
fn as_uri(address: &str) -> String {
    let with_scheme = match address.split_once(':') {
        Some((host, path)) if !address.contains("://") && !host.contains('/') => {
            format!("ssh://{host}/{}", path.trim_start_matches('/'))
        }
        _ => address.to_owned(),
    };
    url::Url::parse(&with_scheme).map_or_else(|_| path_as_uri(Path::new(address)), String::from)
}

/// The packages that a server starts. The lock's pins are in its command line already.
fn packages(grant: &Grant) -> Vec<Requirement> {
    match grant {
        Grant::InVariant(_, grant) => packages(grant),
        Grant::Server { server, .. } => launchers::mentions(server)
            .into_iter()
            .map(|mention| mention.requirement)
            .collect(),
        _ => Vec::new(),
    }
}

fn package_component(package: &Requirement) -> Value {
    let mut component = json!({
        "type": "application",
        "bom-ref": purl(package),
        "name": package.name,
        "purl": purl(package),
    });
    if let Some(version) = package.exact_version() {
        component["version"] = json!(version);
    }
    component
}

/// npm writes a hash in base 64, and CycloneDX takes hex digits only.
fn hash_entry(hash: &str) -> Option<Value> {
    let (kind, content) = match hash.split_once(':') {
        Some((kind, digits)) => (kind, digits.to_owned()),
        None => {
            let (kind, text) = hash.split_once('-')?;
            (kind, hex::encode(BASE64_STANDARD.decode(text).ok()?))
        }
    };
    Some(json!({ "alg": kind.replace("sha", "SHA-"), "content": content }))
}

/// A package's URL. One that is not pinned has no version in it.
fn purl(package: &Requirement) -> String {
    let name = match package.ecosystem {
        Ecosystem::Npm => package.name.replace('@', "%40"),
        Ecosystem::Pypi => pypi_name(&package.name),
    };
    let mut purl = format!("pkg:{}/{name}", package.ecosystem.as_str());
    if let Some(version) = package.exact_version() {
        purl += &format!("@{}", path_as_uri(version.to_string().as_ref()));
    }
    purl
}
