//! Launch options that a manifest can store.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Configuration outside the target that a run can let in.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scope {
    /// What the project's checkout holds for the harness.
    Project,
    /// The user's own configuration of the harness.
    User,
    /// The user's uncommitted settings for this project.
    Local,
}

impl Scope {
    pub const ALL: [Self; 3] = [Self::Project, Self::User, Self::Local];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Project => "project",
            Self::User => "user",
            Self::Local => "local",
        }
    }
}

/// The folder in which a run starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Workdir {
    /// The folder of the project's manifest.
    Root,
    /// The folder in which the command was typed.
    Here,
}

/// Options for Claude Code.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ClaudeOptions {
    pub model: Option<String>,
    pub permission_mode: Option<String>,
    /// Further arguments for the harness.
    pub args: Option<Vec<String>>,
}

impl ClaudeOptions {
    pub fn or(self, fallback: &Self) -> Self {
        let fallback = fallback.clone();
        Self {
            model: self.model.or(fallback.model),
            permission_mode: self.permission_mode.or(fallback.permission_mode),
            args: self.args.or(fallback.args),
        }
    }
}

/// Options for Codex.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CodexOptions {
    pub model: Option<String>,
    pub profile: Option<String>,
    pub approval_policy: Option<ApprovalPolicy>,
    pub sandbox_mode: Option<SandboxMode>,
    pub model_reasoning_effort: Option<String>,
    pub model_reasoning_summary: Option<ReasoningSummary>,
    pub status_line: Option<Vec<String>>,
}

impl CodexOptions {
    pub fn or(self, fallback: &Self) -> Self {
        let fallback = fallback.clone();
        Self {
            model: self.model.or(fallback.model),
            profile: self.profile.or(fallback.profile),
            approval_policy: self.approval_policy.or(fallback.approval_policy),
            sandbox_mode: self.sandbox_mode.or(fallback.sandbox_mode),
            model_reasoning_effort: self
                .model_reasoning_effort
                .or(fallback.model_reasoning_effort),
            model_reasoning_summary: self
                .model_reasoning_summary
                .or(fallback.model_reasoning_summary),
            status_line: self.status_line.or(fallback.status_line),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ApprovalPolicy {
    Untrusted,
    OnFailure,
    OnRequest,
    Never,
}

/// From the narrowest to the widest.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SandboxMode {
    ReadOnly,
    WorkspaceWrite,
    DangerFullAccess,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ReasoningSummary {
    Auto,
    Concise,
    Detailed,
    None,
}
