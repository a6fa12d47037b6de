//! Seeded registries and projects for the benchmark.

use std::fmt::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::json;

const FILE_BYTES: usize = 4096;
const OPENCODE: &str = "node_modules/opencode/true";

#[expect(clippy::disallowed_methods, reason = "the benchmark's own settings")]
pub fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// The binary under test: that of a package, or else the one that cargo has built.
fn asp() -> String {
    setting("ASP_BENCH_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_asp").to_owned())
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub spaces: usize,
    pub files: usize,
    pub releases: usize,
    /// Whether each space depends on the next.
    pub chained: bool,
    pub targets: usize,
}

pub const USUAL: Shape = Shape {
    spaces: 20,
    files: 20,
    releases: 5,
    chained: false,
    targets: 1,
};
pub const TENFOLD: Shape = Shape {
    spaces: 200,
    ..USUAL
};

pub struct Machine {
    dir: tempfile::TempDir,
    shape: Shape,
}

pub fn prose(seed: usize) -> String {
    const WORDS: [&str; 12] = [
        "check", "the", "build", "before", "review", "every", "change", "with", "tests", "and",
        "report", "faults\n",
    ];
    let mut state = seed as u64;
    let mut text = String::new();
    while text.len() < FILE_BYTES {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        write!(text, "{} ", WORDS[(state >> 33) as usize % WORDS.len()]).unwrap();
    }
    text
}

impl Shape {
    /// A fifth each are skills, commands and agents; the rest lie beside the skills.
    fn file(self, space: usize, number: usize) -> (String, String) {
        let name = format!("s{space}-{}", number / 5);
        let text = prose(space * self.files + number);
        let document = format!("---\nname: {name}\ndescription: Number {number}\n---\n{text}");
        match number % 5 {
            0 => (format!("skills/{name}/SKILL.md"), document),
            1 => (format!("commands/{name}.md"), document),
            2 => (format!("agents/{name}.md"), document),
            other => (format!("skills/{name}/notes-{other}.md"), text),
        }
    }

    /// Input for `git fast-import`. Each release is a commit of its own.
    fn history(self, stream: &mut impl std::io::Write) -> std::io::Result<()> {
        for (release, space) in (0..self.releases)
            .flat_map(|release| (0..self.spaces).map(move |space| (release, space)))
        {
            let deps = if self.chained && space + 1 < self.spaces {
                format!("[deps]\nspaces = ['space:s{}@^1']\n", space + 1)
            } else {
                String::new()
            };
            let manifest = (
                "space.toml".to_owned(),
                format!("schema = 1\nid = 's{space}'\nversion = '1.{release}.0'\n{deps}"),
            );
            write!(
                stream,
                "commit refs/heads/main\nmark :1\ncommitter Bench <bench@example.com> 1767225600 +0000\ndata 0\n"
            )?;
            for (path, text) in (1..self.files)
                .filter(|_| release == 0)
                .map(|number| self.file(space, number - 1))
                .chain([manifest])
            {
                write!(
                    stream,
                    "M 100644 inline spaces/s{space}/{path}\ndata {}\n{text}\n",
                    text.len()
                )?;
            }
            write!(
                stream,
                "reset refs/tags/space/s{space}/v1.{release}.0\nfrom :1\n\n"
            )?;
        }
        Ok(())
    }
}

impl Machine {
    pub fn new(shape: Shape) -> Self {
        let machine = Self {
            dir: tempfile::tempdir_in("/var/tmp").unwrap(),
            shape,
        };
        machine.sh("mkdir ../registry ../bin && git init -q -b main ../registry");
        // A launch must know OpenCode's version, so its stand-in lies in a package.
        let package = r#"{"version": "2.2.5", "bin": {"opencode": "true"}}"#;
        machine.write("node_modules/opencode/package.json", package);
        machine.sh(&format!("cp \"$ASP_PI_PATH\" ../{OPENCODE}"));
        let mut import = machine
            .command("git -C ../registry fast-import --quiet")
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        shape
            .history(&mut std::io::BufWriter::new(import.stdin.take().unwrap()))
            .unwrap();
        assert!(import.wait().unwrap().success());
        machine.sh("git -C ../registry pack-refs --all");
        machine.compose(|space| format!("space:s{space}@^1"));
        machine.reset_store();
        machine
    }

    pub fn path(&self, inner: &str) -> PathBuf {
        self.dir.path().join(inner)
    }

    pub fn write(&self, inner: &str, text: &str) {
        fs_err::create_dir_all(self.path(inner).parent().unwrap()).unwrap();
        fs_err::write(self.path(inner), text).unwrap();
        if text.starts_with("#!") {
            fs_err::set_permissions(self.path(inner), std::fs::Permissions::from_mode(0o755))
                .unwrap();
        }
    }

