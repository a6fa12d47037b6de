use serde_json::json;

use super::*;
use crate::base::os;

/// A home folder with the project `p`, whose calls come from `cwd`.
struct Project {
    home: tempfile::TempDir,
    cwd: PathBuf,
}

impl Project {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let root = home.path().join("p");
        for file in [".env", "secrets/a", "conf/keys/a.pem", "web/a", "other/a"] {
            let file = root.join(file);
            fs_err::create_dir_all(file.parent().unwrap()).unwrap();
            fs_err::write(file, "").unwrap();
        }
        os::fs::symlink("secrets", root.join("link")).unwrap();
        Self { home, cwd: root }
    }

    fn check(&self, rule: &str, tool: &str, input: Value) -> Result<bool> {
        let home = self.home.path().to_str().unwrap();
        let ctx = Context::from_env().unwrap().with_var("HOME", home);
        let call = Payload {
            cwd: self.cwd.clone(),
            tool_name: Some(tool.to_owned()),
            tool_input: Some(input),
            ..Payload::default()
        };
        let rule = GuardRule::new(rule.replace("HOME", home).into());
        rule.at(&self.home.path().join("p")).covers(&ctx, &call)
    }

    /// Calls `tool` with each text as its argument `key`.
    #[track_caller]
    fn assert_sorts(
        &self,
        rule: &str,
        (tool, key): (&str, &str),
        covered: &[&str],
        others: &[&str],
    ) {
        let is_covered = |text: &&str| self.check(rule, tool, json!({ key: text })).unwrap();
        let missed: Vec<_> = covered.iter().filter(|text| !is_covered(text)).collect();
        let caught: Vec<_> = others.iter().filter(|text| is_covered(text)).collect();
        assert!(missed.is_empty(), "{rule} misses {missed:#?}");
        assert!(caught.is_empty(), "{rule} catches {caught:#?}");
    }
}

const SHELL: (&str, &str) = ("Bash", "command");
const WRITE: (&str, &str) = ("Write", "file_path");

#[test]
fn a_command_rule_finds_the_command_anywhere() {
    let project = Project::new();
    for rule in ["Bash(mv *)", "Bash(mv:*)"] {
        project.assert_sorts(
            rule,
            SHELL,
            &["mv a b", "x; mv", "x | /bin/mv a b", "A=1 sudo -s mv a b"],
            &["mvn test", "echo mv a b", "git mv a b", "command -v mv"],
        );
    }
    project.assert_sorts(
        "Bash(git push *)",
        SHELL,
        &["git  push", "git -C x -c a=b --no-pager push origin"],
        &["git log push", "git -C push status"],
    );
}

#[test]
fn an_edit_rule_covers_what_a_command_plainly_changes() {
    Project::new().assert_sorts(
        "Edit(/secrets/**)",
        SHELL,
        &[
            "echo x >> secrets/a",
            "x &> secrets/a",
            "cat <<E > ${HOME}/p/secrets/a\nx\nE",
            "x >& secrets/a",
            "{ x; } >| secrets/a",
            "x 3<> secrets/a",
            "/bin/rm secrets/a",
            "rm -r secrets",
            "rm -rf ../p",
            "rm sec*/a",
            "rm {other,secrets}/a",
            "rm link/a",
            "rm -- ~/p/secrets/a",
            "rm \"$HOME/p/secrets/a\"",
            "rm ${PWD}/secrets/a",
            "rm \"$(pwd)/secrets/a\"",
            "d=secrets; rm $d/a",
            "for f in x secrets/*; do rm \"$f\"; done",
            "echo secrets/a | xargs rm",
            "sed -Ei s/a/b/ secrets/a",
            "sed --in-place=.bak -e s/a/b/ secrets/a",
            "sed s/a/b/ secrets/a --in-pl",
            "perl -pi -e s/a/b/ secrets/a",
            "gawk -i inplace 1 secrets/a",
            "cp -t secrets a",
            "cp -rtsecrets a",
            "cp --target-directory=secrets a",
            "cp a secrets/b -v",
            "cp -r other/secrets .",
            "mv secrets/a b",
            "install -m 600 a secrets/b",
            "install -d secrets/b other",
            "ln -s a secrets/b",
            "rsync -a other/ secrets/",
            "dd if=a of=secrets/a",
            "sort -o secrets/a a",
            "x | sudo tee -a secrets/a",
            "truncate -s 0 secrets/a",
            "chmod +x secrets/a",
            "mkdir -p secrets/b",
            "curl -sLo secrets/a x",
            "tar xf a.tar -C secrets",
            "git mv secrets/a b",
            "git -C secrets rm a",
            "git checkout -- secrets/a",
            "find secrets -delete",
            "find secrets -exec rm {} +",
            "cd secrets && touch b",
            "cd other; cd ../secrets; touch b",
            "cd nowhere; touch secrets/b",
            "cd nowhere || touch secrets/b",
            "env -C secrets touch b",
        ],
        &[
            "cat secrets/a > b 2>&1",
            "cp secrets/a b",
            "cp -t other secrets/a",
            "sed -n p secrets/a",
            "sed -i s/secrets/b/ a",
            "dd if=secrets/a of=b",
            "touch -r secrets/a b",
            "echo rm secrets/a",
            "rm -r other \"$(x)\" ''",
            "git rm --cached secrets/a",
            "find . -name x -exec rm -r {} +",
            "touch b; cd secrets",
            "(cd secrets && ls); touch b",
            "cd other && touch secrets/b",
        ],
    );
}

