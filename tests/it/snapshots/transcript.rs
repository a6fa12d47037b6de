//! Collects commands and their output, and compares them with a snapshot.

use std::path::Path;
use std::sync::LazyLock;

use regex_lite::Regex;
use snapbox::data::{Data, DataFormat};

use crate::support::{ASP, Ran, World, text};

/// Patterns for what differs between runs, machines or builds, each with its placeholder.
const VARYING: &[(&str, &str)] = &[
    (r"\b([a-z]+)-[0-9a-z]{8}-[0-9a-f]{6}(\b|_)", "$1-[ID]$2"),
    (r"\b[0-9a-f]{64}\b", "[SHA256]"),
    (r"\b[0-9a-f]{40}\b", "[COMMIT]"),
    (r"\b[0-9a-f]{12}\b", "[SHORT_HASH]"),
    (r"\b([0-9a-f]{16}){1,2}\b", "[HASH]"),
    (r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z", "[TIME]"),
    (r"\b\d\d:\d\d:\d\d\b", "[CLOCK]"),
    (r#""asp [0-9a-f]{6} "#, "\"asp [HASH] "),
    (r"session-\d+", "session-[PID]"),
    (r"--var-tmp-asp-test-\w+-", "--[ROOT]-"),
    (
        r#"("(pid|\w+Ms|elapsedSeconds|age_seconds|\w*[bB]ytes\w*)\\?": ?)\d+"#,
        "$1[NUMBER]",
    ),
    (r"\b\d+(\.\d+)?m?s\b([,)\n])", "[DURATION]$2"),
    (r#"git version [^"\n]+"#, "git version [VERSION]"),
    (
        r"fatal: not a git repository.*(\n.*Stopping at.*)?",
        "[GIT_ERROR]",
    ),
];

static PATTERNS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    VARYING
        .iter()
        .map(|(pattern, placeholder)| (Regex::new(pattern).unwrap(), *placeholder))
        .collect()
});

pub struct Transcript<'a> {
    world: &'a World,
    text: String,
}

impl<'a> Transcript<'a> {
    pub fn new(world: &'a World) -> Self {
        Self {
            world,
            text: String::new(),
        }
    }

    /// Runs `asp` and records its exit code and output.
    pub fn asp(&mut self, line: &str) -> Ran {
        let ran = self.world.asp(line);
        self.record(line, &ran);
        ran
    }

    pub fn each(&mut self, lines: &[&str]) {
        for line in lines {
            self.asp(line);
        }
    }

    pub fn record(&mut self, line: &str, ran: &Ran) {
        let code = ran.code.expect("a signal ended asp");
        self.text += &format!("$ asp {line}\nexit code: {code}\n");
        for (name, output) in [("stdout", &ran.stdout), ("stderr", &ran.stderr)] {
            if !output.is_empty() {
                self.text += &format!("--- {name}\n{output}");
            }
        }
        self.text.push('\n');
    }

    pub fn section(&mut self, title: &str, body: &str) {
        self.text += &format!("=== {title}\n{body}\n");
    }

    pub fn redact(&self, output: &str) -> String {
        let known = output
            .replace(ASP, "[ASP]")
            .replace(text(&self.world.root), "[ROOT]")
            .replace(env!("CARGO_PKG_VERSION"), "[ASP_VERSION]");
        PATTERNS.iter().fold(known, |text, (pattern, placeholder)| {
            pattern.replace_all(&text, *placeholder).into_owned()
        })
    }

    /// Compares the transcript with `tests/snapshots/NAME.txt`.
    #[track_caller]
    pub fn assert_matches(self, name: &str) {
        let file =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/snapshots/{name}.txt"));
        // Without `raw`, snapbox would rewrite backslashes and read `...` as a wildcard.
        let expected = Data::read_from(&file, Some(DataFormat::Text)).raw();
        let actual = format!("{}\n", self.redact(&self.text).trim_end());
        snapbox::assert_data_eq!(actual, expected);
    }
}
