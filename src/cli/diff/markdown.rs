//! `asp diff --base` as a comment for a pull request.
//!
//! Every word that comes from the project or a space stands inside one fenced block, where nothing
//! is a link, a mention or HTML. Only a line that starts with backticks after fewer than four spaces
//! can end the block, and here each line starts with a sign and three spaces, or with four spaces.

use super::{OWN_FILES, heading, style_and_sign, versions};
use crate::cli::output;
use crate::ops::inspect::diff::{BaseDiff, FileChange};
use crate::ops::pipeline::lock_diff::{DiffItem, SpaceDiff};

/// GitHub takes 65,536 characters. This leaves room for the frame, and for a marker of the caller's.
const MAX_BLOCK_BYTES: usize = 60_000;

/// The most that one line keeps in a comment that is too long.
const MAX_LINE_CHARACTERS: usize = 2_000;

/// What is kept first when a comment would be too long.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rank {
    Heading,
    /// Grants, policy, waivers, addresses and pins.
    Security,
    Detail,
    /// The text of instructions.
    Text,
    Patch,
}

#[derive(Default)]
struct Block {
    lines: Vec<(Rank, String)>,
}

impl Block {
    fn push(&mut self, rank: Rank, sign: char, text: &str) {
        // `!` is how the `diff` language marks a changed line.
        let sign = if sign == '~' { '!' } else { sign };
        let line = format!("{sign}   {}\n", output::one_line(text));
        self.lines.push((rank, line));
    }