#[test]
fn a_read_rule_covers_what_a_command_plainly_reads() {
    Project::new().assert_sorts(
        "Read(./.env)",
        SHELL,
        &[
            "cat .env",
            "cat web/.env",
            "cat .en*",
            "head -n 1 .env",
            "grep x .env",
            "grep -e x .env",
            "grep -f .env a",
            "rg -C 2 x .env",
            "sed -n p .env",
            "awk -F = 1 .env",
            "jq . .env",
            "tr a b < .env",
            "echo $(< .env)",
            "while read x; do y; done < .env",
            "source .env",
            "cp .env b",
            "dd if=.env",
            "tar cf - .env",
            "git diff .env",
            "git show HEAD:.env",
            "sh -c 'cat .env'",
        ],
        &[
            "cat .env.example *",
            "grep .env a",
            "grep -r --exclude .env x .",
            "echo .env >> .gitignore",
            "echo x >> .env",
            "test -f .env",
            "find . -name .env",
            "git diff -- . ':!.env'",
        ],
    );
}

#[test]
fn a_pattern_starts_where_its_prefix_says() {
    let mut project = Project::new();
    project.cwd.push("web");
    let sorts = |rule, covered, others| project.assert_sorts(rule, WRITE, covered, others);
    sorts(
        "Edit(/secrets/**)",
        &["../secrets/x/y", "../link/b"],
        &["secrets/a"],
    );
    sorts("Edit(/HOME/p/other/*)", &["../other/a"], &["other/a"]);
    sorts(
        "Write(~/.ssh/**)",
        &["~/.ssh/a", "../../.ssh/a"],
        &[".ssh/a"],
    );
    sorts(
        "Edit(./conf/keys/)",
        &["conf/keys/a", "../x/../conf/keys/a"],
        &["x/conf/keys/a"],
    );
    sorts(
        "Edit(secrets/**)",
        &["secrets/a", "../secrets/a", "x/secrets/a"],
        &["secrets2/a"],
    );
    sorts("Edit(../other/**)", &["../other/a"], &["other/a"]);
    sorts(
        "Edit(.env{,.local})",
        &[".env", "../x/.env.local"],
        &[".env.example", "~/.env"],
    );
    sorts(
        "Edit(/conf/*.{pem,key})",
        &["../conf/a.key"],
        &["../conf/a.txt", "../conf/x/a.key"],
    );
    sorts("Edit(./**)", &["a", "../x/a"], &["~/a"]);
}

#[test]
fn a_copy_goes_into_its_destination_only_if_that_is_a_folder() {
    Project::new().assert_sorts("Edit(.env)", SHELL, &["cp .env web"], &["cp .env backup"]);
}

#[test]
fn a_calls_own_working_folder_counts() {
    let input = json!({ "command": "touch b", "workdir": "secrets" });
    assert!(
        Project::new()
            .check("Edit(/secrets/**)", "Bash", input)
            .unwrap()
    );
}

#[test]
fn a_command_that_cannot_be_parsed_fails_only_the_rules_that_could_cover_it() {
    let project = Project::new();
    let check = |rule| project.check(rule, "Bash", json!({ "command": "echo 'a" }));
    for rule in ["Bash(mv *)", "Edit(secrets/**)", "Read(.env)"] {
        let message = check(rule).unwrap_err().to_string();
        assert!(message.contains("cannot be parsed"), "{rule}: {message}");
    }
    for rule in ["WebFetch(domain:example.com)", "mcp__db", "Edit"] {
        assert!(!check(rule).unwrap(), "{rule}");
    }
}

#[test]
fn a_read_rule_covers_searches() {
    let project = Project::new();
    for input in [json!({ "path": ".env" }), json!({ "paths": ["a", ".env"] })] {
        assert!(project.check("Read(.env)", "Grep", input).unwrap());
    }
}

#[test]
fn a_domain_rule_reads_the_host_as_a_browser_does() {
    Project::new().assert_sorts(
        "WebFetch(domain:Example.com)",
        ("WebFetch", "url"),
        &[
            "https://user@Example.com:8443/x",
            "https://example.com./",
            "https://example.com/?next=https://other.test",
            "https://example.com\\@other.test",
            "https:/ex%61mple。com",
            " example.com:80/x",
        ],
        &[
            "https://example.com@other.test",
            "https://other.test/?next=https://example.com",
            "https://example.com.other.test",
            "http://[::1]:80/",
        ],
    );
}

#[test]
fn other_tools_match_by_name() {
    let project = Project::new();
    let check = |rule, tool| {
        project
            .check(rule, tool, json!({ "skill": "deploy" }))
            .unwrap()
    };
    assert!(check("mcp__my-db", "mcp__my_db__drop"));
    assert!(!check("mcp__db", "mcp__dbx__drop"));
    assert!(check("Skill(dep*)", "Skill"));
    assert!(!check("Skill(other)", "Skill"));
    assert!(check("*", "Bash"));
}
