//! The resolver's laws, over random registries.

use std::collections::HashMap;
use std::rc::Rc;

use proptest::prelude::*;
use semver::Version;

use super::*;
use crate::base::error::Error;
use crate::model::reference::Selector;
use crate::model::targets::Target;

const VERSIONS: [&str; 5] = ["2.1.0", "2.0.0", "1.2.0", "1.1.0", "1.0.0"];
const SELECTORS: [&str; 7] = ["^1", "^2", "~1.1", "1.0.0", "*", "<=2.0.0", "stable"];
const SPACES: usize = 5;

/// Spaces `s0`..`s4`. Each depends only on later ones, so there are no cycles.
#[derive(Debug, Clone)]
struct World {
    deps: Vec<Vec<Vec<(usize, usize)>>>,
    /// Whether `1.9.0` and `2.9.0` were released too, and `stable` moved.
    has_moved_on: bool,
}

fn reference((space, selector): (usize, usize)) -> SpaceRef {
    format!("space:s{space}@{}", SELECTORS[selector])
        .parse()
        .unwrap()
}

impl Catalog for World {
    fn pick(&self, reference: &SpaceRef) -> Result<Pin> {
        let stable = if self.has_moved_on { "1.9.0" } else { "1.1.0" };
        let suits = |release: &Release| match &reference.selector {
            Selector::Range(range) => range.matches(&release.version),
            _ => release.version.to_string() == stable,
        };
        self.pin_release(
            reference,
            &self
                .releases(reference)?
                .into_iter()
                .find(suits)
                .ok_or_else(|| Error::unsorted("no match"))?,
        )
    }

    fn releases(&self, _: &SpaceRef) -> Result<Vec<Release>> {
        let later = ["2.9.0", "1.9.0"].into_iter().filter(|_| self.has_moved_on);
        let mut all: Vec<Version> = VERSIONS
            .into_iter()
            .chain(later)
            .map(|v| v.parse().unwrap())
            .collect();
        all.sort_by(|a, b| b.cmp(a));
        Ok(all
            .into_iter()
            .map(|version| Release {
                tag: format!("v{version}"),
                version,
            })
            .collect())
    }

    fn pin_release(&self, reference: &SpaceRef, release: &Release) -> Result<Pin> {
        let revision = format!(
            "{}{}{}",
            release.version.major,
            release.version.minor,
            "0".repeat(38)
        )
        .parse()
        .unwrap();
        Ok(Pin {
            id: reference.id.clone(),
            revision,
            path: String::new(),
            source: None,
            release: Some(release.clone()),
            expected: None,
        })
    }

    fn describe(&self, pin: &Pin) -> Result<Rc<Description>> {
        let space: usize = pin.id.as_str()[1..].parse().unwrap();
        let version = VERSIONS
            .iter()
            .position(|v| v.replace('.', "")[..2] == pin.revision.short()[..2])
            .unwrap_or(0);
        let deps = self.deps[space][version]
            .iter()
            .filter(|(dep, _)| *dep > space)
            .copied()
            .map(reference)
            .collect();
        let plugin = LockedPlugin {
            name: pin.id.clone(),
            version: None,
        };
        Ok(Rc::new(Description {
            integrity: Integrity::of(pin.key().as_str()),
            plugin,
            deps,
            committed: None,
        }))
    }

    fn former_deps(&self, _: &LockedSpace) -> Result<Option<Vec<SpaceRef>>> {
        Ok(None)
    }
}

fn scenario() -> impl Strategy<Value = (World, Manifest)> {
    let edges = |count| prop::collection::vec((0..SPACES, 0..SELECTORS.len()), count);
    let deps = prop::collection::vec(prop::collection::vec(edges(0..3), VERSIONS.len()), SPACES);
    (deps, prop::collection::vec(edges(1..4), 1..4)).prop_map(|(deps, targets)| {
        let mut manifest = Manifest::default();
        for (index, roots) in targets.into_iter().enumerate() {
            manifest.targets.insert(
                format!("t{index}"),
                Target::composing(roots.into_iter().map(reference).collect()),
            );
        }
        (
            World {
                deps,
                has_moved_on: false,
            },
            manifest,
        )
    })
}

fn run(
    world: &World,
    manifest: &Manifest,
    targets: &[String],
    previous: Option<&Lock>,
    unpin: &Unpin,
) -> Lock {
    resolve(
        world,
        &Request {
            manifest,
            targets,
            previous,
            unpin,
            registry: String::new(),
        },
    )
    .unwrap()
}

