//! Joins a set-up's instruction files into one that needs no other.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::gather::ImportedSpace;
use crate::base::error::Result;
use crate::base::{files, limits};
use crate::space::document::Document;

/// How many `@path` mentions are followed from one file to the next. Harnesses go no further.
const MAX_HOPS: usize = 4;

struct Joiner<'a> {
    home: &'a Path,
    texts: Vec<String>,
    seen: HashSet<PathBuf>,
    skipped: Vec<String>,
}

impl ImportedSpace {
    pub fn add_instructions(&mut self, sources: &[PathBuf], home: &Path) -> Result<()> {
        let mut joiner = Joiner {
            home,
            texts: Vec::new(),
            seen: HashSet::new(),
            skipped: Vec::new(),
        };
        for source in sources {
            for file in self.find_files(source) {
                if files::is_markdown(&file.path) {
                    joiner.add(&file.path, 0)?;
                }
            }
        }
        self.skipped.extend(joiner.skipped);
        if !joiner.texts.is_empty() {
            self.add("AGENT.md", joiner.texts.join("\n\n") + "\n", false);
        }
        Ok(())
    }
}

impl Joiner<'_> {
    /// Adds a file, then those that it mentions as `@path`, which would lead nowhere from a space.
    fn add(&mut self, file: &Path, hops: usize) -> Result<()> {
        if !self.seen.insert(files::normalized(file)) {
            return Ok(());
        }
        let text = files::read_text(file, limits::DOCUMENT_BYTES)?.unwrap_or_default();
        let document = Document::parse(&text);
        let body = document.body.trim();
        if !body.is_empty() {
            // The joined file has no frontmatter, so a limit to some paths is put into words.
            self.texts.push(
                match document.text("paths").or_else(|| document.text("applyTo")) {
                    Some(scope) => format!("Only for files that match {scope}:\n\n{body}"),
                    None => body.to_owned(),
                },
            );
        }
        if hops >= MAX_HOPS {
            return Ok(());
        }

        // Every other piece between backticks is code, in which `@` mentions nothing.
        let outside_code = body.split('`').step_by(2);
        for word in outside_code.flat_map(str::split_whitespace) {
            let Some(mention) = word.strip_prefix('@') else {
                continue;
            };
            let mention = mention.trim_end_matches(['.', ',', ';', ':', ')']);
            let path = match mention.strip_prefix("~/") {
                Some(relative) => self.home.join(relative),
                None => file.with_file_name(mention),
            };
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
