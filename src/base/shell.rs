//! Just enough of the shell's grammar to quote words and to see which commands a line runs.

use std::borrow::Cow;
use std::iter::Peekable;
use std::str::Chars;

/// Substitutions and `sh -c` nested deeper than this are read as plain words.
const DEEPEST: usize = 16;

/// One word for a POSIX shell.
pub(crate) fn quote(word: &str) -> Cow<'_, str> {
    if !word.is_empty()
        && word
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"_-+./:@,=%".contains(&b))
    {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

pub(crate) fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Rewrites each use of `${NAME}` or `$NAME` so that it expands to one word, spaces and all.
pub(crate) fn protect_variable(command: &str, name: &str) -> String {
    #[derive(Clone, Copy, PartialEq)]
    enum Within {
        Parentheses,
        Backticks,
        Double,
        Single,
    }
    let (braced, bare) = (format!("${{{name}}}"), format!("${name}"));
    let (mut out, mut rest, mut open) = (String::new(), command, Vec::new());
    let mut has_script = false;
    while let Some(c) = rest.chars().next() {
        let within = open.last().copied();
        let after_bare = || {
            rest.strip_prefix(&bare)
                .filter(|after| !after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_'))
        };
        if let Some(after) = rest.strip_prefix(&braced).or_else(after_bare) {
            // `sh -c "${NAME}/x"` hands the expanded text to a second shell, which splits it again.
            let starts_a_script = out.ends_with("-c \"") || out.ends_with("-c '");
            out += &match within {
                Some(Within::Double) if starts_a_script => format!("\\\"\\{braced}\\\""),
                Some(Within::Single) if starts_a_script || (has_script && out.ends_with(' ')) => {
                    format!("\"{braced}\"")
                }
                Some(Within::Single) if rest.starts_with(&braced) && !has_script => {
                    format!("'\"{braced}\"'")
                }
                Some(Within::Double | Within::Single) => {
                    rest[..rest.len() - after.len()].to_owned()
                }
                _ => format!("\"{braced}\""),
            };
            rest = after;
            continue;
        }
        let mut length = c.len_utf8();
        match (c, within) {
            ('\'', Some(Within::Single))
            | ('"', Some(Within::Double))
            | ('`', Some(Within::Backticks))
            | (')', Some(Within::Parentheses)) => {
                open.pop();
            }
            (_, Some(Within::Single)) => {}
            ('\\', _) => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            ('`', _) => open.push(Within::Backticks),
            ('(', _) if out.ends_with('$') || within != Some(Within::Double) => {
                open.push(Within::Parentheses)
            }
            (_, Some(Within::Double)) => {}
            ('"', _) => open.push(Within::Double),
            ('\'', _) => open.push(Within::Single),
            _ => {}
        }
        out += &rest[..length];
        has_script |= out.ends_with("-c '");
        rest = &rest[length..];
    }
    out
}

/// The simple commands of a command line, wherever they stand in it.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Script {
    /// Each without its leading assignments and keywords. A wrapped command (`sudo x`) is listed both ways.
    pub commands: Vec<Vec<String>>,
    /// The files that redirections write.
    pub written: Vec<String>,
}

/// What the next word is for.
#[derive(Clone, Copy, Default)]
enum Role {
    #[default]
    Argument,
    Written,
    Read,
    Delimiter,
}

#[derive(Default)]
struct Pending {
    words: Vec<String>,
    word: Option<String>,
    role: Role,
    delimiters: Vec<String>,
}

impl Script {
    pub fn parse(line: &str) -> Self {
        let mut script = Self::default();
        script.read(&mut line.chars().peekable(), None, 0);
        script
    }

    fn read(&mut self, chars: &mut Peekable<Chars>, closer: Option<char>, depth: usize) {
        let (mut now, mut quoted, mut subshells) = (Pending::default(), false, 0_usize);
        while let Some(c) = chars.next() {
            match c {
                _ if Some(c) == closer && !quoted && subshells == 0 => break,
                '\\' => match chars.next() {
                    Some('\n') | None => {}
                    Some(escaped) if quoted && !"\"\\$`".contains(escaped) => {
                        now.word.get_or_insert_default().extend(['\\', escaped])
                    }
                    Some(escaped) => now.word.get_or_insert_default().push(escaped),
                },
                '"' => {
                    quoted = !quoted;
                    now.word.get_or_insert_default();
                }
                '`' if depth < DEEPEST => self.read(chars, Some('`'), depth + 1),
                '$' if depth < DEEPEST && chars.next_if_eq(&'(').is_some() => {
                    self.read(chars, Some(')'), depth + 1)
                }
                _ if quoted => now.word.get_or_insert_default().push(c),
                '\'' => now
                    .word
                    .get_or_insert_default()
                    .extend(chars.by_ref().take_while(|&c| c != '\'')),
                '#' if now.word.is_none() => while chars.next_if(|&c| c != '\n').is_some() {},
                '<' | '>' => self.redirect(&mut now, c, chars),
                '&' if chars.peek() == Some(&'>') => self.end_word(&mut now),
                ';' | '&' | '|' | '(' | ')' | '\n' => {
                    subshells =
                        (subshells + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
                    let is_shell = self.end_command(&mut now, depth);
                    if c == '\n' {
                        self.here_documents(&mut now, chars, is_shell, depth);
                    }
                }
                _ if c.is_whitespace() => self.end_word(&mut now),
                _ => now.word.get_or_insert_default().push(c),
            }
        }
        self.end_command(&mut now, depth);
    }

    fn redirect(&mut self, now: &mut Pending, c: char, chars: &mut Peekable<Chars>) {
        now.word
            .take_if(|descriptor| descriptor.bytes().all(|b| b.is_ascii_digit()));
        self.end_word(now);
        let doubled = chars.next_if(|&next| next == c || next == '|').is_some();
        now.role = match c {
            _ if chars.peek() == Some(&'(') => Role::Argument,
            _ if chars.next_if(|&next| next == '&' || next == '<').is_some() => Role::Read,
            '>' => Role::Written,
            _ if doubled => Role::Delimiter,
            _ => Role::Read,
        };
    }

    /// A here-document is data, unless a shell reads it.
    fn here_documents(
        &mut self,
        now: &mut Pending,
        chars: &mut Peekable<Chars>,
        is_shell: bool,
        depth: usize,
    ) {
        for delimiter in std::mem::take(&mut now.delimiters) {
            while chars.peek().is_some() {
                let line: String = chars.by_ref().take_while(|&c| c != '\n').collect();
                if line.trim() == delimiter.trim_start_matches('-') {
                    break;
                }
                if is_shell && depth < DEEPEST {
                    self.read(&mut line.chars().peekable(), None, depth + 1);
                }
            }
        }
    }

    fn end_word(&mut self, now: &mut Pending) {
        let Some(word) = now.word.take() else { return };
        match std::mem::take(&mut now.role) {
            Role::Argument => now.words.push(word),
            Role::Written => self.written.push(word),
            Role::Delimiter => now.delimiters.push(word),
            Role::Read => {}
        }
    }

    /// Returns whether the command was a shell.
    fn end_command(&mut self, now: &mut Pending, depth: usize) -> bool {
        const KEYWORDS: [&str; 9] = [
            "!", "{", "}", "if", "then", "elif", "else", "while", "until",
        ];
        const WRAPPERS: [&str; 12] = [
            "sudo", "doas", "env", "command", "exec", "builtin", "nohup", "nice", "time",
            "timeout", "xargs", "stdbuf",
        ];
        self.end_word(now);
        let all = std::mem::take(&mut now.words);
        let is_prefix = |word: &String| {
            word == "do"
                || KEYWORDS.contains(&word.as_str())
                || word.split_once('=').is_some_and(|(name, _)| is_name(name))
        };
        let mut words = &all[..];
        for _ in 0..DEEPEST {
            words = &words[words.iter().take_while(|word| is_prefix(word)).count()..];
            let Some((first, rest)) = words.split_first() else {
                break;
            };
            self.commands.push(words.to_vec());
            let program = first.rsplit('/').next().unwrap_or(first);
            let is_shell = matches!(program, "sh" | "bash" | "zsh" | "dash");
            let inner = match rest.iter().position(|word| {
                word.starts_with('-') && !word.starts_with("--") && word.contains('c')
            }) {
                Some(flag) if is_shell => rest.get(flag + 1).cloned(),
                _ => (program == "eval").then(|| rest.join(" ")),
            };
            if let Some(inner) = inner.filter(|_| depth < DEEPEST) {
                self.read(&mut inner.chars().peekable(), None, depth + 1);
            }
            words = match rest
                .iter()
                .position(|word| word == "-exec" || word == "-execdir")
            {
                Some(flag) if program == "find" => &rest[flag + 1..],
                _ if WRAPPERS.contains(&program) => without_options(rest),
                _ => return is_shell,
            };
        }
        false
    }
}

/// Skips a wrapper's own flags, durations and user names.
fn without_options(mut words: &[String]) -> &[String] {
    while let [first, rest @ ..] = words {
        words = match first.as_str() {
            "-u" | "-g" | "-I" | "-s" | "-C" => rest.get(1..).unwrap_or_default(),
            _ if first.starts_with(|c: char| c == '-' || c.is_ascii_digit()) => rest,
            _ => break,
        };
    }
    words
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_protected_variable_survives_spaces_in_a_real_shell() {
        for command in [
            "printf %s. ${ROOT}/x",
            "printf %s. $ROOT/x",
            "printf %s. \"${ROOT}/x\"",
            "printf %s. '${ROOT}/x'",
            "printf %s \"$(printf %s. ${ROOT}/x)\"",
            "sh -c 'printf %s. ${ROOT}/x'",
        ] {
            let output = Command::new("sh")
                .env("ROOT", "/a b'é")
                .args(["-c", &protect_variable(command, "ROOT")])
                .output()
                .unwrap();
            assert_eq!(
                String::from_utf8_lossy(&output.stdout),
                "/a b'é/x.",
                "{command}"
            );
        }
    }

    #[test]
    fn finds_commands_wherever_they_stand() {
        let runs_mv = |line: &str| {
            Script::parse(line)
                .commands
                .iter()
                .any(|words| words[..] == ["mv", "b", "c"])
        };
        for line in [
            "a && mv b c",
            "a;mv b c 2>&1|x",
            "(cd d; X=1 mv 'b' \"c\")",
            "echo \"$(mv b c)\"",
            "echo `mv b c`",
            "bash -lc 'mv b c'",
            "sudo -u me timeout 5 mv b c",
            "if x; then mv b c; fi",
            "a\n  mv b \\\n c",
            "sh <<E\nmv b c\nE",
        ] {
            assert!(runs_mv(line), "{line}");
        }
        for line in [
            "echo 'a && mv b c'",
            "echo mv b c",
            "x # mv b c",
            "cat <<'E' > f\nmv b c\nE",
        ] {
            assert!(!runs_mv(line), "{line}");
        }
        assert_eq!(
            Script::parse("a 2>&1 >> 'x y' < z &>w").written,
            ["x y", "w"]
        );
    }

    proptest! {
        #![proptest_config(crate::base::properties::seeded())]

        #[test]
        fn a_quoted_word_is_read_back_whole(word in "[a-z '\"$`\\\\;&|<>()#é\n]{0,12}") {
            prop_assert_eq!(Script::parse(&format!("x {}", quote(&word))).commands, [["x".to_owned(), word]]);
        }

        #[test]
        fn a_line_without_the_variable_is_unchanged(line in "([a-z '\"`\\\\;&|<>()#é\n]|\\$\\(|sh -c ){0,40}") {
            prop_assert!(Script::parse(&line).commands.iter().all(|words| !words.is_empty()));
            prop_assert_eq!(protect_variable(&line, "ROOT"), line);
        }
    }
}

#[cfg(test)]
mod properties {
    use super::*;
    use crate::base::properties::{seeded, text_of};
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn command_lines(text in text_of("\"¦'¦`¦$(¦(¦)¦\\¦<<¦>¦&¦;¦|¦#¦sh -c ¦eval ¦sudo ¦-u¦find -exec ¦A=1¦${R}¦$R¦Bash(¦*")) {
            let line = format!("mv a b\n{text}");
            for line in [protect_variable(&line, "R"), line] {
                prop_assert_eq!(&Script::parse(&line).commands[0], &["mv", "a", "b"]);
            }
        }
    }
}
