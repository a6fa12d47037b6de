//! An answer that must fit a JSON Schema. Any harness may let prose through, so asp checks it.

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use serde_json::Value;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, limits};

/// The schema's address, against which its references are resolved.
const LOCATION: &str = "asp:/schema.json";
const MAX_REASON_CHARS: usize = 2000;

pub(crate) struct AnswerSchema {
    source: Value,
    compiled: Schemas,
    index: SchemaIndex,
    allows_prose: bool,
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
            allows_prose: true,
        })
    }

    /// For an agent that reads a stranger's text. A code block among its words may be a quotation.
    pub fn without_prose(mut self) -> Self {
        self.allows_prose = false;
        self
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
        let value = serde_json::from_str(self.code_block(answer).unwrap_or(answer))
            .map_err(|error| format!("it is not JSON ({error})"))?;
        if let Err(error) = self.compiled.validate(&value, self.index) {
            return Err(reason(&error));
        }
        Ok(value)
    }

    /// Models often put JSON in a Markdown code block, whatever they are told. With another block or
    /// other JSON beside it, nothing says which one is the answer.
    fn code_block<'a>(&self, answer: &'a str) -> Option<&'a str> {
        let (before, rest) = answer.split_once("```")?;
        let (block, after) = rest.split_once('\n')?.1.split_once("\n```")?;
        let is_harmless = |prose: &str| {
            prose.is_empty()
                || (self.allows_prose && !prose.contains('{') && !prose.contains("```"))
        };
        let starts_a_line = before.is_empty() || before.ends_with('\n');
        (starts_a_line && is_harmless(before) && is_harmless(after)).then_some(block)
    }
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
