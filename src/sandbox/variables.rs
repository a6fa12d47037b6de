//! Which variables reach a sandbox, and where its programs keep their files.

use std::path::Path;

use crate::space::server_packages::COPIES_VARIABLE;

use super::confinement::CALLER_VARIABLE;

/// A name with one of these among its words suggests a secret.
const SECRET_WORDS: [&str; 12] = [
    "AUTH", "COOKIE", "CREDS", "DSN", "JWT", "KEY", "KEYS", "PASS", "PAT", "PRIVATE", "SOCK",
    "WEBHOOK",
];

/// A name that holds one of these anywhere suggests a secret.
const SECRET_PARTS: [&str; 9] = [
    "APIKEY",
    "AUTHORIZATION",
    "CREDENTIAL",
    "OP_SESSION",
    "BW_SESSION",
    "PASSPHRASE",
    "PASSW",
    "SECRET",
    "TOKEN",
];

/// These lead to a folder or a socket that the sandbox hides.
const LEADING_OUT: [&str; 16] = [
    CALLER_VARIABLE,
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "GIT_ASKPASS",
    "GIT_CONFIG_GLOBAL",
    "GPG_AGENT_INFO",
    "NPM_CONFIG_USERCONFIG",
    "SSH_AGENT_PID",
    "SSH_ASKPASS",
    "TMUX",
    "WAYLAND_DISPLAY",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "XDG_STATE_HOME",
    "ZDOTDIR",
];

/// Each tool's cache, with its name in the project's own. An unconfined program would run what a
/// shared cache holds.
const CACHES: [(&str, &str); 11] = [
    (COPIES_VARIABLE, "asp-servers"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("CARGO_HOME", "cargo"),
    ("GOCACHE", "go-build"),
    ("GOMODCACHE", "go-mod"),
    ("GRADLE_USER_HOME", "gradle"),
    ("PIP_CACHE_DIR", "pip"),
    ("UV_CACHE_DIR", "uv"),
    ("XDG_CACHE_HOME", "xdg"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("npm_config_cache", "npm"),
];

pub(crate) const PROXIES: [&str; 6] = [
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "all_proxy",
    "http_proxy",
    "https_proxy",
];

pub(crate) fn is_secret(name: &str, value: &str) -> bool {
    let upper = name.to_uppercase();
    // `MAX_THINKING_TOKENS` is a count, and git's own variables are useless without their keys.
    let is_count = upper.contains("TOKENS") && value.parse::<u64>().is_ok();
    if upper.starts_with("ASP_")
        || upper.starts_with("GIT_CONFIG_KEY_")
        || is_count
        || PROXIES.contains(&name)
    {
        return false;
    }
    upper.split('_').any(|word| SECRET_WORDS.contains(&word))
        || SECRET_PARTS.iter().any(|part| upper.contains(part))
        || upper.ends_with("_PWD")
        || has_password(value)
}

/// Whether the text holds an address with a user's name or password in it.
pub(super) fn has_password(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        let authority = rest.split(['/', ' ', '"']).next().unwrap_or_default();
        authority.contains('@') && !authority.starts_with("git@")
    })
}

pub(super) fn leads_out(name: &str) -> bool {
    LEADING_OUT.contains(&name) || name == "NPM_CONFIG_CACHE"
}

pub(super) fn caches(cache: &Path) -> impl Iterator<Item = (String, String)> {
    let place =
        |(name, folder): (&str, &str)| (name.to_owned(), cache.join(folder).display().to_string());
    CACHES.into_iter().map(place)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_told_from_settings() {
        for name in [
            "GITHUB_TOKEN",
            "aws_secret_access_key",
            "SSH_AUTH_SOCK",
            "PGPASSWORD",
            "MYSQL_PWD",
            "npm_config__authToken",
            "GH_PAT",
        ] {
            assert!(is_secret(name, "x"), "{name}");
        }
        for name in [
            "PATH",
            "PWD",
            "OLDPWD",
            "GIT_AUTHOR_NAME",
            "KEYTIMEOUT",
            "MAX_THINKING_TOKENS",
            "COMPASS",
        ] {
            assert!(!is_secret(name, "1"), "{name}");
        }
        assert!(is_secret("DATABASE_URL", "postgres://me:hunter2@db/app"));
        assert!(!is_secret("DATABASE_URL", "postgres://db/app?user=a@b"));
    }
}
