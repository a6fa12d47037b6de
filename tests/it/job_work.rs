//! A job's work outlives kills, saves, moves and `git gc`, and git works in its worktree.

use rustix::process::{Signal, kill_process};

use crate::applying::{repository, script_job, working_files};
use crate::interrupted::run_with_stops;
use crate::support::{World, assert_has, assert_has_none, force_remove, holds, read, write};

const COLLECT: &str = "git reflog expire --expire=now --all && git gc -q --prune=now";

/// Runs a job that must succeed at every line, and returns what it printed.
fn output_of_job(world: &World, script: &str) -> String {
    script_job(world, &format!("set -e; exec > ~/printed\n{script}"));
    read(world.home.join("printed"))
}

#[test]
fn a_save_during_an_apply_is_never_lost() {
    let world = repository();
    script_job(
        &world,
        "sed s/one/job/ file.txt > t; mv t file.txt; echo new > added",
    );
    let git = fs_err::read_link(world.root.join("bin/git")).unwrap();
    force_remove(&world.root.join("bin/git"));
    let file = world.project.join("file.txt");
    let editor = format!("echo $$ >> ~/saves; echo $$ >> '{}'", file.display());
    let script = format!(
        "#!/bin/sh\n[ -e ~/calm ] || {{ {editor}; }}\nexec {} \"$@\"",
        git.display()
    );
    world.program("git", &script);
    world
        .asp("jobs apply")
        .fails(&["nothing was applied", "file.txt changed"]);
    assert!(!world.project.join("added").exists());

    write(world.home.join("calm"), "");
    world.ok("jobs apply");
    let text = read(world.project.join("file.txt"));
    assert!(text.starts_with("job\n") && text.ends_with(&read(world.home.join("saves"))));
}

#[test]
fn an_apply_that_is_killed_at_any_write_finishes_when_repeated() {
    let world = repository();
    let lines: String = (1..40).map(|number| format!("{number}\n")).collect();
    let other = lines.replace('\n', " other\n");
    world.commit(
        &world.project,
        &[("old", &lines), ("flat", &other), ("deep/x", "x")],
    );
    script_job(
        &world,
        "mv old new; mv flat t; mkdir flat; mv t flat/inner; rm -r deep; echo > deep; echo job >> file.txt",
    );
    let start = "git reset -q --hard; git clean -fdq; echo MINE >> old; echo ALSO >> flat; \
                 rm -f \"$ASP_HOME\"/worktrees-v1/*.applied";
    world.sh(start).ok();
    world.ok("jobs apply");
    let expected = working_files(&world);
    assert!(read(world.project.join("new")).ends_with("MINE\n"));

    for stop in 0.. {
        world.sh(start).ok();
        let mut count = 0;
        let ran = run_with_stops(&world, "jobs apply", |_, pid| {
            if count == stop {
                kill_process(pid, Signal::KILL).unwrap();
            }
            count += 1;
        });
        if ran.code.is_some() {
            assert!(ran.code == Some(0) && stop >= 7, "{stop}: {}", ran.stderr);
            break;
        }
        world.ok("jobs apply");
        assert_eq!(working_files(&world), expected, "{stop}");
    }
}

#[test]
fn a_file_that_vanishes_fails_nothing() {
    let world = repository();
    world.commit(&world.project, &[(".gitattributes", "a filter=tidy\n")]);
    let tidy = format!("rm -f '{}/z'; cat", world.project.display());
    world.git(
        &world.project,
        &format!("config filter.tidy.clean \"{tidy}\""),
    );
    world.sh("touch a z .asp-tmp-1").ok();
    let listed = output_of_job(&world, "ls -A; echo job > made");
    assert_has_none(&listed, &["z\n", ".asp-tmp"]);
    world.sh("touch z").ok();
    world.ok("jobs apply");
    assert_eq!(read(world.project.join("made")), "job\n");
}

