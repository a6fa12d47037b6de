//! A scratch machine for one test: its own home, store, project and programs.

pub mod agent;
pub mod git_server;
pub mod harnesses;
pub mod model;
pub mod registries;
pub mod rule_table;
mod terminal;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Once, mpsc};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::Value;

pub const ASP: &str = env!("CARGO_BIN_EXE_asp");

/// The longest that a test waits for anything. Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A harness that records its arguments. It proves a command line, and nothing about delivery.
const RECORDER: &str = "#!/bin/sh\nprintf '%s\\n' \"$@\"\nprintf 'cwd=%s\\n' \"$PWD\"\n";

/// The user and group that own nothing.
const NOBODY: u32 = 65534;

pub struct World {
    _dir: Option<tempfile::TempDir>,
    pub root: PathBuf,
    pub home: PathBuf,
    /// With a space and a non-ASCII letter in its path, as the project has.
    pub store: PathBuf,
    pub project: PathBuf,
    pub env: Vec<(String, String)>,
}

pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

#[expect(clippy::disallowed_methods, reason = "the tests' own settings")]
pub fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

pub fn write(path: impl AsRef<Path>, text: impl AsRef<[u8]>) {
    let path = path.as_ref();
    fs_err::create_dir_all(path.parent().unwrap()).unwrap();
    fs_err::write(path, &text).unwrap();
    if text.as_ref().starts_with(b"#!") {
        chmod(path, 0o755);
    }
}

pub fn write_all(dir: &Path, files: &[(&str, &str)]) {
    for (path, text) in files.iter() {
        write(dir.join(path), text);
    }
}

pub fn chmod(path: impl AsRef<Path>, mode: u32) {
    fs_err::set_permissions(path.as_ref(), std::fs::Permissions::from_mode(mode)).unwrap();
}

pub fn link(target: impl AsRef<Path>, path: impl AsRef<Path>) {
    fs_err::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs_err::os::unix::fs::symlink(target, path).unwrap();
}

pub fn read(path: impl AsRef<Path>) -> String {
    fs_err::read_to_string(path).unwrap()
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

pub fn skill(name: &str, description: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\nThe body of {name}.\n")
}

/// Every file below a folder with its bytes, links not followed.
pub fn contents(dir: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let files = walkdir::WalkDir::new(dir)
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    files
        .map(|entry| {
            (
                entry.path().strip_prefix(dir).unwrap().to_owned(),
                fs_err::read(entry.path()).unwrap(),
            )
        })
        .collect()
}

pub fn holds(dir: &Path, needle: &str) -> Option<PathBuf> {
    contents(dir)
        .into_iter()
        .find(|(_, bytes)| String::from_utf8_lossy(bytes).contains(needle))
        .map(|(path, _)| path)
}

/// Removes a file or folder of the read-only store.
pub fn force_remove(path: &Path) {
    chmod(path.parent().unwrap(), 0o755);
    if path.is_dir() {
        chmod_folders(path, 0o755);
        fs_err::remove_dir_all(path).unwrap();
    } else {
        fs_err::remove_file(path).unwrap();
    }
}

/// Sets the mode of a folder and of every folder below it.
pub fn chmod_folders(dir: &Path, mode: u32) {
    for entry in walkdir::WalkDir::new(dir).into_iter().flatten() {
        if entry.file_type().is_dir() {
            chmod(entry.path(), mode);
        }
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

/// Gives every child the default signal handling, however the tests were started.
///
/// `nohup` ignores SIGHUP, a shell ignores SIGINT for a background command, and children inherit
/// that. A handler that does nothing has the same effect on this process, but `exec` resets it.
fn stop_passing_on_ignored_signals() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for signal in [Signal::HUP, Signal::INT, Signal::TERM] {
            let number = signal.as_raw();
            let probe = format!("kill -{number} $$");
            let is_ignored = run(Command::new("/bin/sh").args(["-c", &probe])).code == Some(0);
            if is_ignored {
                signal_hook::flag::register(number, Arc::default()).unwrap();
            }
        }
    });
}