fn all(manifest: &Manifest) -> Vec<String> {
    manifest.targets.keys().cloned().collect()
}

proptest! {
    #![proptest_config(crate::base::properties::seeded())]

    #[test]
    fn every_selector_is_satisfied_by_a_space_that_loads_earlier((world, manifest) in scenario()) {
        let lock = run(&world, &manifest, &all(&manifest), None, &Unpin::Nothing);
        for (name, target) in &lock.targets {
            let mut loaded: Vec<&LockedSpace> = Vec::new();
            let is_met = |wanted: &SpaceRef, loaded: &[&LockedSpace]| loaded.iter().any(|space| {
                let version = space.released_version().unwrap();
                space.id == wanted.id && match &wanted.selector {
                    Selector::Range(range) => range.matches(version),
                    _ => version.to_string() == "1.1.0",
                }
            });
            for (_, space) in lock.load_order(target) {
                prop_assert!(world.describe(&space.into()).unwrap().deps.iter().all(|dep| is_met(dep, &loaded)));
                loaded.push(space);
            }
            prop_assert!(manifest.targets[name].compose.iter().all(|root| is_met(root, &loaded)));
        }
    }

    #[test]
    fn new_releases_change_no_lock((mut world, manifest) in scenario()) {
        let lock = run(&world, &manifest, &all(&manifest), None, &Unpin::Nothing);
        world.has_moved_on = true;
        prop_assert_eq!(&run(&world, &manifest, &all(&manifest), Some(&lock), &Unpin::Nothing), &lock);
        for name in all(&manifest) {
            prop_assert_eq!(&run(&world, &manifest, &[name], Some(&lock), &Unpin::Nothing), &lock);
        }
    }

    #[test]
    fn upgrading_everything_is_resolving_afresh((mut world, manifest) in scenario()) {
        let lock = run(&world, &manifest, &all(&manifest), None, &Unpin::Nothing);
        world.has_moved_on = true;
        let upgraded = run(&world, &manifest, &all(&manifest), Some(&lock), &Unpin::Everything);
        prop_assert_eq!(upgraded.targets, run(&world, &manifest, &all(&manifest), None, &Unpin::Nothing).targets);
    }

    #[test]
    fn upgrading_a_leaf_moves_nothing_else((mut world, manifest) in scenario()) {
        let lock = run(&world, &manifest, &all(&manifest), None, &Unpin::Nothing);
        world.has_moved_on = true;
        let upgraded = run(&world, &manifest, &all(&manifest), Some(&lock), &Unpin::Named(vec!["s4".into()]));
        let others = |lock: &Lock| -> HashMap<String, Vec<SpaceKey>> {
            let rest = |target: &crate::model::lock::LockedTarget| target.load_order.iter().filter(|key| key.name() != "s4").cloned().collect();
            lock.targets.iter().map(|(name, target)| (name.clone(), rest(target))).collect()
        };
        prop_assert_eq!(others(&upgraded), others(&lock));
    }

    #[test]
    fn a_lock_survives_being_written_and_read((world, manifest) in scenario()) {
        let lock = run(&world, &manifest, &all(&manifest), None, &Unpin::Nothing);
        let text = crate::base::syntax::pretty(&lock).unwrap();
        prop_assert_eq!(serde_json::from_str::<Lock>(&text).unwrap(), lock);
    }
}

#[test]
fn overlapping_ranges_share_the_highest_version_that_suits_both() {
    let world = World {
        deps: vec![vec![Vec::new(); VERSIONS.len()]; SPACES],
        has_moved_on: false,
    };
    for (selectors, expected) in [
        ([0, 2], vec!["1.1.0"]),
        ([4, 6], vec!["1.1.0"]),
        ([1, 5], vec!["2.0.0"]),
        ([0, 1], vec!["1.2.0", "2.1.0"]),
    ] {
        let mut manifest = Manifest::default();
        manifest.targets.insert(
            "t".into(),
            Target::composing(selectors.map(|selector| reference((0, selector))).to_vec()),
        );
        let lock = run(&world, &manifest, &all(&manifest), None, &Unpin::Nothing);
        assert_eq!(
            lock.spaces
                .values()
                .map(LockedSpace::label)
                .collect::<Vec<_>>(),
            expected
        );
    }
}
