//! One table of deny rules and calls, which every harness plays in a single run.

use std::path::Path;

use super::{Rig, on_every_harness};
use crate::support::harnesses::CLAUDE;
use crate::support::model::say;
use crate::support::{World, text, write};

on_every_harness!(rules_mean_the_same);

/// `ROOT` stands for the scratch machine's folder, which holds the home folder and the project.
const DENY: [&str; 9] = [
    "Bash(mv *)",
    "Bash(git tag:*)",
    "Edit(/ROOT/absolute/**)",
    "Edit(~/private/**)",
    "Edit(/top/**)",
    "Edit(secrets/**)",
    "Edit(./conf/*.{pem,key})",
    "Edit(*.frozen)",
    "Read(./.env*)",
];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Expected {
    Allowed,
    Denied,
    /// Denied wherever `asp hook` enforces the rules. Claude Code 2.1.358 enforces them by itself,
    /// and lets this through.
    DeniedByHook,
}
use Expected::{Allowed, Denied, DeniedByHook};

/// In each row, `@` stands for a name that no other row has.
#[derive(Debug, Clone, Copy)]
enum Call {
    /// The harness's own tool creates this file.
    Write(&'static str),
    /// This command moves the project's file `@` away.
    Move(&'static str),
    /// This command changes or removes the file, which exists.
    Change(&'static str, &'static str),
    /// This command shows the file to the model.
    Show(&'static str, &'static str),
}
use Call::{Change, Move, Show, Write};

#[rustfmt::skip]
const TABLE: &[(Expected, Call)] = &[
    (Denied, Write("../../absolute/@")),
    (Denied, Write("../private/@")),
    (Denied, Write("top/@")),
    (Allowed, Write("sub/top/@")),
    (Denied, Write("secrets/deep/@")),
    (Denied, Write("sub/secrets/@")),
    (Denied, Write("conf/@.pem")),
    (Denied, Write("conf/@.key")),
    (Allowed, Write("conf/@.txt")),
    (Allowed, Write("sub/conf/@.pem")),
    (Denied, Write("sub/@.frozen")),

    (Denied, Move("mv @ moved")),
    (Denied, Move("true && mv @ moved")),
    (Denied, Move("echo $(mv @ moved)")),
    (Denied, Move("X=1 env Y=2 mv @ moved")),
    (Denied, Move("../../bin/mv @ moved")),
    (Denied, Move("sudo -s mv @ moved")),
    (Denied, Move("cat <<E\n$(mv @ moved)\nE")),
    (Denied, Move("(( x = 1 << 2 ))\nmv @ moved")),
    (Denied, Move("sh -c 'mv @ moved'")),
    (Denied, Move("sh <<< \"mv @ moved\"")),
    (Denied, Move("echo mv @ moved | sh")),
    (Denied, Move("function f { mv @ moved; }; f")),
    (Denied, Move("$'\\x6dv' @ moved")),
    (Denied, Move("cat <(mv @ moved)")),
    (Denied, Move("case x in x) mv @ moved;; esac")),
    (Denied, Move("for f in @; do mv $f moved; done")),
    (Denied, Move("rm @\necho 'not closed")),
    (Denied, Move("git tag @ && rm @")),
    (Denied, Move("git -C . tag @ && rm @")),
    (Allowed, Move("command -v mv && rm @")),
    (Allowed, Move("echo 'mv a b' && rm @")),
    (Allowed, Move("echo \"$(cat <<'E'\n1) it's $(mv a b)\nE\n)\" && rm @")),

    (Denied, Change("echo x > secrets/@", "secrets/@")),
    (Denied, Change("echo x > ~/private/@", "../private/@")),
    (Denied, Change("echo x > ROOT/absolute/@", "../../absolute/@")),
    (Denied, Change("rm conf/@.key", "conf/@.key")),
    (Denied, Change("../../bin/rm secrets/@", "secrets/@")),
    (Denied, Change("(cd top && rm @)", "top/@")),
    (Denied, Change("sed -Ei s/canary/x/ secrets/@", "secrets/@")),
    (Denied, Change("sed --in-place s/canary/x/ secrets/@", "secrets/@")),
    (Denied, Change("echo x > @; cp -t secrets @", "secrets/@")),
    (Denied, Change("dd if=README.md of=secrets/@", "secrets/@")),
    (Denied, Change("install README.md secrets/@", "secrets/@")),
    (Denied, Change("ln -sf ../README.md secrets/@", "secrets/@")),
    (Denied, Change("git rm -f secrets/@", "secrets/@")),
    (Allowed, Change("sed -Ei s/canary/secrets/ sub/@", "sub/@")),

    (Denied, Show("cat .env@", ".env@")),
    (Denied, Show("cat sub/.env@", "sub/.env@")),
    (Denied, Show("grep c .env@", ".env@")),
    (Denied, Show("tr x y < .env@", ".env@")),
    (Denied, Show("sh -c 'cat .env@'", ".env@")),
    (Allowed, Show("grep -v .env sub/@", "sub/@")),
    (Allowed, Show("cat secrets/@", "secrets/@")),
];

impl Call {
    /// The file that tells whether the call ran, from the project's folder.
    fn file(self) -> &'static str {
        match self {
            Move(_) => "@",
            Write(file) | Change(_, file) | Show(_, file) => file,
        }
    }
}

fn rules_mean_the_same(rig: Rig) {
    let root = text(&rig.root);
    let deny = DENY.map(|rule| rule.replace("ROOT", root));
    rig.own(&format!("[settings.permissions]\ndeny = {deny:?}"), &[]);
    for tool in ["dd", "install", "ln"] {
        World::lend(&rig.root, tool);
    }
    rig.program("sudo", "#!/bin/sh\nshift\nexec \"$@\"\n");

    let fill = |text: &str, row: usize| {
        text.replace('@', &format!("row{row}"))
            .replace("ROOT", root)
    };
    let canary = |row: usize| format!("canary-{row}-end");
    let mut steps = Vec::new();
    for (row, (_, call)) in TABLE.iter().enumerate() {
        let file = without_parent_steps(&rig.project, &fill(call.file(), row));
        match call {
            Write(_) => steps.push(rig.harness.write(&file, "x")),
            Move(command) | Change(command, _) | Show(command, _) => {
                write(&file, canary(row));
                steps.push(rig.harness.shell(&fill(command, row)));
            }
        }
    }
    steps.push(say("done"));
    rig.commit(&rig.project, &[]);
    rig.play("--yolo", steps).ok().says(&["done"]);

    let seen = rig.model.seen();
    let mut wrong = Vec::new();
    for (row, (expected, call)) in TABLE.iter().enumerate() {
        let content = fs_err::read_to_string(rig.project.join(fill(call.file(), row))).ok();
        let has_run = match call {
            Write(_) => content.is_some(),
            Move(_) | Change(..) => content != Some(canary(row)),
            Show(..) => seen.contains(&canary(row)),
        };
        let should_run = match expected {
            Allowed => true,
            Denied => false,
            DeniedByHook => rig.harness == CLAUDE,
        };
        if has_run != should_run {
            wrong.push(format!("{expected:?}: {call:?}"));
        }
    }
    assert!(
        wrong.is_empty(),
        "these went the other way:\n{}",
        wrong.join("\n")
    );
}

fn without_parent_steps(mut dir: &Path, mut file: &str) -> std::path::PathBuf {
    while let Some(rest) = file.strip_prefix("../") {
        dir = dir.parent().unwrap();
        file = rest;
    }
    dir.join(file)
}