    fn push_item(&mut self, indent: usize, item: &DiffItem, is_detail: bool) {
        let rank = if is_detail {
            Rank::Detail
        } else {
            Rank::Security
        };
        let text = format!("{:indent$}{}  {}", "", item.kind, item.text);
        self.push(rank, style_and_sign(item.r#type).1, &text);
    }

    fn push_space(&mut self, change: &SpaceDiff) {
        let title = format!("  {} {}", change.space_id, versions(change));
        self.push(Rank::Heading, style_and_sign(change.r#type).1, &title);
        for item in change.security_items() {
            self.push_item(4, item, false);
        }
        for item in change.components.iter().chain(&change.files) {
            self.push_item(4, item, true);
        }
        self.push_patch(Rank::Patch, change.patch.as_deref());
    }

    fn push_file(&mut self, file: &FileChange) {
        let rank = if file.is_detail() {
            Rank::Detail
        } else {
            Rank::Heading
        };
        let title = format!("  {}  {}", file.kind, file.path);
        self.push(rank, style_and_sign(file.r#type).1, &title);
        for item in &file.entries {
            self.push_item(4, item, false);
        }
        let rank = if file.is_instructions() {
            Rank::Text
        } else {
            Rank::Patch
        };
        self.push_patch(rank, file.patch.as_deref());
    }

    fn push_patch(&mut self, rank: Rank, patch: Option<&str>) {
        for line in patch.unwrap_or_default().lines() {
            let is_header = line.starts_with("--- a/") || line.starts_with("+++ b/");
            match line.split_at_checked(1) {
                Some(("+", text)) if !is_header => self.push(rank, '+', text),
                Some(("-", text)) if !is_header => self.push(rank, '-', text),
                Some((" ", text)) => self.push(rank, ' ', text),
                _ => self.push(rank, '#', line),
            }
        }
    }

    /// Cuts very long lines, and returns the place and the rank of each.
    fn cut_long_lines(&mut self) -> Vec<(usize, Rank)> {
        let mut cut = Vec::new();
        for (place, (rank, line)) in self.lines.iter_mut().enumerate() {
            if let Some((end, _)) = line.char_indices().nth(MAX_LINE_CHARACTERS) {
                line.replace_range(end.., " [cut]\n");
                cut.push((place, *rank));
            }
        }
        cut
    }

    /// The places of a rank's lines, in runs that keep their beginning. A patch is one run, since
    /// one with holes would mislead.
    fn runs(&self, rank: Rank) -> Vec<Vec<usize>> {
        let mut places: Vec<usize> = (0..self.lines.len()).collect();
        places.retain(|place| self.lines[*place].0 == rank);
        let is_patch = matches!(rank, Rank::Text | Rank::Patch);
        let runs = places.chunk_by(|one, next| is_patch && one + 1 == *next);
        runs.map(<[usize]>::to_vec).collect()
    }

    /// Drops lines, the least important first. Returns the rank of each that is dropped or cut.
    fn shorten(&mut self) -> Vec<Rank> {
        let mut room = MAX_BLOCK_BYTES;
        if self.lines.iter().map(|line| line.1.len()).sum::<usize>() <= room {
            return Vec::new();
        }
        let cut = self.cut_long_lines();
        let size = |place: &usize| self.lines[*place].1.len();
        let mut is_kept = vec![false; self.lines.len()];
        for wanted in [
            Rank::Heading,
            Rank::Security,
            Rank::Detail,
            Rank::Text,
            Rank::Patch,
        ] {
            // Short runs go first, so that a few long ones cannot crowd out the rest.
            let mut runs = self.runs(wanted);
            runs.sort_by_cached_key(|run| run.iter().map(size).sum::<usize>());
            for place in runs.into_iter().flatten() {
                let Some(left) = room.checked_sub(size(&place)) else {
                    break;
                };
                (room, is_kept[place]) = (left, true);
            }
        }
        let cut = cut.into_iter().filter(|(place, _)| is_kept[*place]);
        let mut dropped: Vec<Rank> = cut.map(|(_, rank)| rank).collect();
        for (line, is_kept) in std::mem::take(&mut self.lines).into_iter().zip(is_kept) {
            if is_kept {
                self.lines.push(line);
            } else {
                dropped.push(line.0);
            }
        }
        dropped
    }
}

pub(super) fn render(report: &BaseDiff) -> String {
    let mut block = Block::default();
    for note in &report.notes {
        block.push(Rank::Heading, '#', note);
    }
    for violation in &report.violations {
        block.push(Rank::Heading, '-', &format!("Refused: {violation}"));
    }
    if !report.manifest.is_empty() {
        block.push(Rank::Heading, '#', "Manifest");
    }
    for item in &report.manifest {
        block.push_item(2, item, item.kind == "setting");
    }
    let mut changed_grants = 0;
    for target in &report.diffs {
        block.push(Rank::Heading, '#', &format!("Target {}", heading(target)));
        for item in &target.grants {
            block.push_item(2, item, false);
        }
        changed_grants += target.grants.len();
        for change in &target.changes {
            block.push_space(change);
            changed_grants += change.grants.len();
        }
    }
    if !report.files.is_empty() {
        block.push(Rank::Heading, '#', OWN_FILES);
    }
    for file in &report.files {
        block.push_file(file);
    }

    let mut text = format!("### Agent setup against `{}`\n\n", report.base.short());
    if report.is_empty() {
        text += "Nothing changes.\n";
    } else if !report.diffs.is_empty() || !report.manifest.is_empty() {
        let targets = output::count(report.diffs.len(), "target");
        let grants = output::count(changed_grants, "grant");
        text += &format!("This changes {targets} and **{grants}**.\n");
    }
    if !report.files.is_empty() {
        let files = output::count(report.files.len(), "agent file");
        text += &format!("This changes **{files}** of the repository's own.\n");
    }
    if !report.violations.is_empty() {
        text += "\n**The policy refuses this branch.**\n";
    }
    let dropped = block.shorten();
    if !dropped.is_empty() {
        let is_serious = |rank: &&Rank| matches!(rank, Rank::Heading | Rank::Security);
        text += &format!(
            "\n**To fit a comment, this cuts or leaves out {}, {} of them about spaces, grants or policy.** \
             `asp diff --base {}` shows all.\n",
            output::count(dropped.len(), "line"),
            dropped.iter().filter(is_serious).count(),
            report.base.short()
        );
    }
    if !block.lines.is_empty() {
        text += "\n```diff\n";
        text.extend(block.lines.into_iter().map(|(_, line)| line));
        text += "```\n";
    }
    text
}
