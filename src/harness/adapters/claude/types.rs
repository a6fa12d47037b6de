//! The types of Claude Code's settings, from `Settings` in its SDK.
//!
//! Claude Code 2.1.358 drops a whole file for one value of the wrong type. A launch merges every
//! scope into one file, so a slip in a project's settings would cost the user's login and rules.

use serde_json::Value;

use crate::base::error::{Error, ErrorKind, Result};
use crate::harness::ambient::{Class, Fate, Settings};
use crate::harness::launch::Launch;

/// Shuts out each setting that has the wrong type.
pub(super) fn mark_mistyped(settings: &mut Settings) {
    for entry in &mut settings.entries {
        if entry.is_kept()
            && let Some(expected) = mismatch(&entry.key(), &entry.value)
        {
            entry.fate = Fate::Mistyped(expected);
        }
    }
}

/// Names the mistyped settings. One that was meant as a restriction stops the launch.
pub(super) fn report_mistyped(launch: &Launch, settings: &Settings) -> Result<()> {
    for entry in &settings.entries {
        let Fate::Mistyped(expected) = entry.fate else {
            continue;
        };
        let setting = format!("`{}` in {}", entry.key(), entry.file.path.display());
        if entry.class == Class::Restriction {
            let message = format!("{setting} must be {expected}");
            return Err(Error::new(ErrorKind::InvalidFile, message)
                .hint("correct it, since Claude Code would not apply this restriction"));
        }
        launch.ctx.warn(format!("{setting} is {}", entry.fate));
    }
    Ok(())
}

/// What the value of `key` must be, if it is something else.
///
/// `cleanupPeriodDays` is left for Claude Code to refuse: without the key, it would delete history
/// after its default of 30 days.
fn mismatch(key: &str, value: &Value) -> Option<&'static str> {
    if !value.is_boolean() && BOOLEANS.contains(&key) {
        Some("true or false")
    } else if value != "disable" && BANS.contains(&key) {
        Some("\"disable\"")
    } else if !value.is_string() && STRINGS.contains(&key) {
        Some("a string")
    } else if !value.is_array() && LISTS.contains(&key) {
        Some("a list")
    } else if !value.is_object() && OBJECTS.contains(&key) {
        Some("an object")
    } else {
        None
    }
}

const BANS: &[&str] = &[
    "disableAutoMode",
    "disableDeepLinkRegistration",
    "permissions.disableAutoMode",
    "permissions.disableBypassPermissionsMode",
];

const OBJECTS: &[&str] = &[
    "env",
    "sandbox",
    "statusLine",
    "subagentStatusLine",
    "worktree",
];

const LISTS: &[&str] = &[
    "allowedHttpHookUrls",
    "appendPlugins",
    "availableModels",
    "claudeMdExcludes",
    "companyAnnouncements",
    "deniedModels",
    "disabledMcpjsonServers",
    "enabledMcpjsonServers",
    "gatewayInternalNetworks",
    "httpHookAllowedEnvVars",
    "permissions.additionalDirectories",
    "permissions.blockReadsExemptPaths",
    "permissions.workingDirectoriesAsGiven",
    "permissions.workingDirectoriesExclude",
    "pluginSuggestionMarketplaces",
    "prependPlugins",
    "sandbox.excludedCommands",
];

const STRINGS: &[&str] = &[
    "$schema",
    "advisorModel",
    "agent",
    "apiKeyHelper",
    "askUserQuestionTimeout",
    "attributionProject",
    "autoMemoryDirectory",
    "autoUpdatesChannel",
    "availableModelsMatch",
    "awsAuthRefresh",
    "awsCredentialExport",
    "claudeMd",
    "crossSessionInbound",
    "customHeadersHelper",
    "daemonColdStart",
    "defaultShell",
    "defaultView",
    "desktopMcpServersListScope",
    "dialogExpiry",
    "downloadsMirrorUrl",
    "editorMode",
    "effortLevel",
    "feedbackDrafts",
    "forceLoginGatewayUrl",
    "forceLoginMethod",
    "gcpAuthRefresh",
    "keybindingFlavor",
    "language",
    "lockedEffortLevel",
    "managedSourcesBehavior",
    "maxEffortLevel",
    "minimumVersion",
    "model",
    "otelHeadersHelper",
    "outputStyle",
    "parentSettingsBehavior",
    "permissions.defaultMode",
    "plansDirectory",
    "pluginTrustMessage",
    "prUrlTemplate",
    "preferredNotifChannel",
    "processWrapper",
    "promptCacheTtl",
    "proxyAuthHelper",
    "requiredMaximumVersion",
    "requiredMinimumVersion",
    "sandbox.bwrapPath",
    "sandbox.limits",
    "sandbox.socatPath",
    "subagentPromptCacheTtl",
    "teammateMode",
    "timeZone",
    "tui",
    "viewMode",
    "workflowSizeGuideline",
];

