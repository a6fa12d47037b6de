//! Patterns of git addresses. They are matched on the host and the path, each by itself.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use super::filter::wildcard;
use super::text::stored_as_text;
use super::url::GitUrl;
use crate::base::files;
use crate::base::invalid::Invalid;

/// Such as `github.com/acme/*`, `https://*.example.com` or `/srv/git`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct AddressPattern {
    text: String,
    address: Address,
}

stored_as_text!(AddressPattern, ".+");

#[derive(Debug, Clone, PartialEq)]
struct Address {
    /// Empty for an scp-style address, a path, or a pattern without one.
    scheme: String,
    /// In lower case, with its port unless that is the usual one. Empty for a folder.
    host: String,
    path: String,
}

impl Address {
    /// `None` if git and this parser might read it differently.
    fn parse(text: &str) -> Option<Self> {
        let local = text.strip_prefix("file://").unwrap_or(text);
        if local.starts_with('/') {
            // git decodes `%2e` in a URL.
            let is_plain = local == text || !text.contains('%');
            let path = files::normalized(Path::new(local)).display().to_string();
            return is_plain.then(|| Self::new("", "", &path));
        }
        let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
        let separators: &[char] = if scheme.is_empty() {
            &['/', ':']
        } else {
            &['/']
        };
        let (authority, path) = rest.split_once(separators).unwrap_or((rest, ""));
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let scheme = scheme.to_lowercase();
        let usual_port = match scheme.as_str() {
            "https" => ":443",
            "http" => ":80",
            "git" => ":9418",
            _ => ":22",
        };
        let host = host.strip_suffix(usual_port).unwrap_or(host);
        let is_decoded_first = !scheme.starts_with("http") && user.contains('%');
        let is_plain = !host.is_empty()
            && host
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-._:*".contains(c))
            && !user.contains(['#', '?', '\\', '[', ']'])
            && !is_decoded_first;
        // A space is the one escape that addresses really need.
        let path = path.replace("%20", " ");
        let stays_put = !path.contains(['%', '\\', '?', '#', '[', ']', ';'])
            && !path.split('/').any(|segment| matches!(segment, "." | ".."));
        (is_plain && stays_put).then(|| Self::new(&scheme, host, &path))
    }

    fn new(scheme: &str, host: &str, path: &str) -> Self {
        let path = path.trim_matches('/');
        Self {
            scheme: scheme.to_owned(),
            host: host.to_lowercase(),
            path: path
                .strip_suffix(".git")
                .unwrap_or(path)
                .trim_end_matches('/')
                .to_owned(),
        }
    }
}

impl AddressPattern {
    /// A pattern covers what it names and all below that.
    pub fn matches(&self, url: &GitUrl) -> bool {
        let Some(address) = Address::parse(url.with_credentials()) else {
            return false;
        };
        let Address { scheme, host, path } = &self.address;
        // Anybody on the way can change what comes without encryption.
        let is_in_the_clear = matches!(address.scheme.as_str(), "http" | "git");
        let fits_scheme = scheme.is_empty() || *scheme == address.scheme || !is_in_the_clear;
        let fits_path = path.is_empty()
            || wildcard(path, &address.path)
            || wildcard(&format!("{path}/*"), &address.path);
        fits_scheme && wildcard(host, &address.host) && fits_path
    }
}

impl FromStr for AddressPattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match Address::parse(text).filter(|_| !text.starts_with(['.', '~'])) {
            Some(address) => Ok(Self {
                text: text.to_owned(),
                address,
            }),
            None => Err(Invalid::new(
                format!("`{text}` is not a pattern of addresses"),
                "write one such as `github.com/acme/*`, or an absolute path",
            )),
        }
    }
}

impl fmt::Display for AddressPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(pattern: &str, url: &str) -> bool {
        let pattern: AddressPattern = pattern.parse().unwrap();
        pattern.matches(&url.parse().unwrap())
    }

    #[test]
    fn every_spelling_of_an_allowed_repository_passes() {
        for pattern in [
            "forge.test/acme/*",
            "https://forge.test/acme",
            "git@forge.test:acme/k*",
            "*.test",
            "*",
        ] {
            for url in [
                "https://forge.test/acme/kit",
                "https://me:token@FORGE.test:443/acme/kit.git/",
                "ssh://git@forge.test:22/acme/kit.git",
                "git@forge.test:acme/kit",
            ] {
                assert!(allows(pattern, url), "{pattern} {url}");
            }
        }
        assert!(allows("file:///srv/git/*", "/srv/git/kit"));
        assert!(allows("/srv/git", "file:///srv/git/a/../kit.git"));
    }

    #[test]
    fn an_address_that_only_looks_allowed_does_not() {
        for url in [
            "https://forge.test.other.test/acme/kit",
            "https://other.test/forge.test/acme/kit",
            "https://forge.test@other.test/acme/kit",
            "https://other.test#@forge.test/acme/kit",
            "https://other.test\\@forge.test/acme/kit",
            "ssh://other.test%2f@forge.test/acme/kit",
            "https://forge.test:8443/acme/kit",
            "https://forge.test/acme-two/kit",
            "https://forge.test/acme/../other/kit",
            "https://forge.test/acme/%2e%2e/other/kit",
            "http://forge.test/acme/kit",
            "other.test:forge.test/acme/kit",
            "/forge.test/acme/kit",
        ] {
            assert!(!allows("https://forge.test/acme", url), "{url}");
        }
        assert!(!allows(
            "*.test/acme/*",
            "https://other.example/x.test/acme/kit"
        ));
        assert!(!allows("/srv/git/*", "/srv/git/../secret"));
    }
}
