//! Joins a set-up's instruction files into one that needs no other.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::gather::Gathered;
use crate::base::error::Result;
use crate::base::{files, limits};
use crate::space::document::Document;

/// Claude Code follows `@path` no further.
const MOST_HOPS: usize = 4;

struct Joined<'a> {
    home: &'a Path,
    texts: Vec<String>,
    seen: HashSet<PathBuf>,
    skipped: Vec<String>,
}

impl Gathered {
    pub fn instructions(&mut self, sources: &[PathBuf], home: &Path) -> Result<()> {
        let mut joined = Joined {
            home,
            texts: Vec::new(),
            seen: HashSet::new(),
            skipped: Vec::new(),
        };
        for source in sources {
            self.walk(source)
                .iter()
                .filter(|(_, file)| files::is_markdown(file))
                .try_for_each(|(_, file)| joined.add(file, 0))?;
        }
        self.skipped.extend(joined.skipped);
        if !joined.texts.is_empty() {
            self.add("AGENT.md", joined.texts.join("\n\n") + "\n", false);
        }
        Ok(())
    }
}

impl Joined<'_> {
    /// Adds a file, then those that it mentions as `@path`, which would lead nowhere from a space.
    fn add(&mut self, file: &Path, hops: usize) -> Result<()> {
        if !self.seen.insert(files::normalized(file)) {
            return Ok(());
        }
        let document =
            Document::parse(&files::read_text(file, limits::DOCUMENT_BYTES)?.unwrap_or_default());
        let body = document.body.trim();
        let scope = document.text("paths").or_else(|| document.text("applyTo"));
        let heading = scope
            .map(|scope| format!("Only for files that match {scope}:\n\n"))
            .unwrap_or_default();
        self.texts
            .extend((!body.is_empty()).then(|| heading + body));

        let outside_code = body.split('`').step_by(2).flat_map(str::split_whitespace);
        for mention in outside_code
            .filter_map(|word| word.strip_prefix('@'))
            .filter(|_| hops < MOST_HOPS)
        {
            let mention = mention.trim_end_matches(['.', ',', ';', ':', ')']);
            let path = mention.strip_prefix("~/").map_or_else(
                || file.with_file_name(mention),
                |inner| self.home.join(inner),
            );
            if path.is_file() && files::is_markdown(&path) {
                self.add(&path, hops + 1)?;
            } else if path.is_file() {
                self.skipped.push(format!(
                    "`@{mention}` in {}: only Markdown files are joined",
                    file.display()
                ));
            }
        }
        Ok(())
    }
}
