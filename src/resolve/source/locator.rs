//! What people paste: `owner/repo`, a git URL, or a browser's link to a folder.

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::model::id::InnerPath;
use crate::model::targets::Source;
use crate::model::url::{GitRef, GitUrl};
use crate::store::git::Git;

/// `owner/repo` means GitHub, and `host.name/owner/repo` means https.
pub(super) fn expand_shorthand(text: &str) -> String {
    let parts: Vec<&str> = text.trim_end_matches('/').split('/').collect();
    let is_word = |part: &&str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    match parts[..] {
        [_, _] if parts.iter().all(is_word) => format!("https://github.com/{}", parts.join("/")),
        [host, _, _, ..] if is_word(&host) && host.contains('.') => format!("https://{text}"),
        _ => text.to_owned(),
    }
}

/// Whether an argument can only be meant as a repository.
pub(crate) fn looks_like_one(text: &str) -> bool {
    text.contains("://")
        || expand_shorthand(text) != text
        || text
            .split_once(':')
            .is_some_and(|(host, _)| host.contains('@'))
}

pub(crate) fn parse(ctx: &Context, text: &str, reference: Option<GitRef>) -> Result<Source> {
    let text = text.trim();
    let local = ctx.absolute(text.as_ref());
    if !text.is_empty()
        && !text.contains("://")
        && local.is_dir()
        && (local.join(".git").exists() || !looks_like_one(text))
    {
        return Ok(Source {
            git: format!("file://{}", local.display()).parse()?,
            reference,
            path: None,
        });
    }
    let text = expand_shorthand(text);
    if !text.is_empty() && !text.contains(':') && !text.starts_with('-') && !local.exists() {
        return Err(Error::unsorted(format!(
            "`{text}` is neither a folder nor a repository's address"
        ))
        .hint(
            "write `owner/repo NAME --ref REF`, or give a git URL or a browser's link to a folder",
        ));
    }
    let Some((repository, rest)) = split_browser_link(&text) else {
        return Ok(Source {
            git: text.trim_end_matches('/').parse()?,
            reference,
            path: None,
        });
    };
    let git: GitUrl = repository.parse()?;
    let rest = percent_encoding::percent_decode_str(rest.split(['?', '#']).next().unwrap_or(rest))
        .decode_utf8_lossy();
    let (branch, path) = split_branch(ctx, &git, rest.trim_end_matches('/'))?;
    let mut path: InnerPath = path.parse()?;
    if text.contains("/blob/") {
        path = InnerPath::new(path.parent().unwrap_or(&path)).unwrap_or_default();
    }
    let reference = reference.map_or_else(|| branch.parse(), Ok)?;
    Ok(Source {
        git,
        reference: Some(reference),
        path: (!path.as_os_str().is_empty()).then_some(path),
    })
}

/// The repository's URL, and the `REF/PATH` after `/tree/` or its like on other hosts.
fn split_browser_link(url: &str) -> Option<(&str, &str)> {
    let after_repository = url
        .match_indices('/')
        .nth(4)
        .filter(|_| url.contains("://"))?
        .0;
    let markers = [
        "/-/tree/",
        "/-/blob/",
        "/tree/",
        "/blob/",
        "/src/branch/",
        "/src/tag/",
        "/src/commit/",
    ];
    let found = markers.iter().filter_map(|marker| {
        Some((
            after_repository + url[after_repository..].find(marker)?,
            marker.len(),
        ))
    });
    found
        .min()
        .map(|(start, length)| (&url[..start], &url[start + length..]))
}

/// A branch's name may have slashes too, so only the remote knows where the path begins.
fn split_branch<'a>(ctx: &Context, url: &GitUrl, rest: &'a str) -> Result<(&'a str, &'a str)> {
    let Some(simplest) = rest.split_once('/') else {
        return Ok((rest, ""));
    };
    if ctx.offline || ["main", "master"].contains(&simplest.0) {
        return Ok(simplest);
    }
    let listed = Git::new(ctx, &ctx.cwd)
        .args(["ls-remote", "--heads", "--tags", "--", url.as_str()])
        .run_networked(&format!("Asking {url}"), Some(url))?;
    let listed = listed.map_err(|complaint| Git::unreachable(url, &complaint))?;
    let names = String::from_utf8_lossy(&listed);
    let split = |name: &str| {
        rest.strip_prefix(name)
            .filter(|path| path.is_empty() || path.starts_with('/'))
            .map(|path| (&rest[..name.len()], path.trim_start_matches('/')))
    };
    Ok(names
        .lines()
        .filter_map(|line| line.splitn(3, '/').nth(2))
        .find_map(split)
        .unwrap_or(simplest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_shorthands_and_browser_links() {
        assert_eq!(
            expand_shorthand("owner/repo.js"),
            "https://github.com/owner/repo.js"
        );
        assert_eq!(expand_shorthand("./owner/repo"), "./owner/repo");
        assert_eq!(
            split_browser_link("https://example.com/a/tree/tree/main/x"),
            Some(("https://example.com/a/tree", "main/x"))
        );
        assert_eq!(
            split_browser_link("https://example.com/a/b/c/-/tree/v1/x"),
            Some(("https://example.com/a/b/c", "v1/x"))
        );
        assert_eq!(split_browser_link("https://example.com/a/b"), None);
    }
}
