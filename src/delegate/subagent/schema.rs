//! An answer that must fit a JSON Schema. Any harness may let prose through, so asp checks it.

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use serde_json::Value;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, limits};

/// The schema's address, against which its references are resolved.
const LOCATION: &str = "asp:/schema.json";
const MAX_REASON_CHARS: usize = 2000;

pub(super) struct AnswerSchema {
    source: Value,
    compiled: Schemas,
    index: SchemaIndex,
}

impl AnswerSchema {
    pub fn new(source: &Value) -> Result<Self> {
        limits::check_size(
            "the schema",
            source.to_string().len() as u64,
            limits::CONFIG_BYTES,
        )?;
        let mut compiler = Compiler::new();
        // With no loader for any scheme, a reference can reach neither a file nor the network.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let mut compiled = Schemas::new();
        let unusable = |error| {
            let message = format!("the schema is not a usable JSON Schema: {}", reason(&error));
            Error::new(ErrorKind::InvalidFile, message)
                .hint("correct it; a `$ref` may point only into the schema itself")
        };
        compiler
            .add_resource(LOCATION, source.clone())
            .map_err(unusable)?;
        let index = compiler
            .compile(LOCATION, &mut compiled)
            .map_err(unusable)?;
        Ok(Self {
            source: source.clone(),
            compiled,
            index,
        })
    }

    /// What tells the model of the schema.
    pub fn instruction(&self) -> String {
        format!(
            "Your final message must be one JSON value that fits this JSON Schema, and nothing \
             else:\n{}",
            self.source
        )
    }

    /// The value in an answer, or why there is none that fits.
    pub fn check(&self, answer: &str) -> Result<Value, String> {
        let answer = files::without_bom(answer.trim());
        let value = serde_json::from_str(answer)
            .or_else(|error| last_code_block(answer).map_or(Err(error), serde_json::from_str))
            .map_err(|error| format!("it is not JSON ({error})"))?;
        if let Err(error) = self.compiled.validate(&value, self.index) {
            return Err(reason(&error));
        }
        Ok(value)
    }
}

/// Models often put JSON in a Markdown code block, whatever they are told.
fn last_code_block(text: &str) -> Option<&str> {
    let (before_end, _) = text.rsplit_once("\n```")?;
    let start = before_end
        .rfind("\n```")
        .or(before_end.starts_with("```").then_some(0))?;
    Some(before_end[start + 1..].split_once('\n')?.1)
}

/// An error with all its causes, on one line.
fn reason(error: &impl std::fmt::Display) -> String {
    let text = format!("{error:#}").replace(LOCATION, "");
    let mut lines: Vec<&str> = text
        .lines()
        .map(|line| line.trim_start_matches([' ', '-']))
        .collect();
    // Where there are causes, the first line only announces them.
    if lines.len() > 1 {
        lines.remove(0);
    }
    lines.join("; ").chars().take(MAX_REASON_CHARS).collect()
}