/// Whether the process whose id a file holds is alive. One that only waits to be collected is not.
pub fn is_alive(pid_file: &Path) -> bool {
    let listed = Command::new("ps")
        .args(["-o", "stat=", "-p", read(pid_file).trim()])
        .output()
        .unwrap();
    listed
        .stdout
        .trim_ascii()
        .first()
        .is_some_and(|state| *state != b'Z')
}

pub fn spawn(command: &mut Command) -> Child {
    command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// Waits for a child and its output. One that takes too long is killed, and the test fails.
#[track_caller]
pub fn finish(child: Child) -> Ran {
    let pid = Pid::from_child(&child);
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait_with_output()));
    let Ok(output) = receiver.recv_timeout(PATIENCE) else {
        // SIGTERM comes first, so that asp can end what it has started.
        kill_process(pid, Signal::TERM).unwrap();
        let output = receiver.recv_timeout(Duration::from_secs(10));
        if output.is_err() {
            kill_process(pid, Signal::KILL).unwrap();
        }
        panic!("a command did not end within {PATIENCE:?}: {output:?}");
    };
    let output = output.unwrap();
    Ran {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

#[track_caller]
pub fn run(command: &mut Command) -> Ran {
    finish(spawn(command))
}

#[track_caller]
pub fn run_with_input(command: &mut Command, input: &str) -> Ran {
    let mut child = spawn(command.stdin(Stdio::piped()));
    let mut stdin = child.stdin.take().unwrap();
    let input = input.to_owned();
    // A child may exit without reading its input, so the write may fail.
    std::thread::spawn(move || std::io::Write::write_all(&mut stdin, input.as_bytes()));
    finish(child)
}

#[track_caller]
pub fn assert_has_none(text: &str, needles: &[&str]) {
    for needle in needles {
        assert!(!text.contains(needle), "`{needle}` is in:\n{text:.6000}");
    }
}

#[track_caller]
pub fn assert_has(text: &str, needles: &[&str]) {
    for needle in needles {
        assert!(
            text.contains(needle),
            "`{needle}` is missing from:\n{text:.6000}"
        );
    }
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// It exits 1, and its message has every one of `needles`.
    #[track_caller]
    pub fn fails(self, needles: &[&str]) -> Self {
        // Every error exits 1, so without a message a mistyped command would pass.
        assert!(!needles.is_empty(), "name the expected message");
        assert_eq!(self.code, Some(1), "{}\n{}", self.stdout, self.stderr);
        assert_has(&self.stderr, needles);
        self
    }

    /// It exits 1, and the report on its stdout has every one of `needles`.
    #[track_caller]
    pub fn reports_failure(self, needles: &[&str]) -> Self {
        assert!(!needles.is_empty(), "name the expected report");
        assert_eq!(self.code, Some(1), "{}\n{}", self.stdout, self.stderr);
        self.says(needles)
    }

    #[track_caller]
    pub fn says(self, needles: &[&str]) -> Self {
        assert_has(&self.stdout, needles);
        self
    }

    #[track_caller]
    pub fn warns(self, needles: &[&str]) -> Self {
        assert_has(&self.stderr, needles);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}\n{}", self.stdout, self.stderr))
    }
}

impl World {
    /// With a recorder in place of every harness.
    pub fn new() -> Self {
        let world = Self::bare();
        for harness in harnesses::programs() {
            world.stand_in(harness.id, RECORDER);
        }
        world
    }

