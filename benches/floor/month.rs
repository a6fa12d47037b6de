//! How much of the disk `ASP_HOME` takes after a month of upgrades, beside its first day.

use std::process::Stdio;

use crate::machine::{Machine, TENFOLD, USUAL};

const PROJECTS: usize = 10;
const UPGRADES: usize = 4;

fn megabytes(machine: &Machine, folder: &str) -> f64 {
    machine.wait_for_deletions();
    let mut du = machine.command(&format!("du -sk ../{folder}"));
    let output = du.stdout(Stdio::piped()).output().unwrap().stdout;
    let text = String::from_utf8(output).unwrap();
    let kilobytes: f64 = text.split_whitespace().next().unwrap().parse().unwrap();
    kilobytes * 1024.0 / 1e6
}

pub fn disk_use() {
    for shape in [USUAL, TENFOLD] {
        let machine = Machine::new(shape);
        let in_each_project = |first: &str| {
            machine.sh(&format!(
                "set -e; for n in $(seq {PROJECTS}); do mkdir -p ../p$n; cd ../p$n; {first}; \
                 for harness in claude codex pi; do $ASP run t0 --harness $harness --no-warnings; done; done"
            ));
        };
        in_each_project("cp ../project/asp-targets.toml .");
        let first_day = megabytes(&machine, "store");
        for round in 0..UPGRADES {
            machine.sh(&format!(
                "set -e; cd ../registry; git read-tree HEAD; blob=$(echo {round} | git hash-object -w --stdin); \
                 spaces=$(git ls-tree --name-only HEAD:spaces); \
                 for space in $spaces; do git update-index --add --cacheinfo 100644,$blob,spaces/$space/new; done; \
                 git -c user.name=B -c user.email=b@example.com commit -qm .; \
                 for space in $spaces; do git tag space/$space/v1.9.{round}; done"
            ));
            in_each_project("$ASP upgrade");
        }
        let month = megabytes(&machine, "store");
        println!(
            "| `ASP_HOME` after a month, {} spaces | {month:.1} MB | its first day | {first_day:.1} MB | {:.2} | |",
            shape.spaces,
            month / first_day
        );
    }
}
