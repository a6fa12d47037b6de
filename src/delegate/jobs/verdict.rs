//! The structured verdict at the end of a reviewer's answer, as a review job stores it.

use clap::ValueEnum;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wording::variant_name;

/// How many opening braces, from the end of an answer, are tried as the start of its verdict.
const MAX_CANDIDATES: usize = 2000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Review {
    /// What was reviewed, in words.
    pub scope: String,
    /// `None` until the review is complete.
    #[serde(flatten)]
    pub verdict: Option<ReviewVerdict>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ReviewVerdict {
    #[serde(rename = "verdict")]
    pub decision: ReviewDecision,
    #[serde(default, deserialize_with = "null_as_default")]
    pub summary: String,
    #[serde(default, deserialize_with = "null_as_default")]
    findings: Vec<ReviewFinding>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub next_steps: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ReviewDecision {
    Approve,
    #[serde(alias = "needs_attention")]
    NeedsAttention,
}

/// From worst to mildest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ReviewSeverity {
    Critical,
    High,
    #[default]
    Medium,
    Low,
}

impl<'de> Deserialize<'de> for ReviewSeverity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let word: String = null_as_default(deserializer)?;
        Ok(match word.trim().to_lowercase().as_str() {
            "critical" | "blocker" => Self::Critical,
            "" | "medium" | "moderate" | "warning" => Self::Medium,
            "low" | "minor" | "info" | "nit" => Self::Low,
            // An unknown word must not slip under `--fail-on high`.
            _ => Self::High,
        })
    }
}

/// A model writes this, so any field may be missing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ReviewFinding {
    pub severity: ReviewSeverity,
    title: Option<String>,
    body: Option<String>,
    pub file: Option<String>,
    pub line_start: Option<u64>,
    line_end: Option<u64>,
    confidence: Option<f64>,
    recommendation: Option<String>,
}

fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

impl Review {
    pub fn render(&self) -> Option<String> {
        let verdict = self.verdict.as_ref()?.render();
        Some(format!("{verdict}\n\nScope: {}", self.scope))
    }

    /// From worst to mildest.
    pub fn findings(&self) -> &[ReviewFinding] {
        self.verdict
            .as_ref()
            .map_or(&[], |verdict| &verdict.findings)
    }

    /// Whether any finding is as severe as `limit`, or worse.
    pub fn has_finding_at(&self, limit: ReviewSeverity) -> bool {
        self.findings()
            .iter()
            .any(|finding| finding.severity <= limit)
    }
}

impl ReviewVerdict {
    /// Reads the last verdict in a text, bare or in a code fence, and sorts its findings.
    pub fn find(text: &str) -> Result<Self> {
        let Some(object) = last_verdict_object(text) else {
            let message = "the reviewer's answer has no JSON verdict";
            return Err(Error::new(ErrorKind::JobIncomplete, message));
        };
        let mut verdict: Self = serde_json::from_value(object).map_err(|error| {
            let message = format!("the reviewer's verdict is not valid: {error}");
            Error::new(ErrorKind::JobIncomplete, message).with_source(error)
        })?;
        verdict.findings.sort_by_key(|finding| finding.severity);
        Ok(verdict)
    }

    /// The worst finding's. An objection without a finding counts as high, like an unknown word.
    pub fn severity(&self) -> Option<ReviewSeverity> {
        let objects = self.decision == ReviewDecision::NeedsAttention;
        let worst = self.findings.iter().map(|finding| finding.severity).min();
        worst.or(objects.then_some(ReviewSeverity::High))
    }

    pub fn render(&self) -> String {
        let mut lines = vec![
            format!("Verdict: {}", variant_name(self.decision)),
            self.summary.clone(),
            String::new(),
        ];
        for finding in &self.findings {
            lines.push(finding.render());
        }
        if self.findings.is_empty() {
            lines.push("No findings.".to_owned());
        }
        if !self.next_steps.is_empty() {
            lines.push("\nNext steps:".to_owned());
        }
        for step in &self.next_steps {
            lines.push(format!("- {step}"));
        }
        lines.join("\n")
    }
}

/// Prose after the verdict may quote a part of one, so an object with findings is preferred.
fn last_verdict_object(text: &str) -> Option<Value> {
    let mut last_without_findings = None;
    for (start, _) in text.rmatch_indices('{').take(MAX_CANDIDATES) {
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
        if let Some(Ok(object)) = values.next()
            && object.get("verdict").is_some()
        {
            if object.get("findings").is_some() {
                return Some(object);
            }
            last_without_findings.get_or_insert(object);
        }
    }
    last_without_findings
}

impl ReviewFinding {
    pub fn title(&self) -> &str {
        self.title.as_deref().unwrap_or("Untitled finding")
    }

    pub fn place(&self) -> String {
        let file = self.file.as_deref().unwrap_or("no file");
        match (self.line_start, self.line_end) {
            (Some(start), Some(end)) if end > start => format!("{file}:{start}-{end}"),
            (Some(start), _) => format!("{file}:{start}"),
            (None, _) => file.to_owned(),
        }
    }

    /// The explanation and the recommendation, each after a line break.
    pub fn details(&self) -> String {
        let mut details = String::new();
        if let Some(body) = &self.body {
            details += &format!("\n{body}");
        }
        if let Some(recommendation) = &self.recommendation {
            details += &format!("\nRecommendation: {recommendation}");
        }
        details
    }

    fn render(&self) -> String {
        let severity = variant_name(self.severity);
        let details = self.details().replace('\n', "\n  ");
        format!("[{severity}] {} ({}){details}", self.title(), self.place())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::properties::{seeded, text_of};

    #[test]
    fn neither_a_quotation_nor_an_odd_word_softens_a_verdict() {
        let text = r#"{"verdict": "needs-attention",
            "findings": [{"severity": "grave"}, {"severity": "Blocker"}]}
            Not {"verdict": "approve"}."#;
        let findings = ReviewVerdict::find(text).unwrap().findings;
        let severities: Vec<_> = findings.iter().map(|finding| finding.severity).collect();
        assert_eq!(severities, [ReviewSeverity::Critical, ReviewSeverity::High]);
    }

    #[test]
    fn the_last_verdict_counts_and_gaps_get_defaults() {
        let text = r#"Like {"verdict": "approve"}, but: ```json
            {"verdict": "needs-attention", "summary": null, "findings": [
                {"title": "{a}"}, {"severity": "HIGH", "file": "f", "line_start": 3}
            ]}``` }"#;
        assert_eq!(
            ReviewVerdict::find(text).unwrap().render(),
            "Verdict: needs-attention\n\n\n[high] Untitled finding (f:3)\n[medium] {a} (no file)"
        );
    }

    #[test]
    fn prose_or_an_unknown_decision_is_no_verdict() {
        assert!(ReviewVerdict::find("Looks good").is_err());
        assert!(ReviewVerdict::find(r#"{"verdict": "fine"}"#).is_err());
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn broken_json_is_no_verdict(text in text_of("{¦}¦[¦]¦\"¦:¦,¦\"verdict\":¦//¦1")) {
            prop_assert!(ReviewVerdict::find(&text).is_err());
        }
    }
}