    /// With no harness, and none of this machine's within reach.
    pub fn bare() -> Self {
        stop_passing_on_ignored_signals();
        // Codex does not install its helpers in a home below /tmp.
        let dir = tempfile::Builder::new()
            .prefix("asp-test-")
            .disable_cleanup(setting("ASP_TEST_KEEP").is_some())
            .tempdir_in("/var/tmp")
            .unwrap();
        let root = dir.path().canonicalize().unwrap();
        let home = root.join("home");
        let store = root.join("my störe");
        let project = root.join("home/my prøject");
        fs_err::create_dir_all(&project).unwrap();
        let tools = "sh bash env git cat ls mv cp rm mkdir touch sleep head tee tr yes grep sed dirname basename uname true printf echo ps chmod id tmux";
        for name in tools.split(' ') {
            Self::lend(&root, name);
        }
        let bin = root.join("bin");
        let env = [
            ("HOME", text(&home)),
            ("ASP_HOME", text(&store)),
            // The stand-ins leave their records outside the project, and a sandbox would hide a fault
            // of the rules. The tests of the sandbox switch it on.
            ("ASP_SANDBOX", "off"),
            ("PATH", text(&bin)),
            ("LANG", "C.UTF-8"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            // As in CI. See `needing_consent`.
            ("ASP_TRUST", "1"),
        ];
        Self {
            _dir: Some(dir),
            env: env
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .into(),
            root,
            home,
            store,
            project,
        }
    }

    /// Lets the scratch machine use one of this machine's tools.
    pub fn lend(root: &Path, name: &str) {
        if let Some(found) = std::env::split_paths(&setting("PATH").unwrap())
            .map(|dir| dir.join(name))
            .find(|path| path.is_file())
        {
            link(found, root.join("bin").join(name));
        }
    }

    /// The same machine, seen from another project or store.
    pub fn elsewhere(&self, project: &str, store: Option<&str>) -> Self {
        let project = self.root.join(project);
        let store = store.map_or(self.store.clone(), |name| self.root.join(name));
        fs_err::create_dir_all(&project).unwrap();
        let mut world = Self {
            _dir: None,
            root: self.root.clone(),
            home: self.home.clone(),
            store: store.clone(),
            project,
            env: self.env.clone(),
        };
        world.set("ASP_HOME", text(&store));
        world
    }

    /// Grants then stop a command until they are accepted, as they do for a user.
    pub fn needing_consent(mut self) -> Self {
        self.env.retain(|(name, _)| name != "ASP_TRUST");
        self
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.push((name.to_owned(), value.to_owned()));
    }

    /// A script in a harness's place. A launch asks OpenCode which of its major versions it is.
    pub fn stand_in(&self, id: &str, script: &str) {
        let answer = "\n[ \"$1\" != --version ] || exec echo 1.19.5\n";
        self.program(
            id,
            &script.replacen('\n', answer, usize::from(id == "opencode")),
        );
    }

    /// Written by a child, because a file that this process had open may be "busy" for a fork in another test.
    pub fn program(&self, name: &str, script: &str) {
        // The name may be a link to one of this machine's tools, which must not be written through.
        let install = "rm -f \"$0\" && cat > \"$0\" && chmod +x \"$0\"";
        run_with_input(
            self.command("sh")
                .args(["-c", install])
                .arg(self.root.join("bin").join(name)),
            script,
        )
        .ok();
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(self.env.iter().cloned())
            .current_dir(&self.project)
            .stdin(Stdio::null());
        command
    }

    /// `line` is split as a shell would.
    pub fn cmd(&self, line: &str) -> Command {
        let mut command = self.command(ASP);
        command.args(shlex::split(line).unwrap());
        command
    }

    #[track_caller]
    pub fn asp(&self, line: &str) -> Ran {
        run(&mut self.cmd(line))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Ran {
        self.asp(line).ok()
    }

    /// Prepares [`Self::unprivileged`]. Root's commands must not write to the machine afterwards.
    pub fn give_up_root(&self) {
        // The build folder may be closed to other users.
        self.sh("cp \"$ASP\" \"$HOME/asp\"").ok();
        if geteuid().is_root() {
            for entry in walkdir::WalkDir::new(&self.root) {
                std::os::unix::fs::lchown(entry.unwrap().path(), Some(NOBODY), Some(NOBODY))
                    .unwrap();
            }
        }
    }

    /// Runs asp as a user whom file modes bind, even if the tests run as root.
    #[track_caller]
    pub fn unprivileged(&self, line: &str) -> Ran {
        let mut command = self.command(text(&self.home.join("asp")));
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        run(command.args(shlex::split(line).unwrap()))
    }

    pub fn sh(&self, script: &str) -> Ran {
        run(self.command("sh").args(["-c", script]).env("ASP", ASP))
    }

    #[track_caller]
    pub fn git(&self, dir: &Path, line: &str) -> String {
        let identity = [
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.com",
            "-c",
            "commit.gpgsign=false",
            "-c",
            "tag.gpgsign=false",
        ];
        run(self
            .command("git")
            .current_dir(dir)
            .args(identity)
            .args(shlex::split(line).unwrap()))
        .ok()
        .stdout
        .trim_end()
        .to_owned()
    }

    /// Commits files to a repository, which is made if need be.
    pub fn commit(&self, dir: &Path, files: &[(&str, &str)]) {
        write_all(dir, files);
        if !dir.join(".git").exists() {
            self.git(dir, "init -q -b main");
        }
        self.git(dir, "add -A");
        self.git(dir, "commit -q --allow-empty -m change");
    }

    pub fn registry(&self) -> PathBuf {
        self.store.join("repo")
    }

    /// Commits a version of a space, with `more` at the end of its manifest.
    pub fn author(&self, id: &str, version: &str, more: &str, files: &[(&str, &str)]) {
        let dir = self.registry().join("spaces").join(id);
        write(
            dir.join("space.toml"),
            format!("schema = 1\nid = \"{id}\"\nversion = \"{version}\"\n{more}"),
        );
        write(dir.join("commands/which.md"), format!("{id} {version}\n"));
        write_all(&dir, files);
        self.commit(&self.registry(), &[]);
    }

    pub fn release(&self, id: &str, version: &str, more: &str, files: &[(&str, &str)]) {
        self.author(id, version, more, files);
        self.git(&self.registry(), &format!("tag space/{id}/v{version}"));
    }

    pub fn manifest(&self, body: &str) {
        write(
            self.project.join("asp-targets.toml"),
            format!("schema = 1\n{body}\n"),
        );
    }

    /// One target, `dev`.
    pub fn compose(&self, references: &[&str]) {
        self.manifest(&format!("[targets.dev]\ncompose = {references:?}"));
    }

    pub fn space(&self, id: &str, more: &str, files: &[(&str, &str)]) -> PathBuf {
        let dir = self.project.join("spaces").join(id);
        write(
            dir.join("space.toml"),
            format!("schema = 1\nid = \"{id}\"\n{more}"),
        );
        write_all(&dir, files);
        dir
    }

    /// A project whose target `dev` has the one space `own`.
    pub fn own(&self, more: &str, files: &[(&str, &str)]) -> PathBuf {
        self.compose(&["space:project:own"]);
        self.space("own", more, files)
    }

    /// Installs `target` for `harness`, and returns its bundle.
    pub fn bundle(&self, target: &str, harness: &str) -> PathBuf {
        let line = format!("install --targets {target} --harness {harness} --json");
        let report = self.ok(&line).json();
        report["targets"][0]["path"].as_str().unwrap().into()
    }

    /// The command with which `harness` reports `event` to the bundle of `target`.
    pub fn hook(&self, target: &str, harness: &str, event: &str) -> Command {
        let mut command = self.cmd(&format!("hook {harness}"));
        command.arg(self.bundle(target, harness)).arg(event);
        command
    }

    /// The user's global manifest.
    pub fn global(&self, body: &str) {
        write(
            self.store.join("default-targets.toml"),
            format!("schema = 1\n{body}\n"),
        );
    }

    pub fn lock_text(&self) -> String {
        read(self.project.join("asp-lock.json"))
    }

    /// The plugin folders that a run hands to the recorder.
    #[track_caller]
    pub fn plugins(&self, arguments: &str) -> Vec<PathBuf> {
        plugin_dirs(&self.ok(&format!("run {arguments}")).stdout)
    }

    /// The id and version of each released space that a run delivers.
    #[track_caller]
    pub fn delivered(&self, arguments: &str) -> Vec<String> {
        self.plugins(arguments)
            .iter()
            .map(|dir| read(dir.join("commands/which.md")).trim().to_owned())
            .collect()
    }
}

pub fn plugin_dirs(recorded: &str) -> Vec<PathBuf> {
    recorded
        .lines()
        .collect::<Vec<_>>()
        .windows(2)
        .filter(|pair| pair[0] == "--plugin-dir")
        .map(|pair| pair[1].into())
        .collect()
}

impl Drop for World {
    fn drop(&mut self) {
        if self._dir.is_none() {
            return;
        }
        let folders = walkdir::WalkDir::new(&self.root)
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_dir());
        for folder in folders {
            let _gone_already =
                std::fs::set_permissions(folder.path(), std::fs::Permissions::from_mode(0o755));
        }
    }
}