#[test]
fn work_follows_asp_home() {
    let mut world = repository();
    let id = script_job(&world, "echo first > made");
    let moved = world.root.join("moved");
    fs_err::rename(&world.store, &moved).unwrap();
    world.set("ASP_HOME", moved.to_str().unwrap());
    world
        .asp(&format!("jobs prune {id}"))
        .fails(&["never applied"]);
    let task = "git worktree prune && git log -1 --format=%an HEAD~ >> made";
    world.ok(&format!("delegate --resume={id} -- '{task}'"));
    world.ok("jobs apply");
    assert_eq!(read(world.project.join("made")), "first\nTest\n");
    world.ok("jobs prune");
    assert_eq!(holds(&moved.join("worktrees-v1"), "first"), None);
}

#[test]
fn work_outlives_the_branch_that_it_started_from() {
    let world = repository();
    for branch in ["other", "topic"] {
        world.git(&world.project, &format!("checkout -q -b {branch} main"));
        world.commit(&world.project, &[(branch, branch)]);
    }
    write(world.project.join("loose"), "loose");
    let id = script_job(&world, "echo first > made");
    let delete = "rm loose; git checkout -q main; git branch -qD topic other";
    world.sh(&format!("{delete} && {COLLECT}")).ok();
    world.ok("jobs apply");
    assert_eq!(read(world.project.join("made")), "first\n");
    assert!(!world.project.join("topic").exists());

    // The second apply starts at the first, of which git has no trace by then.
    world.sh(COLLECT).ok();
    let task = "git log --all && git gc -q && echo second > made";
    world.ok(&format!("delegate --resume={id} -- '{task}'"));
    world.ok("jobs apply");
    assert_eq!(read(world.project.join("made")), "second\n");
    world.ok("jobs prune");
    assert_eq!(world.git(&world.project, "for-each-ref refs/asp"), "");
}

#[test]
fn git_works_as_in_the_users_checkout() {
    let world = repository();
    world.commit(
        &world.project,
        &[("in/a", "a"), ("out/b", "b"), ("far/c", "c")],
    );
    write(world.project.join(".husky/_/.gitignore"), "*");
    write(
        world.project.join(".husky/_/pre-commit"),
        "#!/bin/sh\necho hook >> ~/hooked",
    );
    let set_up = "set -e; chmod +x .husky/_/pre-commit; git config core.hooksPath .husky/_
        git clone -q --bare . ../upstream; git remote add origin ../upstream; git fetch -q
        git remote set-head origin main; git notes add -m noted; git config core.abbrev 9
        git sparse-checkout set --no-cone '/*' '!/far'";
    world.sh(set_up).ok();
    let printed = output_of_job(
        &world,
        "git fetch -q; git symbolic-ref refs/remotes/origin/HEAD; git notes show main
         git config core.abbrev 12; git config core.abbrev; git sparse-checkout list
         git sparse-checkout set --no-cone '/*' '!/out'; echo job > far/c; git commit -qam job; echo end",
    );
    assert_has(&printed, &["origin/main\nnoted\n12\n/*\n!/far\nend"]);
    assert_eq!(read(world.home.join("hooked")), "hook\n");
    assert_eq!(
        world.ok("jobs apply --json").json()["files"],
        serde_json::json!(["far/c"])
    );
    assert_eq!(read(world.project.join("out/b")), "b");
}

#[test]
fn a_repository_with_sha_256_and_a_conditional_include_works() {
    let world = repository();
    write(
        world.home.join("work.config"),
        "[user]\nname = Work\nemail = w@example.com\n",
    );
    let set_up = "set -e; rm -rf .git
        GIT_DEFAULT_REF_FORMAT=reftable git init -q -b main --object-format=sha256
        git config --global \"includeIf.gitdir:$PWD/.path\" ~/work.config
        git add -A; git commit -qm first";
    world.sh(set_up).ok();
    let script = "git checkout -qb new; echo job > made; git add made; git commit -qm job";
    script_job(&world, script);
    assert_eq!(world.git(&world.project, "log -1 --format=%an new"), "Work");
    world.ok("jobs apply");
    assert_eq!(read(world.project.join("made")), "job\n");
    world.ok("jobs prune");
    assert_eq!(world.git(&world.project, "for-each-ref refs/asp"), "");
}

#[test]
fn an_answer_that_is_cut_off_is_not_passed_on() {
    let world = repository();
    let id = script_job(&world, "true");
    write(
        world.store.join("jobs-v1").join(&id).join("answer.txt"),
        "do",
    );
    world.asp(&format!("jobs result {id}")).fails(&["cut off"]);
    world.ok("jobs status --json");
    world.ok("jobs prune");
}

