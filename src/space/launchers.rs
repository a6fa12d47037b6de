//! Finds the packages in a server's `npx` or `uvx` command line, and writes their pins into it.

use std::ops::Range;

use super::ROOT_VARIABLE;
use super::servers::Server;
use crate::model::package::{Ecosystem, PackageVersion, Requirement, ServerPins};
use crate::model::package_set::PackageSet;

/// The flags of a launcher that asp understands. Any other may choose a registry or take a value,
/// so a command line that has one is left as it is.
struct Launcher {
    ecosystem: Ecosystem,
    /// Flags whose value is a package, so that the first plain word is a program of that package.
    package_flags: &'static [&'static str],
    /// Flags whose value is a further package.
    companion_flags: &'static [&'static str],
    value_flags: &'static [&'static str],
    switches: &'static [&'static str],
}

const NPX: Launcher = Launcher {
    ecosystem: Ecosystem::Npm,
    package_flags: &["-p", "--package"],
    companion_flags: &[],
    value_flags: &["--loglevel", "--node-options"],
    switches: &[
        "-y",
        "--yes",
        "-q",
        "--quiet",
        "--silent",
        "--prefer-online",
        "--prefer-offline",
        "--ignore-scripts",
        "--bun",
        "--",
    ],
};

const UVX: Launcher = Launcher {
    ecosystem: Ecosystem::Pypi,
    package_flags: &["--from"],
    companion_flags: &["--with", "-w"],
    value_flags: &["-p", "--python"],
    switches: &[
        "-q",
        "--quiet",
        "--isolated",
        "--refresh",
        "--no-cache",
        "--no-progress",
        "--native-tls",
        "--",
    ],
};

/// One package in a server's arguments.
pub(crate) struct Mention {
    pub requirement: Requirement,
    /// A Python package's extras, such as `[cli]`, which add to its dependencies.
    pub extras: String,
    argument: usize,
    /// Where in that argument the constraint stands.
    constraint: Range<usize>,
    /// What must come before an exact version there.
    operator: &'static str,
}

/// What a launcher's command line asks for.
pub(crate) struct CommandLine {
    pub ecosystem: Ecosystem,
    /// The packages that come from a registry.
    pub mentions: Vec<Mention>,
    /// The version of Python that it asks for, which limits the packages' releases.
    pub python: Option<String>,
    /// `None` if only the launcher can do what the line asks for.
    pub start: Option<Start>,
}

/// What the launcher starts, once it has the packages.
pub(crate) struct Start {
    /// `None` for the first package's own.
    pub program: Option<String>,
    pub arguments: Vec<String>,
    /// The value of `--python`.
    pub python: Option<String>,
}

/// The launchers whose work asp can do.
pub(crate) const REPLACEABLE: [&str; 3] = ["npx", "uvx", "uv"];

/// The flags that change neither what is installed nor how it runs.
const HARMLESS: [&str; 11] = [
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "--silent",
    "--loglevel",
    "--prefer-online",
    "--prefer-offline",
    "--isolated",
    "--no-progress",
    "--",
];

pub(crate) fn mentions(server: &Server) -> Vec<Mention> {
    command_line(server).map_or_else(Vec::new, |line| line.mentions)
}

