//! Recognises literal secrets, by their makers' prefixes or by the name that they stand under.

const PREFIXES: [&str; 16] = [
    "sk-",
    "sk_live_",
    "rk_live_",
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "AKIA",
    "AIza",
    "npm_",
    "hf_",
    "lin_api_",
];
const WORDS: [&str; 12] = [
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASS",
    "KEY",
    "APIKEY",
    "AUTH",
    "AUTHORIZATION",
    "CREDENTIALS",
    "PAT",
    "COOKIE",
];

/// Whoever has the rest of such an address can post with it.
const WEBHOOKS: [&str; 2] = ["hooks.slack.com/services/", "discord.com/api/webhooks/"];

fn is_placeholder(value: &str) -> bool {
    let lower = value.to_lowercase();
    let is_between = |open, close| {
        value
            .split_once(open)
            .is_some_and(|(_, rest)| rest.contains(close))
    };
    value.starts_with('$')
        || is_between('<', '>')
        || is_between('{', '}')
        || [
            "$(",
            "your",
            "example",
            "xxxx",
            "...",
            "changeme",
            "placeholder",
        ]
        .iter()
        .any(|sign| lower.contains(sign))
}

/// Base64 may start with a slash too, but mixes cases and digits, and has no dot.
fn is_path(value: &str) -> bool {
    let is_encoded = !value.contains('.')
        && value.contains(char::is_uppercase)
        && value.contains(char::is_numeric);
    value.starts_with(['~', '.']) || (value.starts_with('/') && !is_encoded)
}

/// The words of `text` that are tokens of a known form.
pub(crate) fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-')
        .filter(|word| {
            word.len() >= 20
                && PREFIXES.iter().any(|prefix| word.starts_with(prefix))
                && word.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
                && !is_placeholder(word)
        })
}

/// The secret in a variable, header or flag whose name says that it holds one.
pub(crate) fn under_name<'a>(name: &str, value: &'a str) -> Option<&'a str> {
    let name = name.to_uppercase();
    let last = name.rsplit(['_', '-']).next().unwrap_or_default();
    let is_telling = WORDS.contains(&last) || WORDS[..3].iter().any(|word| last.ends_with(word));
    let shortest = if name.contains("PASS") { 4 } else { 6 };
    let secret = ["Bearer ", "Basic ", "token "]
        .iter()
        .find_map(|scheme| value.strip_prefix(scheme))
        .unwrap_or(value);
    let is_innocent = matches!(secret, "true" | "false")
        || secret.starts_with('-')
        || is_path(secret)
        || is_placeholder(secret);
    (is_telling && secret.len() >= shortest && !is_innocent).then_some(secret)
}

/// The secrets in a list of arguments or a URL, each with a name for it.
pub(crate) fn in_words<S: AsRef<str>>(words: &[S]) -> Vec<(&str, &str)> {
    let (mut found, mut previous) = (Vec::new(), "");
    for word in words.iter().map(AsRef::as_ref) {
        found.extend(
            under_name(previous, word)
                .filter(|_| previous.starts_with('-'))
                .map(|secret| (previous, secret)),
        );
        let header = word
            .split_once(':')
            .filter(|(name, value)| !name.contains('/') && !value.starts_with("//"));
        let header = header.map(|(name, value)| (name, value.trim_start()));
        // JSON inside a value, as in `{"Authorization": "Bearer x"}`.
        let quoted: Vec<&str> = word.split('"').collect();
        let members = quoted
            .windows(3)
            .filter(|three| three[1].trim() == ":")
            .map(|three| (three[0], three[2]));
        let hooked = WEBHOOKS
            .iter()
            .filter_map(|start| Some(word.split_once(start)?.1))
            .filter(|rest| rest.len() > 20 && !is_placeholder(rest));
        found.extend(hooked.map(|secret| ("webhook", secret)));
        let pairs = word
            .split(['?', '&'])
            .filter_map(|pair| pair.split_once('='))
            .chain(header)
            .chain(members);
        found.extend(pairs.filter_map(|(name, value)| Some((name, under_name(name, value)?))));
        let login = word
            .split_once("://")
            .and_then(|(_, rest)| rest.split('/').next()?.rsplit_once('@')?.0.split_once(':'));
        found.extend(
            login
                .filter(|(_, password)| !password.is_empty() && !is_placeholder(password))
                .map(|(_, password)| ("password", password)),
        );
        found.extend(tokens(word).map(|token| ("token", token)));
        previous = word;
    }
    found
}

/// The literal secrets of a server, each with a name for it.
pub(crate) fn in_server(server: &crate::space::servers::Server) -> Vec<(&str, &str)> {
    let mut found = in_words(&server.args);
    found.extend(in_words(server.url.as_slice()));
    for (name, value) in server.env.iter().chain(&server.headers) {
        found.extend(in_value(name, value).map(|secret| (name.as_str(), secret)));
    }
    found
}

pub(crate) fn in_value<'a>(name: &str, value: &'a String) -> Option<&'a str> {
    under_name(name, value).or_else(|| Some(in_words(std::slice::from_ref(value)).first()?.1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_their_placeholders() {
        assert_eq!(
            under_name("Authorization", "Bearer abcdef123"),
            Some("abcdef123")
        );
        assert_eq!(
            in_words(&[
                "--api-key",
                "hunter22",
                "postgres://me:pw@db/x?token=abcdefgh"
            ])
            .iter()
            .map(|(_, s)| *s)
            .collect::<Vec<_>>(),
            ["hunter22", "abcdefgh", "pw"]
        );
        for (name, value) in [
            ("API_KEY", "${API_KEY}"),
            ("API_KEY", "your-key-here"),
            ("KEY_FILE", "secret.pem"),
            ("MAX_TOKENS", "1000000"),
            ("SSH_KEY", "~/.ssh/id"),
        ] {
            assert_eq!(under_name(name, value), None, "{name}");
        }
        for (name, value, secret) in [
            ("DB_PASSWORD", "Tr0ub4$dor", "Tr0ub4$dor"),
            ("PGPASSWORD", "admin", "admin"),
            ("AWS_SECRET_ACCESS_KEY", "/k9Jq2+abcdef", "/k9Jq2+abcdef"),
            ("HEADER", "Authorization:Bearer 8f3a9c1d", "8f3a9c1d"),
            (
                "HEADERS",
                r#"{"Version": "2", "Authorization": "Bearer 8f3a9c1d"}"#,
                "8f3a9c1d",
            ),
            (
                "ALERTS",
                "https://hooks.slack.com/services/T0123/B0123/abcdefghijkl",
                "T0123/B0123/abcdefghijkl",
            ),
        ] {
            assert_eq!(in_value(name, &value.to_owned()), Some(secret));
        }
        assert_eq!(
            tokens("see the sk-learn-compatible-estimators page").count(),
            0
        );
    }
}

#[cfg(test)]
mod properties {
    use super::*;
    use crate::base::properties::{seeded, text_of};
    use crate::space::servers;
    use proptest::prelude::*;

    proptest! {
            #![proptest_config(seeded())]

            #[test]
            fn placeholders(text in text_of("${¦}¦:-¦$¦A¦sk-01234567890123456789¦--token¦=¦://¦@¦: ¦?¦Bearer ")) {
                prop_assert_eq!(&servers::expand(&text, |_| None::<&str>), &text);
                let words: Vec<&str> = text.split(' ').collect();
                prop_assert!(in_words(&words).iter().all(|(_, secret)| !secret.is_empty() && text.contains(secret)));
            }
    }
}
