//! The one error type: what went wrong, where, and what to do next.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use miette::{Diagnostic, LabeledSpan, NamedSource, SourceCode};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure worded for the user. It renders as a [`miette`] diagnostic.
#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    message: String,
    help: Option<String>,
    snippet: Option<(NamedSource<String>, Range<usize>)>,
}

/// A longer line would bury the message, so such an error gives only its position.
const WIDEST_SNIPPET: usize = 400;

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            message: message.into(),
            help: None,
            snippet: None,
        }))
    }

    pub(crate) fn advise(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Points at a byte range of a file.
    pub(crate) fn at(mut self, file: &Path, text: &str, span: Range<usize>) -> Self {
        let start = text.floor_char_boundary(span.start);
        let line = text[..start].matches('\n').count();
        let mut shown = text.lines().skip(line.saturating_sub(1)).take(3);
        if shown.any(|line| line.len() > WIDEST_SNIPPET) {
            self.0.message = format!("{} (line {})", self.0.message, line + 1);
            return self;
        }
        let line_end = text[start..].find('\n').map_or(text.len(), |n| start + n);
        let end = text.floor_char_boundary(span.end).clamp(start, line_end);
        let source = NamedSource::new(file.display().to_string(), without_controls(text));
        self.0.snippet = Some((source, start..end));
        self
    }

    /// Points at the first occurrence of `needle`, unless the error has a place already.
    pub(crate) fn near(self, file: &Path, text: &str, needle: &str) -> Self {
        match text.find(needle) {
            Some(start) if self.0.snippet.is_none() => {
                self.at(file, text, start..start + needle.len())
            }
            _ => self,
        }
    }

    /// For files that hold a login, whose text must not be printed.
    pub(crate) fn without_snippet(mut self) -> Self {
        if let Some((source, span)) = self.0.snippet.take() {
            let line = source.inner()[..span.start].matches('\n').count() + 1;
            self.0.message = format!("{} (line {line})", self.0.message);
        }
        self
    }

    pub(crate) fn advice(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    /// The file that it points into.
    pub(crate) fn file(&self) -> Option<&Path> {
        Some(Path::new(self.0.snippet.as_ref()?.0.name()))
    }

    /// The same error with each of its texts rewritten.
    pub(crate) fn map_texts(mut self, change: impl Fn(&str) -> String) -> Self {
        self.0.message = change(&self.0.message);
        self.0.help = self.0.help.as_deref().map(&change);
        self.0.snippet = self.0.snippet.take().map(|(source, span)| {
            (
                NamedSource::new(change(source.name()), source.inner().clone()),
                span,
            )
        });
        self
    }

    /// The message and its next step on one line, for logs and JSON.
    pub(crate) fn with_advice(&self) -> String {
        match &self.0.help {
            Some(help) => format!("{} ({help})", self.0.message),
            None => self.0.message.clone(),
        }
    }
}

/// Keeps every byte offset, so that spans still fit.
fn without_controls(text: &str) -> String {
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

impl std::error::Error for Error {}

impl Diagnostic for Error {
    fn help(&self) -> Option<Box<dyn fmt::Display + '_>> {
        Some(Box::new(self.0.help.as_ref()?))
    }

    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(&self.0.snippet.as_ref()?.0)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        let span = self.0.snippet.as_ref()?.1.clone();
        Some(Box::new(std::iter::once(LabeledSpan::at(span, "here"))))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{
            PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull,
        };
        let plain = Self::new(error.to_string());
        match error.kind() {
            StorageFull | QuotaExceeded => {
                plain.advise("free some disk space (`asp gc` may help) and run the command again")
            }
            PermissionDenied | ReadOnlyFilesystem => plain.advise(
                "check the permissions of that path; ASP_HOME can name another, writable folder",
            ),
            _ => plain,
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::new(format!("JSON: {error}"))
    }
}

impl From<walkdir::Error> for Error {
    fn from(error: walkdir::Error) -> Self {
        Self::new(error.to_string())
    }
}

/// The closest candidate to a mistyped word, if any is close.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let word: String = word
        .chars()
        .take(128)
        .flat_map(char::to_lowercase)
        .collect();
    let score = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let edits = strsim::damerau_levenshtein(&word, &candidate);
        let close =
            edits <= (word.len() / 3).max(1) || strsim::jaro_winkler(&word, &candidate) > 0.85;
        close.then_some(edits)
    };
    candidates
        .into_iter()
        .filter_map(|c| Some((score(c)?, c)))
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, c)| c)
}

/// Advice for a name that is not among `known`: the nearest one, then the choices.
pub(crate) fn choices<S: AsRef<str>>(word: &str, known: impl IntoIterator<Item = S>) -> String {
    let known: Vec<S> = known.into_iter().collect();
    let distinct: indexmap::IndexSet<&str> = known.iter().map(AsRef::as_ref).collect();
    let names = || distinct.iter().copied();
    let guess = nearest(word, names())
        .map(|name| format!("did you mean `{name}`? "))
        .unwrap_or_default();
    format!("{guess}Available: {}", abridged(names()))
}

/// A comma-separated list that stays readable however many items there are.
pub(crate) fn abridged<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 30;
    let mut items = items.into_iter();
    let shown: Vec<String> = items
        .by_ref()
        .take(SHOWN)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        _ if shown.is_empty() => "none".to_owned(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