#[test]
fn input_without_an_end_is_refused() {
    let world = repository();
    for command in [
        "delegate dev",
        "delegate dev --tasks /dev/zero",
        "delegate dev --prompt-file -",
        "mcp",
    ] {
        let ran = world.sh(&format!("\"$ASP\" {command} < /dev/zero; echo $?"));
        assert_has(&ran.stderr, &["limit of 32 MiB"]);
        assert_eq!(ran.stdout, "1\n");
    }
}

/// As with git-crypt or Git LFS, git stores these files in a form that it cannot merge or show.
#[test]
fn files_that_a_filter_encodes_are_merged_and_shown_as_they_are_checked_out() {
    let world = repository();
    let set_up = r#"set -e; echo '*.secret filter=c diff=c' > .gitattributes
        git config filter.c.clean "printf '\\000'; tr a-z n-za-m"
        git config filter.c.smudge "tr -d '\\000' | tr a-z n-za-m"
        git config diff.c.textconv cat
        printf 'one\ntwo\nthree\nfour\nfive\n' > a.secret; cp a.secret b.secret
        git add -A; git commit -qm secrets"#;
    world.sh(set_up).ok();
    script_job(
        &world,
        "for f in *.secret; do sed s/one/job/ $f > t; mv t $f; done",
    );
    world.ok("jobs diff").says(&["GIT binary patch"]);
    world.on_terminal("jobs diff >&2", "").warns(&["+job"]);

    let [a, b] = ["a.secret", "b.secret"].map(|name| world.project.join(name));
    write(&a, read(&a).replace("five", "mine"));
    write(&b, read(&b).replace("one", "mine"));
    world.asp("jobs apply").fails(&["yours in b.secret"]);
    world
        .asp("jobs apply --conflicts")
        .warns(&["conflicts in b.secret"]);
    assert_eq!(read(a), "job\ntwo\nthree\nfour\nmine\n");
    assert_has(&read(b), &["<<<<<<< yours\nmine\n=======\njob\n"]);
}

#[test]
fn a_file_with_both_kinds_of_line_end_keeps_them() {
    for setting in [
        "echo '* text=auto' > .gitattributes",
        "git config core.autocrlf true",
    ] {
        let world = repository();
        world.sh(setting).ok();
        world.commit(&world.project, &[("mixed", "a\r\nb\nc\r\nd\ne\n")]);
        script_job(&world, "sed -e s/^a/A/ -e /^d/d mixed > t; mv t mixed");
        world.ok("jobs apply");
        assert_eq!(read(world.project.join("mixed")), "A\r\nb\nc\r\ne\n");
    }
}

#[test]
fn work_outlives_damage_to_the_files_beside_its_worktree() {
    let world = repository();
    world.commit(&world.project, &[("built", "tracked, though ignored")]);
    world.commit(&world.project, &[(".gitignore", "built\n")]);
    let id = script_job(&world, "echo precious > made");
    let beside = |extension| world.store.join(format!("worktrees-v1/{id}.{extension}"));
    let right = world.ok("jobs diff").stdout;
    assert_has(&right, &["+precious"]);

    let index = fs_err::read(beside("index")).unwrap();
    for length in [0, index.len() / 2] {
        fs_err::write(beside("index"), &index[..length]).unwrap();
        assert_eq!(world.ok("jobs diff").stdout, right, "{length}");
    }
    force_remove(&beside("index"));
    assert_eq!(world.ok("jobs diff").stdout, right);

    write(beside("json"), "");
    let ran = world.asp("jobs diff").fails(&[".json", "delete"]);
    assert_has_none(&ran.stderr, &["correct the file"]);
    force_remove(&beside("json"));
    assert_eq!(world.ok("jobs diff").stdout, right);
}

#[test]
fn a_terminal_shows_that_a_jobs_changes_are_being_read() {
    let mut world = repository();
    world.set("TERM", "xterm");
    script_job(&world, "echo new > added");
    let ran = world.on_terminal("jobs diff", "").ok();
    assert_has(&ran.stderr, &["Reading the changes"]);
}