const BOOLEANS: &[&str] = &[
    "agentPushNotifEnabled",
    "allowAllClaudeAiMcps",
    "allowClaudeInChromeWithManagedMcp",
    "allowManagedHooksOnly",
    "allowManagedMcpServersOnly",
    "allowManagedPermissionRulesOnly",
    "allowNestedModelAccessUnderForceLogin",
    "alwaysThinkingEnabled",
    "autoCompactEnabled",
    "autoContinueAtUsageLimit",
    "autoDreamEnabled",
    "autoMemoryEnabled",
    "autoScrollEnabled",
    "autoUploadSessions",
    "bashEditDiffEnabled",
    "channelsEnabled",
    "disableAgentView",
    "disableAllHooks",
    "disableArtifact",
    "disableBundledSkills",
    "disableClaudeAiConnectors",
    "disableCommandPluginSources",
    "disableRemoteControl",
    "disableReplyCheck",
    "disableSideloadFlags",
    "disableSkillShellExecution",
    "disableWindowsBashCommandSplit",
    "disableWorkflows",
    "emojiCompletionEnabled",
    "enableAllProjectMcpServers",
    "enableArtifact",
    "enableWorkflows",
    "enforceAvailableModels",
    "fastMode",
    "fastModePerSessionOptIn",
    "fileCheckpointingEnabled",
    "forceRemoteSettingsRefresh",
    "idleCompaction",
    "includeCoAuthoredBy",
    "includeGitInstructions",
    "inputNeededNotifEnabled",
    "isolatePeerMachines",
    "permissions.blockReadsOutsideWorkingDirectories",
    "permissions.blockWritesOutsideWorkingDirectories",
    "permissions.denyInsteadOfPrompting",
    "permissions.webFetchAllowRulesSkipAsk",
    "precomputeCompactionEnabled",
    "prefersReducedMotion",
    "promptSuggestionEnabled",
    "remoteControlAtStartup",
    "respectGitignore",
    "respondToBashCommands",
    "sandbox.allowAppleEvents",
    "sandbox.allowManagedExcludedCommandsOnly",
    "sandbox.allowNestedUserNamespaces",
    "sandbox.allowNewRepositories",
    "sandbox.allowUnsandboxedCommands",
    "sandbox.autoAllowBashIfSandboxed",
    "sandbox.enableWeakerNestedSandbox",
    "sandbox.enableWeakerNetworkIsolation",
    "sandbox.enabled",
    "sandbox.failIfUnavailable",
    "showClearContextOnPlanAccept",
    "showMessageTimestamps",
    "showThinkingSummaries",
    "showTurnDuration",
    "skipAutoPermissionPrompt",
    "skipDangerousModePermissionPrompt",
    "skipWebFetchPreflight",
    "spinnerTipsEnabled",
    "switchModelsOnFlag",
    "syncClaudeAiPlugins",
    "syncClaudeAiSkills",
    "syntaxHighlightingDisabled",
    "terminalProgressBarEnabled",
    "terminalTitleFromRename",
    "todoFeatureEnabled",
    "ultracode",
    "useAutoModeDuringPlan",
    "verbose",
    "voiceEnabled",
    "wheelScrollAccelerationEnabled",
    "workflowKeywordTriggerEnabled",
    "wslInheritsWindowsSettings",
];
