//! The one error type: what kind of failure it is, what caused it, and what to do next.

use std::fmt;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::{Diagnostic, LabeledSpan, NamedSource, SourceCode};
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of failure an [`Error`] is. Under `--json` it is the `kind` key, in kebab case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A flag, an argument or an environment variable is wrong.
    Usage,
    /// There is no `asp-targets.toml` here.
    NoProject,
    /// The project has no target of that name.
    UnknownTarget,
    /// No harness has that name.
    UnknownHarness,
    /// A space, version, file or job that was named does not exist.
    NotFound,
    /// A file cannot be understood, or says something that cannot work.
    InvalidFile,
    /// A file has the conflict markers of a git merge.
    MergeConflict,
    /// A newer release of asp wrote the file.
    UnsupportedFormat,
    /// The lock would have to change, and a flag forbids that.
    StaleLock,
    /// The spaces that were asked for cannot be combined, as in a dependency cycle.
    Unresolvable,
    /// Something else is in the way: a file, a release, a running job or a conflicting edit.
    Conflict,
    /// The input is past a limit of size or nesting.
    LimitExceeded,
    /// The request goes beyond the caller's rights.
    NotAllowed,
    /// The harness or the repository cannot do what was asked.
    Unsupported,
    /// The network is needed, and `--offline` forbids it.
    Offline,
    /// A remote repository or package registry did not answer.
    Network,
    /// The harness is not installed.
    HarnessMissing,
    /// Another program that is needed, such as git or npm, is not installed.
    ProgramMissing,
    /// A program that asp started has failed.
    ProgramFailed,
    /// Stored content is damaged, or differs from its hash.
    Damaged,
    /// A job is still running, has failed or has reached a limit.
    JobIncomplete,
    /// The work was cancelled.
    Cancelled,
    /// The operating system refused to read or write.
    Io,
    /// A fault in asp itself.
    Internal,
}

/// A failure, worded for the user. It renders as a [`miette`] diagnostic.
///
/// The message is complete by itself. [`std::error::Error::source`] gives the underlying error to
/// callers that want to inspect it.
#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    hints: Vec<String>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
    /// The file that is at fault.
    file: Option<PathBuf>,
    snippet: Option<Snippet>,
}

/// The text of the file that is at fault, and the place in it.
#[derive(Debug, Clone)]
struct Snippet {
    text: NamedSource<String>,
    span: Range<usize>,
}

/// A longer line would bury the message, so the error then gives only the line's number.
const MAX_SNIPPET_WIDTH: usize = 400;

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            message: message.into(),
            hints: Vec::new(),
            source: None,
            file: None,
            snippet: None,
        }))
    }

    /// What kind of failure this is.
    #[must_use]
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What the user can do next, from the innermost cause outwards.
    #[must_use]
    pub fn hints(&self) -> &[String] {
        &self.0.hints
    }

    /// Adds a next step after those that the error already has.
    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        let hint = hint.into();
        if !hint.is_empty() && !self.0.hints.contains(&hint) {
            self.0.hints.push(hint);
        }
        self
    }

    /// Drops the hints so far, for a caller that knows them to be bad advice.
    pub(crate) fn without_hints(mut self) -> Self {
        self.0.hints.clear();
        self
    }

    /// Puts what was being done in front of the message.
    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    pub(crate) fn with_source(
        mut self,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    /// Records the file that is at fault.
    pub(crate) fn in_file(mut self, file: &Path) -> Self {
        self.0.file = Some(file.to_owned());
        self
    }

    /// The file that is at fault, if there is one.
    pub(crate) fn file(&self) -> Option<&Path> {
        self.0.file.as_deref()
    }

    /// Points at a byte range of a file.
    pub(crate) fn at(mut self, file: &Path, text: &str, span: Range<usize>) -> Self {
        self = self.in_file(file);
        let start = text.floor_char_boundary(span.start);
        let line_index = text[..start].matches('\n').count();
        let mut shown_lines = text.lines().skip(line_index.saturating_sub(1)).take(3);
        if shown_lines.any(|line| line.len() > MAX_SNIPPET_WIDTH) {
            self.0.message = format!("{} (line {})", self.0.message, line_index + 1);
            return self;
        }
        let line_end = text[start..]
            .find('\n')
            .map_or(text.len(), |length| start + length);
        let end = text.floor_char_boundary(span.end).clamp(start, line_end);
        self.0.snippet = Some(Snippet {
            text: NamedSource::new(file.display().to_string(), without_control_characters(text)),
            span: start..end,
        });
        self
    }

    /// Points at the first occurrence of `needle`, unless the error already points somewhere.
    pub(crate) fn near(self, file: &Path, text: &str, needle: &str) -> Self {
        match text.find(needle) {
            Some(start) if self.0.file.is_none() => {
                self.at(file, text, start..start + needle.len())
            }
            _ => self,
        }
    }

    /// Gives only the line's number, for a file that may hold a login and must not be quoted.
    pub(crate) fn without_snippet(mut self) -> Self {
        if let Some(snippet) = self.0.snippet.take() {
            let line = snippet.text.inner()[..snippet.span.start]
                .matches('\n')
                .count()
                + 1;
            self.0.message = format!("{} (line {line})", self.0.message);
        }
        // A parser's own error may quote the file too.
        self.0.source = None;
        self
    }

    /// The error as it is shown on a terminal: each text passes through `clean`, and the source is
    /// left out, because the message already includes it.
    pub(crate) fn for_display(mut self, clean: impl Fn(&str) -> String) -> Self {
        self.0.message = clean(&self.0.message);
        for hint in &mut self.0.hints {
            *hint = clean(hint);
        }
        if let Some(snippet) = &mut self.0.snippet {
            snippet.text =
                NamedSource::new(clean(snippet.text.name()), snippet.text.inner().clone());
        }
        self.0.source = None;
        self
    }

    /// The hints on one line, if there are any.
    pub(crate) fn joined_hints(&self) -> Option<String> {
        if self.0.hints.is_empty() {
            return None;
        }
        Some(self.0.hints.join("; "))
    }

    /// The message and its hints on one line, for logs and JSON.
    pub(crate) fn with_hints(&self) -> String {
        match self.joined_hints() {
            Some(hints) => format!("{} ({hints})", self.0.message),
            None => self.0.message.clone(),
        }
    }
}

