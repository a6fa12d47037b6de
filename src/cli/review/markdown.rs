//! A review as a comment for a pull request.
//!
//! Every word that comes from the reviewer or the repository stands in a fenced block, where nothing
//! is a link, a mention or HTML. Each of its lines is indented by four spaces, so none can end it.

use crate::base::wording::variant_name;
use crate::cli::output;
use crate::delegate::jobs::verdict::Review;

/// GitHub takes 65,536 characters. This leaves room for a marker of the caller's.
const MAX_BYTES: usize = 60_000;
const MAX_BLOCK_BYTES: usize = 8_000;
/// A fenced block does not wrap by itself.
const WIDTH: usize = 100;

pub(super) fn render(review: &Review) -> String {
    let Some(verdict) = &review.verdict else {
        return format!("### Review: nothing to review\n{}", block(&review.scope));
    };
    let mut text = format!(
        "### Review: {}, with {}\n{}",
        variant_name(verdict.decision),
        output::count(review.findings().len(), "finding"),
        block(&format!("{}\n\nScope: {}", verdict.summary, review.scope)),
    );
    let mut steps = String::new();
    if !verdict.next_steps.is_empty() {
        let list = format!("- {}", verdict.next_steps.join("\n- "));
        steps = format!("\n#### Next steps\n{}", block(&list));
    }
    for (index, finding) in review.findings().iter().enumerate() {
        let (title, place, details) = (finding.title(), finding.place(), finding.details());
        let section = format!(
            "\n#### {}. Severity: {}\n{}",
            index + 1,
            variant_name(finding.severity),
            block(&format!("{title}\n{place}\n{details}")),
        );
        if text.len() + section.len() + steps.len() > MAX_BYTES {
            let left_out = output::count(review.findings().len() - index, "finding");
            text += &format!(
                "\n**To fit a comment, this leaves out the last {left_out}.** `asp jobs result` \
                 shows all.\n"
            );
            break;
        }
        text += &section;
    }
    text + &steps
}

fn block(text: &str) -> String {
    let mut lines = String::new();
    for line in text.trim().lines() {
        for piece in wrapped(&output::one_line(line)) {
            lines += format!("    {piece}").trim_end();
            lines.push('\n');
        }
    }
    if lines.len() > MAX_BLOCK_BYTES {
        lines.truncate(lines.floor_char_boundary(MAX_BLOCK_BYTES));
        lines += "\n    (cut short; `asp jobs result` shows all)\n";
    }
    format!("\n```text\n{lines}```\n")
}

fn wrapped(line: &str) -> Vec<String> {
    let mut pieces = vec![String::new()];
    for word in line.split_inclusive(' ') {
        match pieces.last_mut() {
            Some(last) if last.is_empty() || last.len() + word.len() <= WIDTH => *last += word,
            _ => pieces.push(word.to_owned()),
        }
    }
    pieces
}
