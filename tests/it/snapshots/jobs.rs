//! `--json` and `--events` of the commands that start and manage jobs.

use serde_json::json;

use super::transcript::Transcript;
use crate::support::agent::answering;
use crate::support::{World, write};

pub(super) fn review_answer() -> String {
    let finding = json!({ "severity": "high", "title": "Lost lines", "body": "Five lines are gone.", "file": "file.txt", "line_start": 1, "line_end": 2, "confidence": 0.5, "recommendation": "Restore them." });
    let review = json!({ "verdict": "needs-attention", "summary": "One fault", "findings": [finding], "next_steps": ["Fix it"] });
    answering(&review.to_string())
}

#[test]
fn delegate() {
    let world = World::with_agent("say thinking; tool 'cargo test'; answer done");
    let mut transcript = Transcript::new(&world);
    transcript.each(&[
        "jobs status --json",
        "delegate dev --json task",
        "jobs status --json",
        "jobs result --json",
        "jobs logs --json",
        "delegate dev --resume --json more",
        "delegate dev --events task",
        "rescue --read-only --model small --effort low --json task",
        "jobs prune --json",
    ]);
    transcript.assert_matches("json/delegate");
}

#[test]
fn unfinished_jobs() {
    let world = World::with_agent("say partial; echo 'no quota' >&2; exit 3");
    let mut transcript = Transcript::new(&world);
    transcript.each(&["delegate dev --json task", "jobs result --json"]);
    // As one process, the agent always dies of the signal, and so has no exit code.
    world.behave("say partial; tool first; exec sleep 600");
    transcript.asp("delegate dev --max-turns 1 --json task");
    transcript.assert_matches("json/unfinished-jobs");
}

#[test]
fn background() {
    // As one process, the agent always dies of the signal, and so has no exit code.
    let world = World::with_agent(r#"echo $$ > "$HOME/pid"; exec sleep 600"#);
    let mut transcript = Transcript::new(&world);
    // How far the worker has come varies, so the snapshot has only the keys of a running job.
    let started = world.ok("delegate dev --background --json task").json();
    let keys: Vec<_> = started.as_object().unwrap().keys().collect();
    transcript.section(
        "keys of delegate --background --json",
        &format!("{keys:#?}\n"),
    );
    world.held();
    transcript.each(&["jobs cancel --json", "jobs result --json"]);
    transcript.assert_matches("json/background");
}

#[test]
fn worktree() {
    let world = World::with_agent("echo seven >> file.txt; answer done");
    let mut transcript = Transcript::new(&world);
    transcript.each(&[
        "delegate dev --worktree --json task",
        "jobs diff --json",
        "jobs prune --json",
        "jobs apply --json",
        "jobs prune --json",
    ]);
    transcript.assert_matches("json/worktree");
}

#[test]
fn fan_out() {
    let world = World::with_agent(r#"[ "$task" = first ] && answer done"#);
    write(world.project.join("tasks.txt"), "first\nsecond\n");
    let mut transcript = Transcript::new(&world);
    transcript.asp("delegate dev --tasks tasks.txt --parallel 1 --json");
    transcript.assert_matches("json/fan-out");
}

#[test]
fn review() {
    let world = World::with_agent(&review_answer());
    let mut transcript = Transcript::new(&world);
    transcript.asp("review --scope working-tree --json");
    write(world.project.join("file.txt"), "changed\n");
    transcript.each(&[
        "review --json",
        "adversarial-review --fail-on high --json locking",
    ]);
    world.behave("answer 'Looks fine'");
    transcript.asp("review --json");
    transcript.assert_matches("json/review");
}

#[test]
fn pool() {
    let world = World::new();
    world.program("code", include_str!("../support/code.sh"));
    let mut transcript = Transcript::new(&world);
    transcript.each(&[
        "code provision --subagents 2 --dry-run --json",
        "code provision --subagents 2 --json",
        "code warmup --json",
        "code list --json",
        "code chat -q hello --dry-run --json",
        "code chat -q hello --wait --json",
        "jobs result --json",
    ]);
    write(world.home.join("editor/forgetful"), "");
    transcript.each(&["code chat -q hello --json", "code list --json"]);
    world.ok("jobs cancel");
    write(
        world
            .home
            .join(".subagent/vscode-agents/subagent-2/subagent.lock"),
        "",
    );
    transcript.asp("code unlock --all --json");
    transcript.assert_matches("json/pool");
}
