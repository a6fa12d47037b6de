//! Launch options that a manifest can store.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::stored_as_text;
use crate::base::invalid::Invalid;
use crate::base::wording::choices;

/// A coding agent that asp can launch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) enum HarnessId {
    #[default]
    Claude,
    ClaudeAgentSdk,
    Codex,
    Pi,
    PiSdk,
    Copilot,
}

stored_as_text!(
    HarnessId,
    "^(claude|claude-agent-sdk|codex|pi|pi-sdk|copilot)$"
);

impl HarnessId {
    pub const ALL: [Self; 6] = [
        Self::Claude,
        Self::ClaudeAgentSdk,
        Self::Codex,
        Self::Pi,
        Self::PiSdk,
        Self::Copilot,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::ClaudeAgentSdk => "claude-agent-sdk",
            Self::Codex => "codex",
            Self::Pi => "pi",
            Self::PiSdk => "pi-sdk",
            Self::Copilot => "copilot",
        }
    }

    /// The harness that an SDK variant is built on.
    pub fn base(self) -> Self {
        match self {
            Self::ClaudeAgentSdk => Self::Claude,
            Self::PiSdk => Self::Pi,
            other => other,
        }
    }
}

impl FromStr for HarnessId {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        // The original's `describe` spells it without the maker.
        let name = if text == "agent-sdk" {
            "claude-agent-sdk"
        } else {
            text
        };
        (Self::ALL
            .into_iter()
            .find(|id| id.as_str().eq_ignore_ascii_case(name)))
        .ok_or_else(|| {
            Invalid::new(
                format!("unknown harness `{text}`"),
                choices(text, Self::ALL.map(Self::as_str)),
            )
        })
    }
}

impl fmt::Display for HarnessId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Configuration outside the target that a run can let in.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
