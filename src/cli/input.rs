//! Text that a command reads from stdin or from a file that the user names.

use std::io::{BufRead, Read};
use std::path::Path;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::{files, limits};

pub(super) fn read_stdin() -> Result<String> {
    read_stdin_up_to(limits::RECORD_BYTES)
}

/// What a harness hands to a hook. A refusal would let the call pass unguarded, so the limit is
/// far beyond what a model can write.
pub(super) fn read_payload() -> Result<String> {
    read_stdin_up_to(limits::WORK_BYTES)
}

fn read_stdin_up_to(limit: u64) -> Result<String> {
    let bytes = limits::read_stream("stdin", std::io::stdin(), limit)?;
    decode(Path::new("stdin"), bytes)
}

/// The name `-` stands for stdin.
pub(super) fn read_file(ctx: &Context, file: &Path) -> Result<String> {
    if file == Path::new("-") {
        return read_stdin();
    }
    let file = ctx.absolute(file);
    decode(&file, limits::read_file(&file, limits::RECORD_BYTES)?)
}

fn decode(origin: &Path, bytes: Vec<u8>) -> Result<String> {
    Ok(files::without_bom(&files::text_of(origin, bytes)?).to_owned())
}

/// Asks a question on the terminal, and returns the line that answers it.
pub(super) fn ask(question: &str) -> Result<String> {
    super::output::question(question);
    let mut reply = String::new();
    std::io::stdin()
        .lock()
        .take(limits::CONFIG_BYTES)
        .read_line(&mut reply)?;
    Ok(reply.trim().to_owned())
}
