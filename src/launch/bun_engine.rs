//! Bun's engine collects garbage and optimises code from the first moment, and most of that work
//! is lost on a harness's start. A run has it begin later.

use std::path::Path;

use super::program::{Program, version_of};
use super::{Launch, Plan};
use crate::base::context::Context;
use crate::base::error::Result;
use crate::base::{files, syntax};

const PREFIX: &str = "BUN_JSC_";

/// Bun 1.5.0 first collects at 8 MB, and optimises a function at a count of 1,000, and again at 64,000.
const OPTIONS: [(&str, u32); 5] = [
    ("BUN_JSC_largeHeapSize", 128 << 20),
    ("BUN_JSC_thresholdForOptimizeAfterWarmUp", 20_000),
    ("BUN_JSC_thresholdForOptimizeAfterLongWarmUp", 20_000),
    ("BUN_JSC_thresholdForOptimizeSoon", 20_000),
    ("BUN_JSC_thresholdForFTLOptimizeAfterWarmUp", 1_000_000),
];

/// Sets the options if the plan's program is Bun, or has it built in. Returns their variables,
/// which the adapter's bridge must keep from the programs that the harness starts.
pub(crate) fn tune(launch: &Launch, plan: &mut Plan) -> Result<Vec<&'static str>> {
    let mut names =
        (launch.ctx.var_names()).chain(launch.bundle.index.env.keys().map(String::as_str));
    let is_users_choice = names.any(|name| name.starts_with(PREFIX));
    // A subcommand may load no bridge.
    if is_users_choice || launch.site.is_subcommand() {
        return Ok(Vec::new());
    }
    match plan.program.first() {
        Some(program) if takes_options(launch.ctx, program.as_ref())? => {}
        _ => return Ok(Vec::new()),
    }
    for (name, value) in OPTIONS {
        plan.set(name, value);
    }
    Ok(OPTIONS.map(|(name, _)| name).to_vec())
}

/// A bridge's script, with what makes its changes to the environment hold for `Bun.spawn` too.
pub(crate) fn bridge(source: &str) -> String {
    [source, include_str!("bun_spawn.js")].concat()
}

/// Bun refuses to start with an option that it has dropped, so each file is tried once.
fn takes_options(ctx: &Context, path: &Path) -> Result<bool> {
    let program = Program::direct(path.to_owned());
    if program.may_be_launcher()? {
        return Ok(false);
    }
    let settings = OPTIONS.map(|(name, value)| format!("{name}={value}"));
    let record = program.record_file(ctx, &settings.concat())?;
    if let Some(known) = syntax::read_cache(&record)? {
        return Ok(known);
    }
    let mut words = ["/usr/bin/env", "BUN_BE_BUN=1"].map(str::to_owned).to_vec();
    words.extend(settings.into_iter().chain(program.words));
    // The first two keep the project's files out. `--version` alone would not start the engine.
    words.extend(
        [
            "--no-env-file",
            "--config=/dev/null",
            "--print=Bun.version",
            "--",
        ]
        .map(str::to_owned),
    );
    let answer =
        version_of(&words).inspect_err(|error| tracing::debug!("no options for Bun: {error}"));
    if let Err(error) = files::replace(&record, answer.is_ok().to_string()) {
        tracing::debug!("the next run will try Bun's options again: {error}");
    }
    Ok(answer.is_ok())
}
