//! `asp mcp`: delegation as tools, over stdio.

mod tools;

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::base::context::Context;
use crate::base::error::{Error, Result};
use crate::base::os::process_tree;
use crate::delegate::subagent;
use crate::{Access, Cancel};
use tools::Call;

/// Pi gives up on a call after a minute without progress.
const HEARTBEAT: std::time::Duration = std::time::Duration::from_secs(10);

struct Server {
    ctx: Context,
    /// Each running call holds a clone, so that the server can wait for them all.
    calls: Arc<()>,
    shutdown: Cancel,
}

/// Serves until the client closes stdin or `shutdown` is set. A child gets at most `ceiling`.
pub(crate) fn serve(ctx: &Context, ceiling: Option<Access>, shutdown: &Cancel) -> Result<()> {
    let inherited = subagent::ceiling(ctx);
    let ceiling = ceiling
        .or(inherited)
        .unwrap_or(Access::Edit)
        .min(inherited.unwrap_or(Access::Yolo));
    let mut ctx = ctx.clone().with_var(
        crate::harness::launch::ACCESS_VARIABLE,
        &crate::base::wording::variant_name(ceiling),
    );
    ctx.attended = false;
    let (runtime, calls) = (
        tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()?,
        Arc::new(()),
    );
    let server = Server {
        ctx,
        calls: calls.clone(),
        shutdown: shutdown.clone(),
    };
    let served = runtime.block_on(async {
        let session = async {
            let running = server
                .serve(rmcp::transport::stdio())
                .await
                .map_err(|error| error.to_string())?;
            running
                .waiting()
                .await
                .map(drop)
                .map_err(|error| error.to_string())
        };
        let served = tokio::select! {
            served = session => served,
            () = until(shutdown) => Ok(()),
        };
        shutdown.cancel();
        // Calls that were waited for end with their client. Background jobs go on.
        let deadline = tokio::time::Instant::now() + std::time::Duration::from_secs(20);
        while Arc::strong_count(&calls) > 1 && tokio::time::Instant::now() < deadline {
            tokio::time::sleep(process_tree::POLL).await;
        }
        served
    });
    // The thread that reads stdin may never return.
    runtime.shutdown_background();
    served.map_err(|cause| {
        Error::unsorted(format!("the MCP session failed: {cause}"))
            .hint("`asp mcp` is meant to be started by an agent")
    })
}

async fn until(cancel: &Cancel) {
    while !cancel.is_cancelled() {
        tokio::time::sleep(5 * process_tree::POLL).await;
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("asp", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::list()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (cancel, (sender, mut lines)) = (Cancel::new(), tokio::sync::mpsc::channel(64));
        // Progress that the client is too slow for is dropped.
        let call = Call {
            ctx: self.ctx.clone(),
            cancel: cancel.clone(),
            progress: Box::new(move |line| drop(sender.try_send(line))),
        };
        let running = self.calls.clone();
        let work = tokio::task::spawn_blocking(move || {
            let _running = running;
            call.answer(&request.name, request.arguments.unwrap_or_default())
        });
        let (token, mut count) = (context.meta.get_progress_token(), 0.0);
        loop {
            tokio::select! {
                line = tokio::time::timeout(HEARTBEAT, lines.recv()) => {
                    let Some(line) = line.unwrap_or_else(|_| Some("still working".to_owned())) else { break };
                    count += 1.0;
                    let progress = token.clone().map(|token| ProgressNotificationParam::new(token, count));
                    if let Some(progress) = progress
                        && context.peer.notify_progress(progress.with_message(line)).await.is_err()
                    {
                        cancel.cancel();
                    }
                }
                () = context.ct.cancelled(), if !cancel.is_cancelled() => cancel.cancel(),
                () = until(&self.shutdown), if !cancel.is_cancelled() => cancel.cancel(),
            }
        }
        let result = match work
            .await
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?
        {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.with_hints())]),
        };
        Ok(result.into())
    }
}