pub(crate) fn command_line(server: &Server) -> Option<CommandLine> {
    let words: Vec<&str> = server.args.iter().map(String::as_str).collect();
    let command = server.command.as_deref()?;
    let program = command.rsplit('/').next()?;
    let (launcher, mut position) = match (program, &words[..]) {
        ("npx" | "bunx", _) => (NPX, 0),
        ("pnpm", ["dlx", ..]) | ("npm", ["exec", ..]) => (NPX, 1),
        ("uvx", _) => (UVX, 0),
        ("uv", ["tool", "run", ..]) => (UVX, 2),
        _ => return None,
    };
    let names_a_registry = |name: &String| {
        let name = name.to_lowercase();
        (name.starts_with("npm_config_") && name.ends_with("registry"))
            || (name.starts_with("uv_") && name.contains("index"))
    };
    if server.env.keys().any(names_a_registry) {
        return None;
    }
    let mut found = Vec::new();
    let mut has_package_flag = false;
    let mut python = None;
    let sets_launcher = |name: &String| {
        let name = name.to_lowercase();
        name.starts_with("npm_config_") || name.starts_with("uv_") || name == "path"
    };
    let mut is_plain = REPLACEABLE.contains(&command) && !server.env.keys().any(sets_launcher);
    while words.get(position)?.starts_with('-') {
        let word = words[position];
        let flag = word.split('=').next()?;
        if !launcher.switches.contains(&flag) {
            let is_joined = flag.len() < word.len();
            position += usize::from(!is_joined);
            let start = if is_joined { flag.len() + 1 } else { 0 };
            let is_package = launcher.package_flags.contains(&flag);
            if is_package || launcher.companion_flags.contains(&flag) {
                has_package_flag |= is_package;
                found.push(launcher.mention(words.get(position)?, position, start, true));
            } else if !launcher.value_flags.contains(&flag) {
                return None;
            } else if launcher.ecosystem == Ecosystem::Pypi {
                python = Some(&words.get(position)?[start..]);
            } else {
                is_plain &= HARMLESS.contains(&flag);
            }
        } else {
            is_plain &= HARMLESS.contains(&word);
        }
        position += 1;
    }
    if !has_package_flag {
        found.insert(0, launcher.mention(words[position], position, 0, false));
    }
    // uv resolves a line's packages together, so one that asp cannot read may rule out any pin.
    if launcher.ecosystem == Ecosystem::Pypi && found.iter().any(Option::is_none) {
        return None;
    }
    // Any other `--python` may be a program, which `asp install` must not run.
    let is_version = |text: &str| text.chars().all(|c| c.is_ascii_digit() || c == '.');
    is_plain &= found.iter().all(Option::is_some)
        && python.is_none_or(|text| is_version(text) && text.starts_with("3."))
        && !(has_package_flag && words[position].contains('@'));
    let start = is_plain.then(|| Start {
        program: has_package_flag.then(|| words[position].to_owned()),
        arguments: server.args[position + 1..].to_vec(),
        python: python.map(str::to_owned),
    });
    Some(CommandLine {
        ecosystem: launcher.ecosystem,
        mentions: found.into_iter().flatten().collect(),
        python: python.and_then(python_version),
        start,
    })
}

/// The `3.12` in a request such as `3.12`, `python3.12` or `cpython@3.12.1`.
fn python_version(request: &str) -> Option<String> {
    let minor = request
        .split_once("3.")?
        .1
        .split(|c: char| !c.is_ascii_digit())
        .next()?;
    let is_one_version = !minor.is_empty() && !request.contains(['<', '>', '!']);
    is_one_version.then(|| format!("3.{minor}"))
}

impl Launcher {
    /// The package that starts at `start` of `word`, which is the argument at `argument`.
    fn mention(
        &self,
        word: &str,
        argument: usize,
        start: usize,
        is_of_flag: bool,
    ) -> Option<Mention> {
        let mut text = word[start..].to_owned();
        let mut extras = String::new();
        if let (Some(open), Some(close)) = (text.find('['), text.find(']')) {
            let is_in_extra = |c: char| c.is_ascii_alphanumeric() || "-_.,".contains(c);
            if !text.get(open + 1..close)?.chars().all(is_in_extra) {
                return None;
            }
            extras = text.drain(open..=close).collect();
        }
        let requirement = Requirement::new(self.ecosystem, &text)?;
        let is_for_pip = self.ecosystem == Ecosystem::Pypi && is_of_flag;
        word.ends_with(&requirement.constraint).then(|| Mention {
            extras,
            argument,
            constraint: word.len() - requirement.constraint.len()..word.len(),
            operator: if is_for_pip { "==" } else { "@" },
            requirement,
        })
    }
}

impl Mention {
    fn write(&self, server: &mut Server, version: &PackageVersion) {
        let exact = format!("{}{version}", self.operator);
        server.args[self.argument].replace_range(self.constraint.clone(), &exact);
    }
}

/// Gives each of a server's packages the version that `pins` has for it.
pub(crate) fn pin(server: &mut Server, pins: &ServerPins) {
    for mention in mentions(server) {
        if let Some(version) = pins.get(&mention.requirement) {
            mention.write(server, version);
        }
    }
}

/// Gives a server's packages the versions of `set`, which was made from its command line.
pub(crate) fn pin_as(server: &mut Server, set: &PackageSet) {
    for (mention, package) in mentions(server).iter().zip(&set.packages) {
        mention.write(server, &package.version);
    }
}