    /// A login for each harness, and the rules that pile up in a project: a run reads them all.
    pub fn add_user_settings(&self) {
        for harness in crate::harnesses::programs() {
            for (file, text) in (harness.login)("http://127.0.0.1:1", "key").files {
                self.write(&format!("home/{file}"), &text);
            }
        }
        let allow: Vec<String> = (0..100).map(|n| format!("Bash(make job{n} *)")).collect();
        let deny: Vec<String> = (0..10).map(|n| format!("Read(/secrets{n}/**)")).collect();
        self.write(
            "project/.claude/settings.local.json",
            &json!({ "permissions": { "allow": allow } }).to_string(),
        );
        self.write(
            "project/.claude/settings.json",
            &json!({ "permissions": { "deny": deny } }).to_string(),
        );
    }

    /// Local marketplaces, fetched already, in place of the default ones.
    pub fn add_marketplaces(&self, count: usize, entries: usize) {
        self.sh("for name in $($ASP marketplace list | sed '1d; s/ .*//'); do $ASP marketplace remove $name; done");
        for market in 0..count {
            let mut plugins = Vec::new();
            for entry in 0..entries {
                let description = &prose(market * entries + entry)[..200];
                plugins.push(json!({ "name": format!("p{market}-{entry}"), "description": description, "source": format!("./p{entry}") }));
            }
            let dir = format!("markets/m{market}");
            self.write(
                &format!("{dir}/.claude-plugin/marketplace.json"),
                &json!({ "plugins": plugins }).to_string(),
            );
            let commit = "git -c user.name=B -c user.email=b@example.com commit -qm .";
            self.sh(&format!("cd ../{dir} && git init -q -b main && git add . && {commit} && $ASP marketplace add ."));
        }
    }

    /// Every target has all the spaces, each in another order.
    pub fn compose(&self, reference: impl Fn(usize) -> String) {
        let roots = if self.shape.chained {
            1
        } else {
            self.shape.spaces
        };
        let target = |target| {
            format!(
                "[targets.t{target}]\ncompose = {:?}\n",
                (0..roots)
                    .map(|space| reference((space + target) % roots))
                    .collect::<Vec<_>>()
            )
        };
        self.write(
            "project/asp-targets.toml",
            &format!(
                "schema = 1\n{}",
                (0..self.shape.targets).map(target).collect::<String>()
            ),
        );
    }

    /// The old store is only moved away, since deleting would disturb the next measurement.
    pub fn reset_store(&self) {
        self.sh("rm -rf asp-lock.json; [ ! -e ../store ] || mv ../store $(mktemp -d ../old.XXXXXX); mkdir ../store && ln -s ../registry ../store/repo");
    }

    /// `asp` is the binary under test, and every harness is `true`.
    pub fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let path = setting("PATH").unwrap();
        let found = |name: &str| {
            ["/bin", "/usr/bin"]
                .iter()
                .map(|dir| format!("{dir}/{name}"))
                .find(|path| std::fs::exists(path).unwrap())
        };
        let mut command = Command::new(if words[0] == "asp" {
            asp()
        } else {
            found(&words[0]).unwrap_or(words[0].clone())
        });
        fs_err::create_dir_all(self.path("project")).unwrap();
        command
            .args(&words[1..])
            .current_dir(self.path("project"))
            .env_clear()
            .env("PATH", format!("{}:{path}", self.path("bin").display()));
        command
            .env("HOME", self.path("home"))
            .env("ASP_HOME", self.path("store"))
            .env("ASP_TRUST", "1")
            .env("ASP", asp())
            .stdin(Stdio::null())
            .stdout(Stdio::null());
        for harness in crate::harnesses::programs() {
            let name = harness.id.to_uppercase();
            command.env(format!("ASP_{name}_PATH"), found("true").unwrap());
        }
        command.env("ASP_OPENCODE_PATH", self.path(OPENCODE));
        command
    }

    /// asp deletes large folders in the background.
    pub fn wait_for_deletions(&self) {
        let trash = self.path("store/trash-v1");
        while fs_err::read_dir(&trash).is_ok_and(|mut entries| entries.next().is_some()) {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.command("sh -c");
        command.arg(script);
        command
    }

    pub fn sh(&self, script: &str) {
        assert!(self.shell(script).status().unwrap().success(), "{script}");
    }

    /// The floor of an install: the same files, out of git and onto the disk.
    pub fn extraction(&self) -> Command {
        self.sh("[ ! -e ../out ] || mv ../out $(mktemp -d ../old.XXXXXX); mkdir ../out");
        self.shell("git -C ../registry archive HEAD | tar -x -C ../out")
    }

    pub fn cold(&self, line: &str) -> Command {
        self.reset_store();
        self.command(line)
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.wait_for_deletions();
        self.sh("chmod -R u+w ..");
    }
}
