//! Characters that a model or a shell reads, and that a person does not see.

/// Each hidden character of `text`, with its offset.
pub(crate) fn find(text: &str) -> impl Iterator<Item = (usize, char)> {
    text.char_indices()
        .filter(|&(offset, c)| is_hidden(c, &text[..offset]))
}

fn is_hidden(c: char, before: &str) -> bool {
    let previous = || before.chars().next_back();
    match u32::from(c) {
        // Joiners are part of emoji and of many scripts, so they count only after ASCII.
        0x200C | 0x200D => previous().is_none_or(|previous| previous.is_ascii()),
        // One variation selector belongs to an emoji. A row of them carries data.
        0xFE00..=0xFE0F => matches!(previous(), Some('\u{FE00}'..='\u{FE0F}')),
        // The escape character, the soft hyphen, spaces of no width and blank letters.
        0x1B | 0xAD | 0x180E | 0x200B | 0xFEFF | 0x115F | 0x1160 | 0x3164 | 0xFFA0 => true,
        // Marks that change the direction of text or break its lines, and invisible operators.
        0x61C | 0x200E..=0x200F | 0x2028..=0x202E | 0x2060..=0x206F => true,
        // Tags and further variation selectors, which can carry hidden text.
        0xE0000..=0xE01EF => true,
        _ => false,
    }
}

/// `text` with each hidden character written as an escape, such as `\u{200b}`.
pub(crate) fn revealed(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for (offset, c) in text.char_indices() {
        if is_hidden(c, &text[..offset]) {
            shown.extend(c.escape_unicode());
        } else {
            shown.push(c);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn emoji_and_other_scripts_stay_and_hidden_text_shows() {
        let ordinary = "👩\u{200D}💻 1\u{FE0F}\u{20E3} می\u{200C}روم";
        assert_eq!(revealed(ordinary), ordinary);
        assert_eq!(
            revealed("a\u{200D}b\u{E0041}\u{202E}"),
            r"a\u{200d}b\u{e0041}\u{202e}"
        );
        assert_eq!(find("😀\u{FE01}\u{FE02}\u{FE03}").count(), 2);
    }
}