/// Gives each of a server's packages the constraint that it had in `written`.
pub(super) fn ask_for(server: &mut Server, written: &[Requirement]) {
    for (mention, asked) in mentions(server).into_iter().zip(written) {
        server.args[mention.argument].replace_range(mention.constraint, &asked.constraint);
    }
}

/// Undoes [`pin`], and returns whether that changed anything.
pub(super) fn unpin(server: &mut Server, pins: &ServerPins) -> bool {
    let mut is_changed = false;
    for mention in mentions(server) {
        let pinned = &mention.requirement;
        let asked = pins.iter().find(|(asked, version)| {
            (asked.ecosystem, &asked.name) == (pinned.ecosystem, &pinned.name)
                && pinned.exact_version().as_ref() == Some(version)
        });
        if let Some((asked, _)) = asked {
            server.args[mention.argument].replace_range(mention.constraint, &asked.constraint);
            is_changed = true;
        }
    }
    is_changed
}

/// The package or image that a server would fetch afresh, if there is one.
pub(crate) fn unpinned(server: &Server) -> Option<String> {
    let mut asked = mentions(server).into_iter().map(|found| found.requirement);
    if let Some(wanted) = asked.find(|wanted| wanted.exact_version().is_none()) {
        return Some(format!("{}{}", wanted.name, wanted.constraint));
    }
    // The launcher may stand behind a shell or `env`, or have flags that `mentions` does not know.
    let all = server.command.iter().chain(&server.args);
    let words: Vec<&str> = all.flat_map(|word| word.split_whitespace()).collect();
    for (position, word) in words.iter().enumerate() {
        let rest = match (word.rsplit('/').next()?, &words[position + 1..]) {
            ("docker" | "podman", ["run", rest @ ..]) => return unpinned_image(rest),
            ("pnpm" | "yarn", ["dlx", rest @ ..])
            | ("npm", ["exec" | "x", rest @ ..])
            | ("bun", ["x", rest @ ..])
            | ("pipx", ["run", rest @ ..])
            | ("uv", ["tool", "run", rest @ ..])
            | ("npx" | "bunx" | "uvx", rest) => rest,
            _ => continue,
        };
        if position == 0 && !mentions(server).is_empty() {
            return None;
        }
        let package = rest.iter().find(|word| !word.starts_with('-'))?;
        let is_local = package.starts_with(['.', '/']) || package.starts_with(ROOT_VARIABLE);
        // The first character is skipped, because a scope begins with `@` too.
        let version = package
            .get(1..)
            .and_then(|rest| rest.rsplit_once(['@', '=', '#']));
        let is_pinned =
            version.is_some_and(|(_, version)| is_exact(version.trim_start_matches('v')));
        return (!is_pinned && !is_local).then(|| (*package).to_owned());
    }
    None
}

/// An image without a digest or a full version as its tag. `words` follow `docker run`.
fn unpinned_image(words: &[&str]) -> Option<String> {
    const SWITCHES: [&str; 11] = [
        "-i",
        "-t",
        "-it",
        "-d",
        "-q",
        "--rm",
        "--init",
        "--interactive",
        "--tty",
        "--read-only",
        "--privileged",
    ];
    let mut words = words.iter();
    let mut word = words.next()?;
    while word.starts_with('-') {
        if !SWITCHES.contains(word) && !word.contains('=') {
            words.next();
        }
        word = words.next().unwrap_or(&"the image");
    }
    let tag = word.rsplit('/').next()?.split_once(':').map(|(_, tag)| tag);
    let is_pinned =
        word.contains("@sha256:") || tag.is_some_and(|tag| is_exact(tag.trim_start_matches('v')));
    (!is_pinned).then(|| (*word).to_owned())
}

