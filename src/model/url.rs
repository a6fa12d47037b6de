//! Addresses of git repositories, checked before git sees them.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use super::text::stored_as_text;
use crate::base::invalid::Invalid;

/// A URL, an scp-style address or a path. It is displayed and stored without its credentials.
#[derive(Clone)]
pub(crate) struct GitUrl {
    public: String,
    typed: String,
}

stored_as_text!(GitUrl, "^[^-]");

impl GitUrl {
    pub fn as_str(&self) -> &str {
        &self.public
    }

    /// A message without the login that was typed into this URL.
    pub fn redact(&self, message: &str) -> String {
        let message = message.replace(&self.typed, &self.public);
        self.credentials()
            .filter(|login| !login.is_empty())
            .map_or_else(|| message.clone(), |login| message.replace(login, "***"))
    }

    fn credentials(&self) -> Option<&str> {
        let authority = self.typed.split_once("://")?.1.split('/').next()?;
        authority
            .rsplit_once('@')
            .map(|(credentials, _)| credentials)
            .filter(|_| self.typed != self.public)
    }

    pub fn typed(&self) -> &str {
        &self.typed
    }

    fn is_path(&self) -> bool {
        self.public
            .split('/')
            .next()
            .is_none_or(|first| !first.contains(':'))
    }

    /// Whether reaching it needs no network.
    pub fn is_local(&self) -> bool {
        self.is_path() || self.public.starts_with("file://")
    }

    /// Makes a relative path absolute.
    pub fn anchored_at(&self, base: &Path) -> Self {
        if !self.is_path() {
            return self.clone();
        }
        let path = crate::base::files::normalized(&base.join(&self.public))
            .display()
            .to_string();
        Self {
            public: path.clone(),
            typed: path,
        }
    }

    /// The last path segment, without `.git`.
    pub fn repository_name(&self) -> &str {
        let path = self
            .public
            .trim_end_matches('/')
            .trim_end_matches(".git")
            .trim_end_matches('/');
        path.rsplit(['/', ':']).next().unwrap_or(path)
    }
}

impl FromStr for GitUrl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let public = match text.split_once("://") {
            Some((scheme, rest)) => {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                // A query can only be a token here, and over http so can a user name alone.
                let over_http = scheme.to_lowercase().starts_with("http");
                let path = if over_http {
                    path.split(['?', '#']).next().unwrap_or(path)
                } else {
                    path
                };
                match authority.rsplit_once('@') {
                    Some((_, host)) if over_http || scheme == "file" => {
                        format!("{scheme}://{host}{path}")
                    }
                    Some((user, host)) => format!(
                        "{scheme}://{}@{host}{path}",
                        user.split(':').next().unwrap_or(user)
                    ),
                    None => format!("{scheme}://{authority}{path}"),
                }
            }
            None => text.to_owned(),
        };
        let (scheme, rest) = public.split_once("://").unwrap_or(("file", &public));
        let host = rest.split('/').next().unwrap_or_default();
        let why = if text.trim().is_empty() {
            "it is empty"
        } else if text.starts_with('-') || host.starts_with('-') || host.contains("@-") {
            "it looks like a command-line option"
        } else if text.contains(char::is_control) {
            "it has a control character"
        } else if (host.contains("::") && !host.contains('['))
            || !matches!(
                &*scheme.to_lowercase(),
                "https" | "http" | "ssh" | "git+ssh" | "git" | "file"
            )
        {
            "git would run a helper program for it"
        } else {
            return Ok(Self {
                typed: text.to_owned(),
                public,
            });
        };
        Err(Invalid::new(
            format!("`{public}` is not a usable git URL: {why}"),
            "give an https, ssh or file URL, or a path",
        ))
    }
}

impl PartialEq for GitUrl {
    fn eq(&self, other: &Self) -> bool {
        self.public == other.public
    }
}

impl Eq for GitUrl {}

impl fmt::Display for GitUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.public)
    }
}

impl fmt::Debug for GitUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.public.fmt(f)
    }
}

/// A branch, tag or commit that git cannot take for an option or a refspec.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct GitRef(String);

stored_as_text!(GitRef, "^[^-+]");

impl GitRef {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for GitRef {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let is_odd = |c: char| c.is_whitespace() || c.is_control() || "~^:?*[\\".contains(c);
        if text.is_empty()
            || text.starts_with(['-', '+'])
            || text.contains(is_odd)
            || text.contains("..")
        {
            return Err(Invalid::new(
                format!("`{text}` is not a git ref"),
                "give a branch, a tag or a commit id",
            ));
        }
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for GitRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_never_displayed() {
        for (typed, shown) in [
            (
                "https://me:secret@example.com/a.git",
                "https://example.com/a.git",
            ),
            (
                "https://secret@example.com/a?token=secret",
                "https://example.com/a",
            ),
            ("ssh://git:secret@example.com/a", "ssh://git@example.com/a"),
            ("git@example.com:a/b.git", "git@example.com:a/b.git"),
        ] {
            assert_eq!(typed.parse::<GitUrl>().unwrap().to_string(), shown);
        }
    }

    #[test]
    fn options_and_helpers_are_refused() {
        for text in [
            "--upload-pack=x",
            "ssh://-oProxyCommand=x/a",
            "git@-oX:a",
            "ext::sh -c x",
            "fd://3",
            "",
        ] {
            assert!(text.parse::<GitUrl>().is_err(), "{text}");
        }
    }
}

#[cfg(test)]
mod properties {
    use super::*;
    use crate::base::properties::{seeded, survives_printing, text_of};
    use proptest::prelude::*;

    proptest! {
            #![proptest_config(seeded())]

            #[test]
            fn urls(scheme in "(https|HTTP|ssh|file|ext)://|", text in text_of("u:SECRET@¦@¦:¦/¦-¦::¦?¦#¦[¦://¦host")) {
                let typed = format!("{scheme}{text}");
                prop_assert!(survives_printing::<GitUrl>(&typed));
                if let Ok(url) = typed.parse::<GitUrl>() {
                    prop_assert!(!url.as_str().starts_with('-'));
                    let has_login = !scheme.is_empty() && text.starts_with("u:SECRET@") && text.matches("SECRET").count() == 1;
                    prop_assert!(!has_login || !url.redact(&typed).contains("SECRET"));
                }
            }
    }
}
