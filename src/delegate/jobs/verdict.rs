//! A reviewer's verdict: the schema that its answer must fit, and what a review job stores of it.

use clap::ValueEnum;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::wording::variant_name;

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

    /// Whether the reviewer objects to something that is as severe as `limit`, or worse.
    pub fn fails_at(&self, limit: ReviewSeverity) -> bool {
        self.verdict
            .as_ref()
            .is_some_and(|verdict| verdict.fails_at(limit))
    }
}

impl ReviewVerdict {
    /// The JSON Schema of a reviewer's answer. Only the decision is required, so that a gap in a
    /// finding does not cost the review.
    pub fn schema() -> Value {
        let text = json!({ "type": ["string", "null"] });
        let line = json!({ "type": ["integer", "null"], "minimum": 0 });
        let finding = json!({
            "type": "object",
            "properties": {
                "severity": { "type": ["string", "null"], "description": "critical, high, medium or low" },
                "title": text,
                "body": text,
                "file": text,
                "line_start": line,
                "line_end": line,
                "confidence": { "type": ["number", "null"], "description": "From 0 to 1" },
                "recommendation": text,
            },
        });
        json!({
            "type": "object",
            "properties": {
                "verdict": { "type": "string", "enum": ["approve", "needs-attention"] },
                "summary": text,
                "findings": { "type": ["array", "null"], "items": finding },
                "next_steps": { "type": ["array", "null"], "items": { "type": "string" } },
            },
            "required": ["verdict"],
        })
    }

    /// Reads the output of a run that had [`Self::schema`], and sorts its findings.
    pub fn from_output(output: Option<Value>) -> Result<Self> {
        let mut verdict: Self =
            serde_json::from_value(output.unwrap_or_default()).map_err(|error| {
                let message = format!("the reviewer's verdict is not valid: {error}");
                Error::new(ErrorKind::JobIncomplete, message).with_source(error)
            })?;
        verdict.findings.sort_by_key(|finding| finding.severity);
        Ok(verdict)
    }

    /// Whether any finding is as severe as `limit`, or worse. An objection without a finding counts
    /// as high, like an unknown word.
    pub fn fails_at(&self, limit: ReviewSeverity) -> bool {
        let objects = self.decision == ReviewDecision::NeedsAttention;
        let worst = self.findings.iter().map(|finding| finding.severity).min();
        worst
            .or(objects.then_some(ReviewSeverity::High))
            .is_some_and(|severity| severity <= limit)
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
    use super::*;

    fn verdict(findings: &Value) -> ReviewVerdict {
        let output = json!({ "verdict": "needs-attention", "summary": null, "findings": findings });
        ReviewVerdict::from_output(Some(output)).unwrap()
    }

    #[test]
    fn neither_an_odd_word_nor_a_missing_finding_softens_a_verdict() {
        let findings =
            verdict(&json!([{ "severity": "grave" }, { "severity": "Blocker" }])).findings;
        let severities: Vec<_> = findings.iter().map(|finding| finding.severity).collect();
        assert_eq!(severities, [ReviewSeverity::Critical, ReviewSeverity::High]);
        assert!(verdict(&json!([])).fails_at(ReviewSeverity::High));
    }

    #[test]
    fn gaps_get_defaults() {
        let findings =
            json!([{ "title": "a" }, { "severity": "HIGH", "file": "f", "line_start": 3 }]);
        assert_eq!(
            verdict(&findings).render(),
            "Verdict: needs-attention\n\n\n[high] Untitled finding (f:3)\n[medium] a (no file)"
        );
    }
}