/// Whether a version is a full version number or a commit.
fn is_exact(version: &str) -> bool {
    let is_number = version.starts_with(|c: char| c.is_ascii_digit())
        && version.contains('.')
        && !version.contains(['x', '*']);
    is_number
        || (matches!(version.len(), 40 | 64) && version.chars().all(|c| c.is_ascii_hexdigit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(line: &str) -> Server {
        let mut words = line.split(' ').map(String::from);
        Server {
            command: words.next(),
            args: words.collect(),
            ..Server::default()
        }
    }

    #[test]
    fn finds_what_would_be_fetched_afresh() {
        for (line, wanted) in [
            ("npx a@1.2", Some("a@1.2")),
            ("sh -c npx -y a", Some("a")),
            ("npx owner/repo", Some("owner/repo")),
            ("npx ${PACKAGE}", Some("${PACKAGE}")),
            (
                "docker run -i --rm -e TOKEN host:5000/a",
                Some("host:5000/a"),
            ),
            ("docker run -e A=1.2 a:latest", Some("a:latest")),
            ("docker run --rm a:1.2.3 serve", None),
            ("docker run a@sha256:00", None),
            ("uvx --python 3.12 a==1.2", None),
            ("npx ./a", None),
            ("node a", None),
        ] {
            assert_eq!(unpinned(&server(line)).as_deref(), wanted, "{line}");
        }
    }

    /// The command line with each loose package at version 9.0.0.
    fn pinned(line: &str) -> String {
        let mut server = server(line);
        let wanted = mentions(&server).into_iter().map(|found| found.requirement);
        let loose = wanted.filter(|requirement| requirement.exact_version().is_none());
        let pins = loose.map(|name| (name, "9.0.0".parse().unwrap())).collect();
        pin(&mut server, &pins);
        let mut undone = server.clone();
        unpin(&mut undone, &pins);
        assert_eq!(undone, self::server(line));
        server.action()
    }

    #[test]
    fn the_python_that_is_asked_for_is_known() {
        for (line, wanted) in [
            ("uvx --with b --python 3.10 a", Some("3.10")),
            ("uvx --python=cpython@3.13.1 a", Some("3.13")),
            ("uvx -p >=3.9 a", None),
            ("uvx a --python 3.10", None),
        ] {
            assert_eq!(
                command_line(&server(line)).unwrap().python.as_deref(),
                wanted,
                "{line}"
            );
        }
    }

    #[test]
    fn only_a_plain_line_starts_without_its_launcher() {
        for (line, wanted) in [
            ("npx -y a --port 1 -- b", Some((None, "--port 1 -- b"))),
            ("npx --loglevel=warn -p a b c", Some((Some("b"), "c"))),
            ("uv tool run -p 3.12 --with b a", Some((None, ""))),
            ("uvx --from a b", Some((Some("b"), ""))),
            ("/opt/bin/npx a", None),
            ("bunx a", None),
            ("npm exec a", None),
            ("npx --yes=false a", None),
            ("npx --ignore-scripts a", None),
            ("npx --node-options=--inspect a", None),
            ("npx -p ./b -p a c", None),
            ("uvx --python ./python3.12 a", None),
            ("uvx --refresh a", None),
        ] {
            let start = command_line(&server(line)).unwrap().start;
            let found = start.map(|it| (it.program, it.arguments.join(" ")));
            let wanted = wanted.map(|(program, rest)| (program.map(String::from), rest.into()));
            assert_eq!(found, wanted, "{line}");
        }
    }

    #[test]
    fn only_the_package_gets_a_version() {
        for (line, wanted) in [
            ("npx -y @a/b@latest serve", "npx -y @a/b@9.0.0 serve"),
            ("/bin/npx b@1.2 -p c", "/bin/npx b@9.0.0 -p c"),
            (
                "npx -p a --package=b@^1 run",
                "npx -p a@9.0.0 --package=b@9.0.0 run",
            ),
            (
                "uvx --python 3.12 a[x]>=1 go",
                "uvx --python 3.12 a[x]@9.0.0 go",
            ),
            (
                "uvx --from a[x] --with=b go",
                "uvx --from a[x]==9.0.0 --with=b==9.0.0 go",
            ),
            ("uv tool run a@latest", "uv tool run a@9.0.0"),
        ] {
            assert_eq!(pinned(line), wanted);
        }
    }

    #[test]
    fn what_is_exact_or_not_from_the_registry_stays() {
        for line in [
            "npx a@1.2.3",
            "uvx a==1.2",
            "npx ./a",
            "npx owner/repo",
            "npx a.tgz",
            "npx a@npm:b",
            "npx a@${VERSION}",
            "npx --registry https://example.com a",
            "npx -p",
            "uvx ]é[",
            "uvx --from git+https://example.com/a a",
            "uvx --from git+https://example.com/a --with b a",
            "node a",
        ] {
            assert_eq!(pinned(line), line);
        }
    }
}
