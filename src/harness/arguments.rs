//! Finds flags among the arguments that a user passes through to a harness.

/// Removes every `FLAG VALUE` and `FLAG=VALUE` before a `--`, and returns the values.
pub(super) fn take_values(args: &mut Vec<String>, flags: &[&str]) -> Vec<String> {
    let mut values = Vec::new();
    let mut rest = std::mem::take(args).into_iter();
    while let Some(arg) = rest.next() {
        if arg == "--" {
            args.push(arg);
            args.extend(rest.by_ref());
        } else if let Some((flag, value)) = arg.split_once('=')
            && flags.contains(&flag)
        {
            values.push(value.to_owned());
        } else if flags.contains(&arg.as_str())
            && let Some(value) = rest.next()
        {
            values.push(value);
        } else {
            args.push(arg);
        }
    }
    values
}

/// The first of `flags` that stands before a `--`, with or without a value.
pub(super) fn find<'a>(args: &[String], flags: &[&'a str]) -> Option<&'a str> {
    let mut before_separator = args.iter().take_while(|arg| *arg != "--");
    before_separator.find_map(|arg| {
        let name = arg.split('=').next()?;
        flags.iter().find(|flag| **flag == name).copied()
    })
}

/// Whether a one-letter flag stands before a `--`, alone or among others, as `p` does in `-cp`.
pub(super) fn has_letter(args: &[String], letter: char) -> bool {
    let before_separator = args.iter().take_while(|arg| *arg != "--");
    before_separator
        .filter_map(|arg| arg.strip_prefix('-'))
        .any(|flags| {
            flags
                .chars()
                .take_while(char::is_ascii_alphabetic)
                .any(|flag| flag == letter)
        })
}
