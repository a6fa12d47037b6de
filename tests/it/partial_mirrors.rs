//! Taking single things from a large repository fetches little more than those.

use std::path::PathBuf;

use serde_json::json;

use crate::support::git_server::{Protocol, serve};
use crate::support::{World, assert_has, contents, holds, read, skill, text, write};

const PLUGINS: usize = 120;
/// What the other plugins' files take, and git cannot compress.
const BALLAST_BYTES: usize = 1_000_000;

struct Market {
    world: World,
    dir: PathBuf,
    url: String,
}

impl Market {
    fn new(protocol: Protocol, settings: &[&str]) -> Self {
        let mut world = World::new();
        let dir = world.root.join("market");
        let mut entries = Vec::new();
        for number in 0..PLUGINS {
            let (name, folder) = (format!("p{number}"), format!("plugins/p{number}"));
            let manifest = json!({ "name": name }).to_string();
            let plugin = dir.join(&folder);
            write(plugin.join(".claude-plugin/plugin.json"), manifest);
            write(plugin.join("commands/which.md"), &name);
            let own = format!("s{number}");
            write(dir.join(format!("skills/{own}/SKILL.md")), skill(&own, "A"));
            entries.push(json!({ "name": name, "source": format!("./{folder}") }));
        }
        let mut state: u64 = 1;
        let noise = (0..BALLAST_BYTES).map(|_| {
            state = state.wrapping_mul(6_364_136_223_846_793_005) | 1;
            state.to_be_bytes()[0]
        });
        write(dir.join("plugins/p99/data.bin"), Vec::from_iter(noise));
        let linking = skill("s0", "A") + "See [a](../../docs/a.md)";
        let listing = json!({ "name": "market", "plugins": entries }).to_string();
        world.commit(
            &dir,
            &[
                (".claude-plugin/marketplace.json", &listing),
                (".gitattributes", "*.psd filter=lfs"),
                ("skills/s0/SKILL.md", &linking),
                ("docs/a.md", "See [b](b.md)"),
                ("docs/b.md", "The end"),
            ],
        );
        for setting in settings {
            world.git(&dir, &format!("config {setting}"));
        }
        world.git(&dir, "update-server-info");
        world.compose(&[]);
        let trace = world.root.join("trace");
        world.set("GIT_TRACE", text(&trace));
        let url = format!("{}/market/.git", serve(&world, protocol));
        Self { world, dir, url }
    }

    fn with_filters() -> Self {
        Self::new(Protocol::Smart, &["uploadpack.allowFilter true"])
    }

    /// How often git has fetched since this was last asked.
    fn fetches(&self) -> usize {
        let trace = self.world.root.join("trace");
        let count = read(&trace).matches("built-in: git fetch ").count();
        write(trace, "");
        count
    }

    fn add(&self, names: &str) {
        self.world.ok(&format!("add {} {names}", self.url));
    }

    fn teammate(&self) -> World {
        self.world.elsewhere("home/my prøject", Some("second"))
    }
}

fn has_ballast(world: &World) -> bool {
    let files = contents(&world.store.join("mirrors-v1"));
    files.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > BALLAST_BYTES / 2
}

#[test]
fn plugins_come_without_their_neighbours_and_in_few_fetches() {
    let market = Market::with_filters();
    let (world, names) = (&market.world, ["p1", "p2", "p3", "p4", "p5", "p6", "p7"]);
    market.add(&names.join(" "));
    // The folders, the marketplace's file, and the plugins.
    assert_eq!(market.fetches(), 3);
    let teammate = market.teammate();
    assert_eq!(teammate.delivered("dev --frozen"), names);
    assert_eq!(market.fetches(), 2);

    let change = [("plugins/p1/commands/which.md", "newer")];
    world.commit(&market.dir, &change);
    world.ok("upgrade");
    assert_eq!(market.fetches(), 2);
    for line in ["verify", "gc"] {
        world.ok(line);
    }
    assert!(!has_ballast(world) && !has_ballast(&teammate));

    // The mirror alone has all that the lock needs.
    fs_err::rename(world.store.join("snapshots-v1"), world.root.join("gone")).unwrap();
    assert_eq!(world.delivered("dev --offline")[0], "newer");
    assert_eq!(market.fetches(), 0);
    world
        .asp(&format!("add {} p8 --offline", market.url))
        .fails(&["--offline forbids"]);
}

#[test]
fn the_lock_is_that_of_a_whole_fetch_on_every_kind_of_server() {
    let filters = "uploadpack.allowFilter true";
    let mut hashes = Vec::new();
    for (protocol, settings, version, is_whole) in [
        (Protocol::Smart, &[filters][..], 2, false),
        (Protocol::Smart, &[], 2, true),
        (
            Protocol::Smart,
            &[filters, "uploadpackfilter.allow false"],
            2,
            true,
        ),
        // This one takes no request for a single file.
        (Protocol::Smart, &[filters], 0, true),
        (Protocol::Dumb, &[], 2, true),
    ] {
        let market = Market::new(protocol, settings);
        let world = &market.world;
        world.git(
            &world.home,
            &format!("config --global protocol.version {version}"),
        );
        market.add("p1 s0");
        assert_eq!(has_ballast(world), is_whole, "{settings:?} {version}");
        let lock: serde_json::Value = serde_json::from_str(&world.lock_text()).unwrap();
        let spaces = lock["spaces"].as_object().unwrap().values();
        hashes.push(Vec::from_iter(spaces.map(|it| it["integrity"].clone())));
        assert!(holds(&market.teammate().plugins("dev --frozen")[1], "The end").is_some());

        world.commit(&market.dir, &[("plugins/p1/commands/which.md", "newer")]);
        world.git(&market.dir, "update-server-info");
        world.ok("upgrade");
        assert_has(
            &read(world.plugins("dev")[0].join("commands/which.md")),
            &["newer"],
        );
        world.ok("verify");
    }
    assert!(hashes.iter().all(|it| *it == hashes[0]), "{hashes:?}");
}

#[test]
fn many_plugins_without_a_lock_take_a_bounded_number_of_fetches() {
    let market = Market::with_filters();
    let names = Vec::from_iter((0..20).map(|number| format!("space:market/p{number}")));
    market.world.manifest(&format!(
        "[sources.market]\ngit = '{}'\n[targets.dev]\ncompose = {names:?}",
        market.url
    ));
    assert_eq!(market.world.delivered("dev").len(), 20);
    assert!(market.fetches() <= 6);
}

#[test]
fn a_file_that_cannot_be_fetched_is_not_taken_for_unreadable() {
    let market = Market::with_filters();
    market.add("p1");
    for words in ["--list", "s1"] {
        let line = format!("add {} {words} --offline", market.url);
        market.world.asp(&line).fails(&["--offline forbids"]);
    }
}

#[test]
fn a_marketplace_that_was_fetched_whole_is_not_fetched_again() {
    let market = Market::with_filters();
    market.world.ok(&format!("marketplace add {}", market.url));
    market.world.ok("add p1@market --offline");
    market.fetches();
    market.world.ok("add p2@market");
    assert_eq!(market.fetches(), 1);
}
