//! The client's messages, each of which the transport reads whole.

use std::io;
use std::pin::Pin;
use std::task::{Context as Task, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};

use crate::base::context::Context;
use crate::base::limits;

/// A stream that fails once a line is past the limit, which ends the session.
pub(super) struct LimitedLines<R> {
    stream: R,
    ctx: Context,
    line_bytes: u64,
}

impl<R> LimitedLines<R> {
    pub fn new(ctx: &Context, stream: R) -> Self {
        Self {
            stream,
            ctx: ctx.clone(),
            line_bytes: 0,
        }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for LimitedLines<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Task<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let Err(error) = limits::check_size("a message", self.line_bytes, limits::RECORD_BYTES) {
            self.ctx.warn(&error);
            return Poll::Ready(Err(io::Error::other(error.to_string())));
        }
        let start = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(task, buffer))?;
        let read = &buffer.filled()[start..];
        self.line_bytes = match read.iter().rev().position(|byte| *byte == b'\n') {
            Some(since_end) => since_end as u64,
            None => self.line_bytes + read.len() as u64,
        };
        Poll::Ready(Ok(()))
    }
}
