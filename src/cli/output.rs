//! Everything that asp prints passes through here, so that no content can put escapes on a terminal.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::base::context::Reporter;
use crate::base::error::{Error, Result};

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const GREEN: Style = AnsiColor::Green.on_default();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(super) const RED: Style = AnsiColor::Red.on_default();

fn is_unsafe(c: char) -> bool {
    (c.is_control() && c != '\n' && c != '\t')
        || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// Shows control and bidirectional characters instead of obeying them.
pub(super) fn clean(text: &str) -> String {
    text.replace("\r\n", "\n")
        .chars()
        .map(|c| {
            if is_unsafe(c) {
                c.escape_unicode().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// A reader that has gone is no failure: the work goes on, and is recorded.
fn check(written: std::io::Result<()>) {
    if let Some(error) = written
        .err()
        .filter(|error| error.kind() != ErrorKind::BrokenPipe)
    {
        complain(&format!("cannot write the output: {error}\n"));
        OUTPUT_FAILED.store(true, std::sync::atomic::Ordering::Relaxed);
    }
}

pub(super) static OUTPUT_FAILED: std::sync::atomic::AtomicBool =
    std::sync::atomic::AtomicBool::new(false);

static HAS_PRINTED: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);

/// Whether a document or an answer is on stdout already.
pub(super) fn has_printed() -> bool {
    HAS_PRINTED.load(std::sync::atomic::Ordering::Relaxed)
}

/// There is nowhere left to report a failure of stderr.
fn complain(styled: &str) {
    let _unreportable = anstream::stderr().write_all(styled.as_bytes());
}

fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", clean(text))
}

/// Bytes that a program reads. On a terminal they are cleaned like any text.
pub(super) fn raw(bytes: impl AsRef<[u8]>) {
    HAS_PRINTED.store(true, std::sync::atomic::Ordering::Relaxed);
    let mut stdout = std::io::stdout().lock();
    let shown = stdout
        .is_terminal()
        .then(|| clean(&String::from_utf8_lossy(bytes.as_ref())));
    check(
        stdout
            .write_all(shown.as_ref().map_or(bytes.as_ref(), String::as_bytes))
            .and_then(|()| stdout.flush()),
    );
}

pub(super) fn answer(text: &str) {
    if !text.is_empty() {
        raw(format!(
            "{text}{}",
            if text.ends_with('\n') { "" } else { "\n" }
        ));
    }
}

pub(super) fn styled(style: Style, text: impl Display) {
    check(writeln!(
        anstream::stdout(),
        "{}",
        paint(style, &text.to_string())
    ));
}

pub(super) fn line(text: impl Display) {
    styled(PLAIN, text);
}

/// Progress, on stderr.
pub(super) fn aside(text: &str) {
    complain(&paint(DIM, text));
}

pub(super) fn json(value: &impl Serialize) -> Result<()> {
    let text = crate::base::syntax::pretty(value)?;
    raw(text
        .chars()
        .map(|c| {
            if is_unsafe(c) {
                format!("\\u{:04x}", u32::from(c))
            } else {
                c.to_string()
            }
        })
        .collect::<String>());
    Ok(())
}

/// Prints a report as JSON, or as `for_people` does.
pub(super) fn report<T: Serialize>(
    as_json: bool,
    report: &T,
    for_people: impl FnOnce(&T),
) -> Result<ExitCode> {
    if as_json {
        json(report)?;
    } else {
        for_people(report);
    }
    Ok(ExitCode::SUCCESS)
}

/// Aligned columns. Each row's style goes to its first cell.
pub(super) fn table<const N: usize>(
    indent: &str,
    head: Option<[&str; N]>,
    rows: impl IntoIterator<Item = (Style, [String; N])>,
) {
    let head = head.map(|head| (BOLD, head.map(str::to_owned)));
    let has_head = head.is_some();
    let rows: Vec<_> = head
        .into_iter()
        .chain(rows)
        .map(|(style, cells)| (style, cells.map(|cell| clean(&cell).replace('\n', "\\n"))))
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|(_, cells)| cells[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let mut text = String::new();
    for (position, (style, cells)) in rows.iter().enumerate() {
        let used = cells.iter().rposition(|cell| !cell.is_empty()).unwrap_or(0);
        text += indent;
        for (column, cell) in cells.iter().enumerate().take(used + 1) {
            let (style, width) = (
                if column == 0 || (has_head && position == 0) {
                    *style
                } else {
                    PLAIN
                },
                if column == used {
                    0
                } else {
                    widths[column].min(60)
                },
            );
            text += &format!(
                "{style}{cell:width$}{style:#}{}",
                if column == used { "\n" } else { "  " }
            );
        }
    }
    check(anstream::stdout().write_all(text.as_bytes()));
}

pub(super) fn error(error: Error) {
    let theme = if std::io::stderr().is_terminal() {
        miette::GraphicalTheme::unicode()
    } else {
        miette::GraphicalTheme::unicode_nocolor()
    };
    let (error, mut text) = (error.for_display(clean), String::new());
    // Wrapping would break the paths and commands that people copy.
    let rendered = miette::GraphicalReportHandler::new_themed(theme)
        .with_wrap_lines(false)
        .render_report(&mut text, &error);
    complain(&if rendered.is_ok() {
        text
    } else {
        error.with_hints() + "\n"
    });
}

pub(super) fn bytes(count: u64) -> String {
    format!("{} ({count} bytes)", indicatif::DecimalBytes(count))
}

pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(super) fn duration(duration: Duration) -> String {
    humantime::format_duration(Duration::from_secs(duration.as_secs()))
        .to_string()
        .split(' ')
        .take(2)
        .collect()
}

pub(super) struct Console {
    pub warnings: bool,
}

impl Reporter for Console {
    fn warn(&self, message: &str) {
        if self.warnings {
            complain(&format!(
                "{} {}\n",
                paint(YELLOW.bold(), "warning:"),
                clean(message)
            ));
        }
    }

    fn note(&self, message: &str) {
        aside(&format!("{message}\n"));
    }

    fn activity(&self, label: &str) -> Box<dyn Send> {
        if !std::io::stderr().is_terminal() {
            return Box::new(());
        }
        let spinner = indicatif::ProgressBar::new_spinner()
            .with_finish(indicatif::ProgressFinish::AndClear)
            .with_message(clean(label));
        spinner.enable_steady_tick(Duration::from_millis(100));
        Box::new(spinner)
    }
}
