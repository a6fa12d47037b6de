//! Text that a command reads from stdin or from a file that the user names.

use std::io::Read;
use std::path::Path;

use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::files;

pub(super) fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    decode(Path::new("stdin"), bytes)
}

/// The name `-` stands for stdin.
pub(super) fn read_file(ctx: &Context, file: &Path) -> Result<String> {
    if file == Path::new("-") {
        return read_stdin();
    }
    let file = ctx.absolute(file);
    decode(&file, fs_err::read(&file)?)
}

fn decode(origin: &Path, bytes: Vec<u8>) -> Result<String> {
    Ok(files::without_bom(&files::text_of(origin, bytes)?).to_owned())
}

/// Asks a question on the terminal, and returns the line that answers it.
pub(super) fn ask(question: &str) -> Result<String> {
    super::output::question(question);
    let mut reply = String::new();
    std::io::stdin().read_line(&mut reply)?;
    Ok(reply.trim().to_owned())
}
