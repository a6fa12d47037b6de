//! A change as text. All of it goes to a file, and as much as fits into the prompt.

use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::os;
use crate::store::git::Git;

/// Codex refuses input above 1 MiB, and a target may add to the prompt.
const PROMPT_BYTES: usize = 900_000;
const SUMMARY_BYTES: usize = 40_000;
const UNTRACKED_BYTES: u64 = 24 * 1024;
const FILE: &str = "full.diff";

/// One file's part of the change.
struct Section {
    heading: &'static str,
    name: String,
    offset: u64,
    length: usize,
}

pub(super) struct Material {
    file: BufWriter<std::fs::File>,
    /// Where the reviewer will find the file.
    shown: PathBuf,
    written: u64,
    summaries: String,
    sections: Vec<Section>,
}

impl Material {
    pub fn new(dir: &Path, final_dir: &Path) -> Result<Self> {
        fs_err::create_dir_all(dir)?;
        let file = fs_err::OpenOptions::new()
            .read(true)
            .write(true)
            .create_new(true)
            .open(dir.join(FILE))?
            .into_file();
        Ok(Self {
            file: BufWriter::new(file),
            shown: final_dir.join(FILE),
            written: 0,
            summaries: String::new(),
            sections: Vec::new(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.sections.is_empty()
    }

    fn begin(&mut self, heading: &'static str, name: String) {
        self.sections.push(Section {
            heading,
            name,
            offset: self.written,
            length: 0,
        });
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.written += bytes.len() as u64;
        self.sections
            .last_mut()
            .into_iter()
            .for_each(|section| section.length += bytes.len());
        Ok(self.file.write_all(bytes)?)
    }

    pub fn summary(&mut self, heading: &str, git: &Git) -> Result<()> {
        self.summaries += &format!("\n## {heading}\n{}\n", cut(&git.text()?, SUMMARY_BYTES));
        Ok(())
    }

    pub fn diff(&mut self, heading: &'static str, git: Git, what: &[&str]) -> Result<()> {
        let flags = [
            "diff",
            "--no-color",
            "--no-ext-diff",
            "--no-textconv",
            "--submodule=short",
            "--src-prefix=a/",
            "--dst-prefix=b/",
        ];
        // Warnings about line ends could fill the pipe that nobody reads yet.
        let mut child = git
            .config("core.safecrlf=false")
            .args(flags)
            .args(what)
            .arg("--")
            .stream()?;
        if let Some(stdout) = child.stdout.take() {
            let (mut reader, mut piece, mut is_line_start) =
                (BufReader::new(stdout), Vec::new(), true);
            while reader
                .by_ref()
                .take(1 << 16)
                .read_until(b'\n', &mut piece)?
                > 0
            {
                if is_line_start && piece.starts_with(b"diff --") {
                    let header = String::from_utf8_lossy(&piece);
                    self.begin(
                        heading,
                        header
                            .trim_end()
                            .rsplit_once(" b/")
                            .map_or(header.trim_end(), |(_, name)| name)
                            .to_owned(),
                    );
                }
                self.write(&piece)?;
                is_line_start = piece.ends_with(b"\n");
                piece.clear();
            }
        }
        let output = child.wait_with_output()?;
        if output.status.success() {
            Ok(())
        } else {
            Err(Error::unsorted(format!(
                "`git diff` failed: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            )))
        }
    }

    /// A link is never followed: it may lead out of the repository.
    pub fn untracked(&mut self, top: &Path, name: &Path) -> Result<()> {
        let file = top.join(name);
        let Some(metadata) = files::optional(fs_err::symlink_metadata(&file))? else {
            return Ok(());
        };
        let content = match metadata {
            _ if metadata.is_symlink() => Err("a symbolic link".to_owned()),
            _ if !metadata.is_file() => Err("not a regular file".to_owned()),
            _ if metadata.len() > UNTRACKED_BYTES => {
                Err(format!("{} bytes; read it yourself", metadata.len()))
            }
            _ => std::fs::read(&file)
                .map_err(|error| error.to_string())
                .and_then(|bytes| {
                    if bytes.iter().take(4096).any(|byte| *byte == 0) {
                        Err("binary".to_owned())
                    } else {
                        Ok(bytes)
                    }
                }),
        };
        self.begin("Untracked", name.display().to_string());
        self.write(format!("=== {}\n", name.display()).as_bytes())?;
        self.write(&content.unwrap_or_else(|why| format!("(skipped: {why})").into_bytes()))?;
        self.write(b"\n")
    }

    /// The prompt, and the files that it leaves out. The largest go first.
    pub fn prompt(mut self, head: &str) -> Result<(String, Vec<String>)> {
        self.file.flush()?;
        let mut prompt = format!("{}{}", cut(head, 2 * SUMMARY_BYTES), self.summaries);
        let mut room = PROMPT_BYTES.saturating_sub(prompt.len() + SUMMARY_BYTES);
        let mut by_size: Vec<(usize, &Section)> = self.sections.iter().enumerate().collect();
        by_size.sort_by_key(|(_, section)| section.length);
        let (mut kept, mut left_out) = (std::collections::BTreeMap::new(), Vec::new());
        for (position, section) in by_size {
            let mut bytes = vec![
                0;
                if section.length <= room {
                    section.length
                } else {
                    0
                }
            ];
            os::fs::read_at(self.file.get_ref(), &mut bytes, section.offset)?;
            match Some(String::from_utf8_lossy(&bytes).into_owned())
                .filter(|text| !text.is_empty() && text.len() <= room)
            {
                Some(text) => {
                    room -= text.len();
                    kept.insert(position, (section.heading, text));
                }
                None => left_out.push(section.name.clone()),
            }
        }
        left_out.reverse();
        if !left_out.is_empty() {
            prompt += &format!(
                "\n## Left out for size\nThe whole change is in {}. Read these there:\n{}\n",
                self.shown.display(),
                cut(&left_out.join("\n"), SUMMARY_BYTES)
            );
        }
        let mut current = "";
        for (heading, text) in kept.into_values() {
            if std::mem::replace(&mut current, heading) != heading {
                prompt += &format!("\n## {heading}\n");
            }
            prompt += &text;
        }
        Ok((prompt, left_out))
    }
}

fn cut(text: &str, limit: usize) -> String {
    let (kept, rest) = text.split_at(text.floor_char_boundary(limit));
    if rest.is_empty() {
        kept.to_owned()
    } else {
        format!("{kept}\n(and {} more lines)", rest.lines().count())
    }
}