/// Replaces each byte of a control character with `?`, so that byte offsets stay valid.
fn without_control_characters(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && !matches!(c, '\n' | '\r' | '\t') {
            clean.extend(std::iter::repeat_n('?', c.len_utf8()));
        } else {
            clean.push(c);
        }
    }
    clean
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

impl Diagnostic for Error {
    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        if self.0.hints.is_empty() {
            return None;
        }
        Some(Box::new(self.0.hints.join("\n")))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(&self.0.snippet.as_ref()?.text)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let span = self.0.snippet.as_ref()?.span.clone();
        Some(Box::new(std::iter::once(LabeledSpan::at(span, "here"))))
    }
}

impl Error {
    /// Whether the system refused for want of permission, or because the disk is read-only.
    pub(crate) fn is_denied(&self) -> bool {
        let source = std::error::Error::source(self);
        let kind = source.and_then(|source| source.downcast_ref::<io::Error>());
        matches!(
            kind.map(io::Error::kind),
            Some(io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem)
        )
    }
}

impl From<io::Error> for Error {
    fn from(source: io::Error) -> Self {
        let error = Self::new(ErrorKind::Io, source.to_string());
        let error = match source.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                error.hint("free some disk space (`asp gc` may help) and run the command again")
            }
            io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem => error.hint(
                "check the permissions of that path; ASP_HOME can name another, writable folder",
            ),
            _ => error,
        };
        error.with_source(source)
    }
}

impl From<serde_json::Error> for Error {
    fn from(source: serde_json::Error) -> Self {
        Self::new(ErrorKind::InvalidFile, format!("JSON: {source}")).with_source(source)
    }
}

impl From<walkdir::Error> for Error {
    fn from(source: walkdir::Error) -> Self {
        Self::new(ErrorKind::Io, source.to_string()).with_source(source)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn hints_accumulate_and_the_kind_and_source_stay() {
        let error = Error::from(io::Error::from(io::ErrorKind::StorageFull))
            .context("cannot write x")
            .hint("then try again");
        assert_eq!(error.kind(), ErrorKind::Io);
        assert_eq!(error.hints().len(), 2);
        assert_eq!(error.hints()[1], "then try again");
        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::StorageFull);
    }

    #[test]
    fn the_file_is_known_even_when_its_lines_are_too_long_to_show() {
        let text = format!("{}\nbad", "x".repeat(MAX_SNIPPET_WIDTH + 1));
        let error =
            Error::new(ErrorKind::InvalidFile, "wrong").near(Path::new("a.toml"), &text, "bad");
        assert_eq!(error.to_string(), "wrong (line 2)");
        assert_eq!(error.file(), Some(Path::new("a.toml")));
    }
}
